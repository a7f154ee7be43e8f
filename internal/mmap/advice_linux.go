package mmap

import (
	"os"

	"golang.org/x/sys/unix"
)

// Advice changes speed and footprint but no result, so a kernel that refuses it is no error.

func adviseHuge(data []byte, huge bool) {
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(data, advice)
}

func discard(data []byte) {
	page := os.Getpagesize()
	skip := int(-address(data) % uintptr(page))
	if size := (len(data) - skip) / page * page; size > 0 {
		_ = unix.Madvise(data[skip:][:size], unix.MADV_DONTNEED)
	}
}
