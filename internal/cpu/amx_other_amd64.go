//go:build !linux && !purego

package cpu

// permitAMX refuses, since only on Linux is it known that the system saves the tile registers.
func permitAMX() bool { return false }
