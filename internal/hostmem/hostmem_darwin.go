package hostmem

import "golang.org/x/sys/unix"

// macOS compresses and evicts on demand and has no figure for what is reclaimable, so all counts as free.
func machineSizes() (total, free int64) {
	n, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return 0, 0
	}
	return int64(n), int64(n)
}
