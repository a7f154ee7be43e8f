package mmap

// Allocate returns zeroed memory outside the Go heap, where it does not count towards the
// collector's growth target. It becomes resident as it is written, in huge pages if asked.
func Allocate(size int, huge bool) ([]byte, error) {
	data, err := mapMemory(size)
	if err == nil {
		adviseHuge(data, huge)
	}
	return data, err
}

// Discard gives back the pages that lie wholly inside data, a part of a result of Allocate.
func Discard(data []byte) { discard(data) }

// Free gives back a whole result of Allocate.
func Free(data []byte) error { return unmapMemory(data) }
