// Package mmap gives read-only access to a whole file as one byte slice: a
// memory mapping where the system has them, and a copy otherwise. It also maps
// plain memory, for buffers that are too large for the Go heap.
package mmap

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"unsafe"
)

// A File holds the contents of a file. Its methods may be called concurrently.
type File struct {
	mu     sync.RWMutex // keeps Release from advising on an address that Close has given back
	data   []byte
	mapped bool

	// Of a mapped file.
	name     string
	lastPage []byte // a copy, as it was when the file was opened
}

// Open maps the file at path.
func Open(path string) (*File, error) {
	// Stat comes first because opening a named pipe would block.
	if info, err := os.Stat(path); err == nil {
		if err := checkRegular(path, info); err != nil {
			return nil, err
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return load(f, path)
}

// OpenFS maps the named file if fsys serves it from the operating system, as
// os.DirFS does, and reads it into memory otherwise.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	if info, err := fs.Stat(fsys, name); err == nil {
		if err := checkRegular(name, info); err != nil {
			return nil, err
		}
	}
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	return load(f, name)
}

// FromBytes wraps memory that the caller owns.
func FromBytes(data []byte) *File { return &File{data: data} }

func checkRegular(name string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return fmt.Errorf("%s is a folder, not a file", name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", name)
	case info.Size() < 0 || info.Size() > math.MaxInt:
		return fmt.Errorf("%s: %d bytes do not fit this platform's address space", name, info.Size())
	}
	return nil
}

// load closes f: a mapping outlives its descriptor.
func load(f fs.File, name string) (*File, error) {
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if err := checkRegular(name, info); err != nil {
		return nil, err
	}
	size := int(info.Size())
	if osFile, ok := f.(*os.File); ok && size > 0 {
		data, err := mapFile(osFile, size)
		if err == nil {
			return watch(osFile, name, data)
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return nil, &fs.PathError{Op: "mmap", Path: name, Err: err}
		}
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return &File{data: data}, nil
}

// Bytes returns the contents. They must not be written, nor used after Close.
func (f *File) Bytes() []byte {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.data
}

// Release takes the pages under b, a part of Bytes, out of the process's
// resident memory. b stays valid: touching it reads the file again. Release
// does nothing for a file that is not mapped or for any other memory.
func (f *File) Release(b []byte) {
	if f == nil || len(b) == 0 {
		return
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	start := address(b) - address(f.data) // wraps around if b lies below the mapping
	if !f.mapped || start >= uintptr(len(f.data)) {
		return
	}
	end := min((int(start)+len(b)+largestFolio-1)&^(largestFolio-1), len(f.data))
	dropPages(f.data[int(start)&^(largestFolio-1) : end])
}

// largestFolio is the most of a file that Linux maps at one touch. Reading b thus brings back neighbours that have been
// released, and so Release takes those out too.
const largestFolio = 2 << 20

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Close unmaps the file. Closing twice is harmless.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	data, mapped := f.data, f.mapped
	f.data, f.mapped = nil, false
	if !mapped {
		return nil
	}
	mappings.Delete(f)
	return unmap(data)
}
