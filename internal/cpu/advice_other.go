//go:build !linux

package cpu

func adviseHuge([]byte, bool) {}

func discard([]byte) {}
