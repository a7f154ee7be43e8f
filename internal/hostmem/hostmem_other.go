//go:build !linux && !darwin && !windows

package hostmem

func sizes() (total, free int64) { return 0, 0 }
