package gguf

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/sniff"
)

type opener func(name string) (*mmap.File, error)

// open takes the other parts' names from the given name and never from a file's
// contents, so they cannot lead to another folder.
func open(load opener, name string) (*File, error) {
	f, err := openPart(load, name, 0)
	if err != nil {
		return nil, err
	}
	_, _, named := sniff.SplitName(name)
	count, err := f.Int("split.count")
	if errors.Is(err, ErrNoKey) {
		count, err = named, nil
	}
	if err == nil && count <= 1 {
		return f, nil
	}
	_ = f.Close() // it is opened again in its turn
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case count > maxParts:
		return nil, fmt.Errorf("%s: %w", name, overLimit("parts", uint64(count), maxParts))
	case count != named:
		return nil, fmt.Errorf("%s: the file is one of %d parts, so its name must end like -00001-of-%05d.gguf for the others to be found",
			name, count, count)
	}
	return openSplit(load, sniff.SplitParts(name))
}

func openPart(load opener, name string, spent int) (*File, error) {
	source, err := load(name)
	if err != nil {
		return nil, err
	}
	f, err := mmap.Guarded(func() (*File, error) { return parse(source, spent) })
	if err != nil {
		_ = source.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

// openSplit joins the tensors of all parts under the metadata of the first.
func openSplit(load opener, names []string) (_ *File, err error) {
	whole := &File{byName: map[string]int{}}
	defer func() {
		if err != nil {
			_ = whole.Close()
		}
	}()
	for i, name := range names {
		part, err := openPart(load, name, whole.headerSize)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("part %d of %d is missing; put it beside the others: %w", i+1, len(names), err)
		}
		if err != nil {
			return nil, err
		}
		if err := whole.join(part, i); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if want, err := whole.Int("split.tensors.count"); err == nil && want != len(whole.tensors) {
		return nil, fmt.Errorf("%s: the parts hold %d tensors but should hold %d: they come from different models",
			names[0], len(whole.tensors), want)
	}
	return whole, nil
}

// join takes ownership of part, even when it fails.
func (f *File) join(part *File, index int) error {
	f.parts = append(f.parts, part.parts...)
	if index == 0 {
		f.keys, f.values = part.keys, part.values
	}
	if no, err := part.Int("split.no"); err == nil && no != index {
		return fmt.Errorf("the file is named as part %d but holds part %d", index+1, no+1)
	}
	f.headerSize += part.headerSize
	if n := len(f.tensors) + len(part.tensors); n > maxTensors {
		return overLimit("tensors", uint64(n), maxTensors)
	}
	for _, t := range part.tensors {
		if err := f.addTensor(t); err != nil {
			return err
		}
	}
	return nil
}
