package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/sniff"
)

const (
	lengthSize  = 8
	metadataKey = "__metadata__"
)

// An entry is a tensor as the header describes it.
type entry struct {
	Type    Type     `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets []uint64 `json:"data_offsets"`

	name string
}

// parseMapped is parse for a file that may be cut short while it is read.
func parseMapped(source *mmap.File) (*File, error) {
	return mmap.Guarded(func() (*File, error) { return parse(source) })
}

func parse(source *mmap.File) (*File, error) {
	data := source.Bytes()
	header, err := headerOf(data)
	if err != nil {
		return nil, err
	}
	f := &File{tensors: map[string]Tensor{}, shards: []*mmap.File{source}}
	entries, err := f.decodeHeader(header)
	if err != nil {
		return nil, err
	}
	extent, err := checkLayout(entries)
	if err != nil {
		return nil, err
	}
	body := data[lengthSize+len(header):]
	if extent > uint64(len(body)) {
		return nil, sniff.CutOff("its tensor data", len(data), max(extent, extent+uint64(len(data)-len(body))))
	}
	for _, e := range entries {
		start, end := e.Offsets[0], e.Offsets[1]
		f.tensors[e.name] = Tensor{Name: e.name, Type: e.Type, Shape: e.Shape, Data: body[start:end:end], source: source}
	}
	return f, nil
}

func headerOf(data []byte) ([]byte, error) {
	if !sniff.IsSafetensors(data) {
		if err := sniff.Diagnose(data); err != nil {
			return nil, err
		}
		if len(data) <= lengthSize {
			return nil, sniff.CutOff("the smallest header", len(data), lengthSize+2)
		}
		if data[lengthSize] != '{' {
			return nil, fmt.Errorf("not a safetensors file: it starts with %q", data[:lengthSize+1])
		}
	}
	size := binary.LittleEndian.Uint64(data)
	if size > maxHeader {
		return nil, overLimit("bytes of header", maxHeader)
	}
	if lengthSize+size > uint64(len(data)) {
		return nil, sniff.CutOff("its header alone", len(data), lengthSize+size)
	}
	return data[lengthSize : lengthSize+size], nil
}

// decodeHeader sets f's metadata and returns the tensors.
func (f *File) decodeHeader(header []byte) ([]entry, error) {
	count, err := survey(header, checkShape)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := jsonfile.Decode(header, &members); err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	if len(members) != count {
		return nil, errors.New("the header is damaged: a name appears twice")
	}
	entries := make([]entry, 0, count)
	for name, text := range members {
		if name == metadataKey {
			if err := json.Unmarshal(text, &f.metadata); err != nil {
				return nil, fmt.Errorf("%s must map names to strings: %w", metadataKey, err)
			}
			continue
		}
		e := entry{name: name}
		if err = json.Unmarshal(text, &e); err == nil {
			err = e.check()
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", name, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (e entry) check() error {
	if e.Type.Bits() == 0 {
		return fmt.Errorf("unknown dtype %.40q", e.Type)
	}
	if e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] > e.Offsets[1] {
		return errors.New("it needs a shape, and data_offsets as [start, end]")
	}
	elements := uint64(1)
	for _, n := range e.Shape {
		if n < 0 {
			return fmt.Errorf("shape %v has a negative dimension", e.Shape)
		}
		high, low := bits.Mul64(elements, uint64(n))
		if high != 0 || max(low, uint64(n)) > maxElements {
			return overLimit("elements", maxElements)
		}
		elements = low
	}
	need, have := elements*uint64(e.Type.Bits()), e.Offsets[1]-e.Offsets[0]
	if need%8 != 0 || need/8 != have {
		return fmt.Errorf("%s of shape %v takes %g bytes, but data_offsets span %d", e.Type, e.Shape, float64(need)/8, have)
	}
	return nil
}

// checkLayout returns where the last tensor ends. Overlaps are refused because
// they would let a small file describe a model of any size.
func checkLayout(entries []entry) (end uint64, err error) {
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(slices.Compare(a.Offsets, b.Offsets), cmp.Compare(a.name, b.name))
	})
	for _, e := range entries {
		if e.Offsets[0] < end {
			return 0, fmt.Errorf("tensor %.200q overlaps the one before it: the file is damaged", e.name)
		}
		end = e.Offsets[1]
	}
	return end, nil
}
