package gguf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/sniff"
)

const (
	magic            = "GGUF"
	defaultAlignment = 32
)

// A placed tensor knows where its data lies, counting from the data section.
type placed struct {
	Tensor
	offset, size uint64
}

// parse reads one file, after parts whose headers took spent bytes.
func parse(source *mmap.File, spent int) (*File, error) {
	c := &cursor{data: source.Bytes(), spent: spent}
	if err := c.preamble(); err != nil {
		return nil, err
	}
	tensorCount := c.bounded("tensors", c.uint64(), maxTensors)
	keyCount := c.bounded("metadata keys", c.uint64(), maxKeys)
	if c.err != nil {
		return nil, c.err
	}
	f := &File{values: map[string]value{}, byName: map[string]int{}, parts: []*mmap.File{source}}
	for range keyCount {
		if err := f.readKey(c); err != nil {
			return nil, err
		}
	}
	var tensors []placed
	for range tensorCount {
		t, err := c.tensor()
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	f.headerSize = c.pos
	if err := f.attach(tensors, source); err != nil {
		return nil, err
	}
	source.Release(c.data[:c.pos]) // the metadata has been copied
	return f, nil
}

func (c *cursor) preamble() error {
	head := c.data[:min(len(c.data), len(magic))]
	if len(head) == 0 || !bytes.HasPrefix([]byte(magic), head) {
		return cmp.Or(sniff.Diagnose(c.data), fmt.Errorf("not a GGUF file: it starts with %q", head))
	}
	c.take(uint64(len(magic)))
	switch version := c.uint32(); {
	case c.err != nil, version == 2, version == 3:
		return c.err
	case bits.ReverseBytes32(version) == 2, bits.ReverseBytes32(version) == 3:
		return errors.New("big-endian GGUF is not supported: use the model's little-endian file")
	default:
		return fmt.Errorf("GGUF version %d is not supported (2 and 3 are)", version)
	}
}

func (f *File) readKey(c *cursor) error {
	key := c.name()
	if c.err != nil {
		return c.err
	}
	k := c.kind()
	start := c.pos
	if c.skip(k, 0); c.err != nil {
		return fmt.Errorf("key %.200q: %w", key, c.err)
	}
	if _, ok := f.values[key]; ok {
		return fmt.Errorf("key %.200q appears twice", key)
	}
	f.keys = append(f.keys, key)
	f.values[key] = value{k, string(c.data[start:c.pos])}
	return nil
}

func (c *cursor) tensor() (placed, error) {
	var t placed
	if t.Name = c.name(); c.err != nil {
		return t, c.err
	}
	t.Shape = make([]int, c.bounded("dimensions", uint64(c.uint32()), maxDims))
	for i := range slices.Backward(t.Shape) {
		t.Shape[i] = c.bounded("elements", c.uint64(), min(maxElements, math.MaxInt))
	}
	t.Type = Type(c.uint32())
	t.offset = c.uint64()
	err := c.err
	if err == nil {
		t.size, err = dataSize(t.Type, t.Shape)
	}
	if err != nil {
		return t, fmt.Errorf("tensor %.200q: %w", t.Name, err)
	}
	return t, nil
}

func dataSize(t Type, shape []int) (uint64, error) {
	blockElements, blockBytes := t.Block()
	if blockElements == 0 {
		return 0, fmt.Errorf("unknown ggml type %d: the file is damaged, or comes from a newer or forked llama.cpp", uint32(t))
	}
	elements, row := uint64(1), 1
	for _, row = range shape {
		high, low := bits.Mul64(elements, uint64(row))
		if high != 0 || low > maxElements {
			return 0, fmt.Errorf("shape %v is over the limit of %d elements: the file is damaged", shape, uint64(maxElements))
		}
		elements = low
	}
	if row%blockElements != 0 {
		return 0, fmt.Errorf("a row of %d elements is not a whole number of %v blocks of %d", row, t, blockElements)
	}
	return elements / uint64(blockElements) * uint64(blockBytes), nil
}

func (f *File) alignment() (uint64, error) {
	n, err := f.Int("general.alignment")
	switch {
	case errors.Is(err, ErrNoKey):
		return defaultAlignment, nil
	case err != nil:
		return 0, err
	case n <= 0 || n&(n-1) != 0 || n > 1<<30:
		return 0, fmt.Errorf("general.alignment is %d, not a power of two up to 2^30", n)
	}
	return uint64(n), nil
}

// attach gives each tensor its view of the data section.
func (f *File) attach(tensors []placed, source *mmap.File) error {
	alignment, err := f.alignment()
	if err != nil {
		return err
	}
	extent, err := checkLayout(tensors, alignment)
	if err != nil {
		return err
	}
	data := source.Bytes()
	base := (uint64(f.headerSize) + alignment - 1) &^ (alignment - 1)
	if extent > 0 && base+extent > uint64(len(data)) {
		return sniff.CutOff("its tensor data", len(data), base+extent)
	}
	for _, t := range tensors {
		if t.size > 0 {
			start, end := base+t.offset, base+t.offset+t.size
			t.Data, t.source = data[start:end:end], source
		}
		if err := f.addTensor(t.Tensor); err != nil {
			return err
		}
	}
	return nil
}

// checkLayout returns where the last tensor ends. Overlaps are refused because
// they would let a small file describe a model of any size.
func checkLayout(tensors []placed, alignment uint64) (end uint64, err error) {
	byOffset := func(a, b placed) int { return cmp.Compare(a.offset, b.offset) }
	for _, t := range slices.SortedStableFunc(slices.Values(tensors), byOffset) {
		switch {
		case t.size == 0:
			continue
		case t.offset%alignment != 0 || t.offset > math.MaxInt64:
			return 0, fmt.Errorf("tensor %.200q: offset %d is not a valid multiple of the alignment %d", t.Name, t.offset, alignment)
		case t.offset < end:
			return 0, fmt.Errorf("tensor %.200q overlaps the one before it: the file is damaged", t.Name)
		}
		end = t.offset + t.size
	}
	return end, nil
}
