//go:build unix

package mmap

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func mapFile(f *os.File, size int) ([]byte, error) {
	// Private, because FUSE mounts with direct I/O refuse shared mappings.
	data, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_PRIVATE)
	if errors.Is(err, unix.ENODEV) {
		return nil, errors.ErrUnsupported // this file system cannot map at all
	}
	return data, err
}

func unmap(data []byte) error { return unix.Munmap(data) }

// dropPages is advice: if it fails, the pages merely stay resident.
func dropPages(b []byte) { _ = unix.Madvise(b, unix.MADV_DONTNEED) }
