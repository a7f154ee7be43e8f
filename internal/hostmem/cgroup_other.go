//go:build !linux

package hostmem

func withinLimits(total, free int64) (int64, int64) { return total, free }
