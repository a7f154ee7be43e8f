// Package gguf reads GGUF files (versions 2 and 3), the model format of llama.cpp.
//
// A file is memory-mapped, and tensor data is handed out as a view of the
// mapping. The parts of a split model are presented as one file. Errors name
// what is wrong; those for a file that ends early wrap [io.ErrUnexpectedEOF].
//
// # Limits
//
// A file is refused, before memory is allocated for it, if it has more than
//
//   - 48 MiB of header (metadata and tensor descriptions), over all its parts;
//   - 65,536 metadata keys, or 65,536 tensors;
//   - 4,194,304 elements in a metadata array, or arrays nested more than 4 deep;
//   - 1,024 bytes in a key or a tensor's name;
//   - 4 dimensions in a tensor, or 2⁴⁸ elements;
//   - 1,024 parts.
package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/weft/weft/internal/mmap"
)

// A File is an open GGUF model. Its methods may be called concurrently.
// Metadata stays valid after Close; tensor data does not.
type File struct {
	keys       []string
	values     map[string]value
	tensors    []Tensor
	byName     map[string]int
	parts      []*mmap.File
	headerSize int
}

// A Tensor is one named array of a file.
type Tensor struct {
	Name string
	Type Type
	// Shape lists the dimensions outermost first, as NumPy and PyTorch do: a
	// matrix is [rows, columns]. The file stores them in the reverse order.
	Shape []int
	// Data is a view of the file. It must not be written, nor used after Close.
	Data []byte

	source *mmap.File
}

// Release takes the tensor's pages out of the process's resident memory, for a
// caller that has copied what it needs. Data stays valid: touching it reads the
// file again.
func (t Tensor) Release() { t.source.Release(t.Data) }

// Open maps the file at path. Given any part of a split model, such as
// "x-00001-of-00002.gguf", it opens them all. The file must not be changed
// while it is open.
func Open(path string) (*File, error) { return open(mmap.Open, path) }

// OpenFS is like [Open] for a file of fsys, such as an [embed.FS]. A file that
// is not served by the operating system is read into memory.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	return open(func(name string) (*mmap.File, error) { return mmap.OpenFS(fsys, name) }, name)
}

// Parse reads a file that is already in memory. Tensors are views of data.
// A part of a split model is read alone.
func Parse(data []byte) (*File, error) {
	f, err := parse(mmap.FromBytes(data), 0)
	if err != nil {
		return nil, fmt.Errorf("gguf: %w", err)
	}
	return f, nil
}

// Tensors returns every tensor, in the order of the file.
func (f *File) Tensors() []Tensor { return slices.Clone(f.tensors) }

// Tensor returns the named tensor and whether there is one.
func (f *File) Tensor(name string) (Tensor, bool) {
	i, ok := f.byName[name]
	if !ok {
		return Tensor{}, false
	}
	return f.tensors[i], true
}

// Close unmaps the file. Closing twice is harmless.
func (f *File) Close() error {
	var err error
	for _, part := range f.parts {
		err = errors.Join(err, part.Close())
	}
	return err
}

func (f *File) addTensor(t Tensor) error {
	if _, ok := f.byName[t.Name]; ok {
		return fmt.Errorf("tensor %.200q appears twice", t.Name)
	}
	f.byName[t.Name] = len(f.tensors)
	f.tensors = append(f.tensors, t)
	return nil
}
