//go:build !linux && !darwin && !windows

package hostmem

func machineSizes() (total, free int64) { return 0, 0 }
