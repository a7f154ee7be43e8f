//go:build !purego

package cpu

import "golang.org/x/sys/unix"

// permitAMX asks for room for the tile registers in each thread. Linux refuses if it is older than 5.16, or if a thread's
// signal stack is too small for them.
func permitAMX() bool {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA
	_, _, errno := unix.RawSyscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
}
