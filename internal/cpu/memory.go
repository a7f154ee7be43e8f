package cpu

import (
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

const (
	cacheLine = 64
	hugePage  = 2 << 20
	slabBytes = 64 << 20
)

// reserve is mmap.Allocate, with the error that the named op gives.
func reserve(what string, size int, huge bool) ([]byte, error) {
	data, err := mmap.Allocate(size, huge)
	if err != nil {
		return nil, fmt.Errorf("weft: %s: %w: the system refused %d MB: %w", what, op.ErrOutOfMemory, size>>20, err)
	}
	return data, nil
}

// arena lays weights end to end in large slabs, so that small ones get huge pages too.
type arena struct{ open *slab }

type slab struct {
	data        []byte // nil once unmapped
	used, users int
}

// lease is a part of a slab.
type lease struct {
	data []byte
	slab *slab
}

func (a *arena) take(size int) (lease, error) {
	s := a.open
	if s == nil || s.used+size > len(s.data) {
		if s != nil && s.data != nil {
			mmap.Discard(s.data[s.used:]) // the unused part of its last huge page
		}
		data, err := reserve("NewWeight", roundUp(max(size, slabBytes), hugePage), true)
		if err != nil {
			return lease{}, err
		}
		s = &slab{data: data}
		a.open = s
	}
	data := s.data[s.used:][:size:size]
	s.used += roundUp(size, cacheLine)
	s.users++
	return lease{data, s}, nil
}

func (l *lease) Bytes() int64 { return int64(len(l.data)) }

func (l *lease) Free() error {
	s, data := l.slab, l.data
	*l = lease{}
	if s.users--; s.users > 0 {
		mmap.Discard(data)
		return nil
	}
	data, s.data = s.data, nil
	return mmap.Free(data)
}

type number interface {
	byte | int8 | int16 | uint16 | uint32 | uint64 | float32
}

// view returns the same memory as a slice of another type. s must be aligned for it.
func view[To, From number](s []From) []To {
	var to To
	var from From
	n := len(s) * int(unsafe.Sizeof(from)) / int(unsafe.Sizeof(to))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&s[0])), n)
}

// address is for prefetching alone, which may go past the end of data.
func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// resize sets the length of a scratch slice, whose contents are then undefined. Capacities are
// multiples of 64 elements, for which the allocator starts on a cache line.
func resize[T any](s *[]T, n int) []T {
	if n > cap(*s) {
		*s = make([]T, roundUp(max(n, cap(*s)*3/2), 64))
	}
	if len(*s) != n {
		*s = (*s)[:n]
	}
	return *s
}
