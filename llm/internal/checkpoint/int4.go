package checkpoint

import (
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
	// tiles returns the tile of eight rows, or nil if code is the only way to them.
	tiles func(rows [8]int) tile
	zero  func(row, group int) byte
	scale func(row, group int) float32

	groups []int32       // of each column
	order  []int32       // the columns sorted by their groups; nil if they already are
	whole  *weft.AWQData // set if the tensors are already what a device takes
}

// tile sets words to those that AWQ has for eight rows, in each of the eight columns from col, which is a multiple of 8.
type tile func(words *[8]uint32, col int)

// int4Form returns the form of a matrix in groups of that size, of which the last may be smaller.
func int4Form(label string, cols, group int) form {
	if group = gcd(group, cols); group%leastGroup != 0 {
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
		groups[col] = int32(word(t.data, col))
	}
	if slices.Equal(groups, s.groups) || !slices.ContainsFunc(groups, func(group int32) bool { return group != -1 }) {
		return nil // compressed-tensors leaves -1 in a tensor that it did not use
	}
	next := map[int32]int{} // for each group, its first place in the order that is still free
	for place, group := range slices.Backward(s.groups) {
		next[group] = place
	}
	for col, group := range groups {
		place := next[group]
		if place == len(order) || s.groups[place] != group {
			return fmt.Errorf("tensor %s does not give each group its share of the columns", t.name)
		}
		order[place], next[group] = int32(col), place+1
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

// tilesOfRows returns int4.tiles for codes that have eight columns of a row in each word. The strides count words.
func tilesOfRows(codes []byte, rowStride, colStride int) func([8]int) tile {
	return func(rows [8]int) tile {
		return func(words *[8]uint32, col int) {
			for i, own := range awqRows {
				words[i] = word(codes, rows[own]*rowStride+col/8*colStride)
			}
			transposeNibbles(words)
		}
	}
}

// tileOf returns the tile of any eight rows.
func (s *int4) tileOf(rows [8]int) tile {
	if quick := s.tiles(rows); quick != nil {
		return quick
	}
	return func(words *[8]uint32, col int) {
		*words = [8]uint32{}
		for i := range words {
			for nibble, own := range awqRows {
				words[i] |= uint32(s.code(rows[own], col+i)) << (4 * nibble)
			}
		}
	}
}

// newInt4Weight stores the columns sorted by their groups, and has the device take its inputs in that order.
func (l *Loader) newInt4Weight(sources []openedSource, c cut, cols Part) (*weft.Weight, error) {
	first, rows := sources[0].int4, c.height()
	if len(sources) == 1 && first.whole != nil && first.whole.Rows == rows && c.rows.isAll() && cols.isAll() && !l.mustCopy() {
		return l.device.NewAWQWeight(*first.whole)
	}
	if len(c.starts) > 1 && slices.ContainsFunc(sources, func(s openedSource) bool { return s.int4.order != nil }) {
		return nil, errActOrderExperts
	}
	arranged := first.arrange(cols, sources[0].group)
	places := slices.Repeat([]int{-1}, cols.size) // where each of the source's columns goes, if anywhere
	for place, col := range slices.Backward(arranged.columns) {
		places[col] = place
	}
	width, groups := len(arranged.columns), len(arranged.columns)/arranged.group
	w := weft.AWQData{
		Rows: rows, Cols: width, Group: arranged.group,
		QWeight: make([]byte, rows*width/2), QZeros: make([]byte, rows*groups/2), Scales: make([]byte, 2*rows*groups),
	}
	err := c.eachTask(func(source int, rows []int, to int) error {
		s := sources[source].int4
		s.writeCodes(&w, places, rows, to)
		return s.writeGroups(&w, arranged.columns, rows, to)
	})
	if err != nil {
		return nil, err
	}
	for col := range width {
		if line := rows / 2; arranged.isPadding(col) { // a code that is its group's zero point stands for 0
			copy(w.QWeight[col*line:][:line], w.QZeros[col/w.Group*line:])
		}
	}
	weight, err := l.device.NewAWQWeight(w)
	if err == nil && arranged.inputs != nil {
		err = weight.SetInputColumns(arranged.inputs, cols.Len())
	}
	return weight, err
}

var errActOrderExperts = unsupported("act-order (desc_act, or a g_idx that is out of order) in a mixture of experts")

// writeCodes copies some rows of the source to those of w that start at to.
func (s *int4) writeCodes(w *weft.AWQData, places, rows []int, to int) {
	var tiles []tile
	for eight := range slices.Chunk(rows, 8) {
		tiles = append(tiles, s.tileOf([8]int(eight)))
	}
	var words [8]uint32
	for col := 0; col < len(places); col += 8 {
		if slices.Max(places[col:][:8]) < 0 {
			continue
		}
		for t, tile := range tiles {
			tile(&words, col)
			for i, place := range places[col:][:8] {
				if place >= 0 {
					binary.LittleEndian.PutUint32(w.QWeight[(place*w.Rows+to+8*t)/2:], words[i])
				}
			}
		}
	}
}

// writeGroups is writeCodes for the zeros and the scales. columns lists the source's column for each of w's.
func (s *int4) writeGroups(w *weft.AWQData, columns, rows []int, to int) error {
	for line := range w.Cols / w.Group {
		group := int(s.groups[columns[line*w.Group]])
		for i, row := range rows {
			at, scale := line*w.Rows+to+i, s.scale(row, group)
			if !(math.Abs(float64(scale)) <= float16.MaxHalf) {
				return fmt.Errorf("it has the scale %v, which is beyond float16", scale)
			}
			binary.LittleEndian.PutUint16(w.Scales[2*at:], float16.ToHalf(scale))
			place := at&^7 + awqNibbles[at%8]
			w.QZeros[place/2] |= s.zero(row, group) << (place % 2 * 4)
		}
	}
	return nil
}
