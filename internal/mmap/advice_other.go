//go:build !linux

package mmap

func adviseHuge([]byte, bool) {}

func discard([]byte) {}
