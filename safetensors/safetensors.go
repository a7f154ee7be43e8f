// Package safetensors reads safetensors files, alone or as the indexed shards
// of a Hugging Face model folder.
//
// Files are memory-mapped, and tensor data is handed out as a view of the
// mapping. Errors name what is wrong; those for a file that ends early wrap
// [io.ErrUnexpectedEOF].
//
// # Limits
//
// A model is refused, before memory is allocated for it, if it has more than
//
//   - 32 MiB in a header, or 64 MiB in the index;
//   - 524,288 tensors, or as many metadata entries;
//   - 8 dimensions in a tensor, or 2⁴⁸ elements;
//   - 4,096 shards.
//
// An index can name only files inside its own folder.
package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/mmap"
)

// A File is an open safetensors file or set of shards. Its methods may be called concurrently.
type File struct {
	tensors  map[string]Tensor
	metadata map[string]string
	shards   []*mmap.File
}

// A Tensor is one named array, stored little-endian in row-major order.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int
	// Data is a view of the file. It must not be written, nor used after Close.
	// The format does not promise that it is aligned to the size of an element.
	Data []byte

	source *mmap.File
}

// Release takes the tensor's pages out of the process's resident memory, for a
// caller that has copied what it needs. Data stays valid: touching it reads the
// file again.
func (t Tensor) Release() { t.source.Release(t.Data) }

// Open maps the weights at path: a safetensors file, an index (a name that ends
// in ".json"), or a folder. In a folder it takes the first that exists of
// model.safetensors, model.safetensors.index.json and a sole file that ends in
// ".safetensors". The files must not be changed while they are open.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	if info.IsDir() {
		dir, name = path, "."
	}
	f, err := OpenFS(os.DirFS(dir), name)
	if err != nil && dir != "." {
		err = fmt.Errorf("%s: %w", dir, err)
	}
	return f, err
}

// OpenFS is like [Open] for a file or folder of fsys, such as an [embed.FS].
// A file that is not served by the operating system is read into memory.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		if name, err = findWeights(fsys, name); err != nil {
			return nil, err
		}
	}
	if hasSuffixFold(name, ".json") {
		return openIndex(fsys, name)
	}
	return openFile(fsys, name)
}

// Parse reads a file that is already in memory. Tensors are views of data.
func Parse(data []byte) (*File, error) {
	f, err := parse(mmap.FromBytes(data))
	if err != nil {
		return nil, fmt.Errorf("safetensors: %w", err)
	}
	return f, nil
}

func openFile(fsys fs.FS, name string) (*File, error) {
	source, err := mmap.OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	f, err := parseMapped(source)
	if err != nil {
		_ = source.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

// Tensors returns every tensor, sorted by name.
func (f *File) Tensors() []Tensor {
	return slices.SortedFunc(maps.Values(f.tensors), func(a, b Tensor) int { return strings.Compare(a.Name, b.Name) })
}

// Tensor returns the named tensor and whether there is one.
func (f *File) Tensor(name string) (Tensor, bool) {
	t, ok := f.tensors[name]
	return t, ok
}

// Metadata returns the header's free-form "__metadata__" entries; for shards, those of the first.
func (f *File) Metadata() map[string]string { return maps.Clone(f.metadata) }

// Close unmaps the files. Closing twice is harmless.
func (f *File) Close() error {
	var err error
	for _, shard := range f.shards {
		err = errors.Join(err, shard.Close())
	}
	return err
}
