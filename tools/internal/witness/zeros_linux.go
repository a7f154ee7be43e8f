package witness

import "syscall"

// zeros returns bytes that take memory only where they are written, until the case ends. With huge
// pages, reading gigabytes of them costs few page faults.
func (t *trial) zeros(n int) []byte {
	data, err := syscall.Mmap(-1, 0, n, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	t.own(mapping(data), err)
	_ = syscall.Madvise(data, syscall.MADV_HUGEPAGE) // only a matter of speed
	return data
}

type mapping []byte

func (m mapping) Close() error { return syscall.Munmap(m) }
