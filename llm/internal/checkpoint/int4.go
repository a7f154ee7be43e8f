package checkpoint

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/float16"
)

// AWQ, GPTQ and compressed-tensors all store scale × (code − zero), with a scale and a zero for each group of a row's
// columns. They differ only in how they pack the codes, so on a device they are all of the type AWQ.

// awqRows says which of eight rows each nibble of an AWQ word belongs to, and awqNibbles is its inverse.
var awqRows, awqNibbles = [8]int{0, 2, 4, 6, 1, 3, 5, 7}, [8]int{0, 4, 1, 5, 2, 6, 3, 7}

// int4 reads such a source.
type int4 struct {
	code func(row, col int) byte
	// tile sets words to those that AWQ has for eight rows, in each of eight columns. row and col are multiples of 8.
	tile  func(words *[8]uint32, row, col int)
	zero  func(row, group int) byte
	scale func(row, group int) float32

	groups []int32       // of each column
	order  []int32       // the columns sorted by their groups; nil if they already are
	whole  *weft.AWQData // set if the tensors are already what a device takes
}

// int4Form returns the form of a matrix in groups of that size, of which the last may be smaller.
func int4Form(label string, cols, group int) form {
	for rest := cols; rest != 0; { // the device's groups are the greatest common divisor
		group, rest = rest, group%rest
	}
	if group%32 != 0 {
		return asFloats
	}
	return form{dtype: weft.AWQ, group: group, label: label}
}

// reader finishes a source of so many columns, in groups of that size. indices, if there is one, gives each column's group.
func (s *int4) reader(cols, group int, indices ...tensor) (reader, error) {
	s.groups = make([]int32, cols)
	for col := range s.groups {
		s.groups[col] = int32(col / group)
	}
	for _, t := range indices {
		if err := s.readGroups(t); err != nil {
			return reader{}, err
		}
	}
	return reader{int4: s, value: func(row, col int) float32 {
		group := int(s.groups[col])
		return s.scale(row, group) * float32(int(s.code(row, col))-int(s.zero(row, group)))
	}}, nil
}

// readGroups takes the columns' groups from a tensor, which must only shuffle those that they have.
func (s *int4) readGroups(t tensor) error {
	groups, order := make([]int32, len(s.groups)), make([]int32, len(s.groups))
	for col := range groups {
		groups[col], order[col] = int32(word(t.data, col)), int32(col)
	}
	if slices.Equal(groups, s.groups) || !slices.ContainsFunc(groups, func(group int32) bool { return group != -1 }) {
		return nil // compressed-tensors leaves -1 in a tensor that it did not use
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(groups[a], groups[b]) })
	for i, col := range order {
		if groups[col] != s.groups[i] {
			return fmt.Errorf("tensor %s does not give each group its share of the columns", t.name)
		}
	}
	s.groups, s.order = groups, order
	return nil
}

func word(data []byte, i int) uint32 { return binary.LittleEndian.Uint32(data[4*i:]) }

// nibble returns value i of an array that has the even ones in the low halves of its bytes.
func nibble(data []byte, i int) byte { return data[i/2] >> (i % 2 * 4) & 15 }

// transposeNibbles swaps nibble j of word i with nibble i of word j.
func transposeNibbles(w *[8]uint32) {
	swap := func(a, b, shift int, mask uint32) {
		differing := (w[a]>>shift ^ w[b]) & mask
		w[a], w[b] = w[a]^differing<<shift, w[b]^differing
	}
	for i := range 4 {
		swap(i, i+4, 16, 0x0000ffff)
	}
	for _, i := range [4]int{0, 1, 4, 5} {
		swap(i, i+2, 8, 0x00ff00ff)
	}
	for i := 0; i < 8; i += 2 {
		swap(i, i+1, 4, 0x0f0f0f0f)
	}
}

// tileOfRows returns int4.tile for codes that have eight columns of a row in each word. The strides count words.
func tileOfRows(codes []byte, rowStride, colStride int) func(*[8]uint32, int, int) {
	return func(words *[8]uint32, row, col int) {
		for i, own := range awqRows {
			words[i] = word(codes, (row+own)*rowStride+col/8*colStride)
		}
		transposeNibbles(words)
	}
}

// newInt4Weight stores the columns sorted by their groups, and has the device take its inputs in that order.
func newInt4Weight(device *weft.Device, sources []openedSource, c cut, cols, group int) (*weft.Weight, error) {
	first, rows := sources[0].int4, c.height()
	if len(sources) == 1 && first.whole != nil && first.whole.Rows == rows {
		return device.NewAWQWeight(*first.whole)
	}
	if len(c.starts) > 1 && slices.ContainsFunc(sources, func(s openedSource) bool { return s.int4.order != nil }) {
		return nil, errActOrderExperts
	}
	places := make([]int, cols) // where each column goes
	for i := range places {
		if first.order == nil {
			places[i] = i
		} else {
			places[first.order[i]] = i
		}
	}
	w := weft.AWQData{
		Rows: rows, Cols: cols, Group: group,
		QWeight: make([]byte, rows*cols/2), QZeros: make([]byte, rows*(cols/group)/2), Scales: make([]byte, 2*rows*(cols/group)),
	}
	err := c.eachTask(func(from start, to, count int) error {
		s := sources[from.source].int4
		s.writeCodes(&w, places, from.row, to, count)
		return s.writeGroups(&w, from.row, to, count)
	})
	if err != nil {
		return nil, err
	}
	weight, err := device.NewAWQWeight(w)
	if err == nil && first.order != nil {
		err = weight.SetInputOrder(first.order)
	}
	return weight, err
}

var errActOrderExperts = unsupported("act-order (desc_act, or a g_idx that is out of order) in a mixture of experts")

// writeCodes copies count rows, which start at row from of the source and row to of w.
func (s *int4) writeCodes(w *weft.AWQData, places []int, from, to, count int) {
	var words [8]uint32
	for col := 0; col < w.Cols; col += 8 {
		for row := 0; row < count; row += 8 {
			s.tile(&words, from+row, col)
			for i, place := range places[col:][:8] {
				binary.LittleEndian.PutUint32(w.QWeight[(place*w.Rows+to+row)/2:], words[i])
			}
		}
	}
}

// writeGroups is writeCodes for the zeros and the scales.
func (s *int4) writeGroups(w *weft.AWQData, from, to, count int) error {
	for line := range w.Cols / w.Group {
		col := line * w.Group
		if s.order != nil {
			col = int(s.order[col])
		}
		group := int(s.groups[col])
		for row := range count {
			at, scale := line*w.Rows+to+row, s.scale(from+row, group)
			if !(math.Abs(float64(scale)) <= float16.MaxHalf) {
				return fmt.Errorf("it has the scale %v, which is beyond float16", scale)
			}
			binary.LittleEndian.PutUint16(w.Scales[2*at:], float16.ToHalf(scale))
			place := at&^7 + awqNibbles[at%8]
			w.QZeros[place/2] |= s.zero(from+row, group) << (place % 2 * 4)
		}
	}
	return nil
}
