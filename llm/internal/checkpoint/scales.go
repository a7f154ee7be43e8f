package checkpoint

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// grid says how a tensor of scales lies over a matrix, or over each matrix of a stack. The last cells may overhang.
type grid struct {
	rows               int // of one matrix
	cellRows, cellCols int // that share a scale
	across, perMatrix  int // scales in a line of the grid, and in all of it; the second is 0 if a stack shares its one scale
}

// first returns the index of a row's first scale.
func (g grid) first(row int) int { return row/g.rows*g.perMatrix + row%g.rows/g.cellRows*g.across }

func (g grid) index(row, col int) int { return g.first(row) + col/g.cellCols }

// takeScales takes a tensor with a scale for the whole weight, for each matrix, for each row, or for each block.
func (p parts) takeScales(part string, size shape) (tensor, grid) {
	t := p.takeAnyShape(part)
	if t.dtype != "F8_E8M0" && t.dtype != "U8" {
		p.Fail(t.checkIsFloat())
	}
	g := grid{rows: size.rows, cellRows: size.rows, cellCols: size.cols, across: 1}
	if p.err != nil || product(t.shape) == 1 {
		return t, g
	}
	dims, stacked := t.shape, true
	if len(size.stack) > 0 {
		stacked = len(dims) >= len(size.stack) && slices.Equal(dims[:len(size.stack)], size.stack)
		dims = dims[min(len(dims), len(size.stack)):]
	}
	if len(dims) == 4 && dims[1] == 1 && dims[3] == 1 { // as ModelOpt keeps the scales of blocks
		dims = []int{dims[0], dims[2]}
	}
	downAndAcross := [2]int{1, 1}
	copy(downAndAcross[:], dims)
	g.across, g.perMatrix = downAndAcross[1], product(dims)
	g.cellRows, g.cellCols = p.span(size.rows, downAndAcross[0]), p.span(size.cols, g.across)
	if !stacked || len(dims) > 2 || g.cellRows == 0 || g.cellCols == 0 {
		p.Fail(fmt.Errorf("tensor %s has shape %v, which does not scale a weight of %v as config.json says", t.name, t.shape, size.with(size.rows, size.cols)))
	}
	return t, g
}

// span returns how many of so many rows or columns share each of count scales, or 0 if no number fits.
func (l *Loader) span(size, count int) int {
	declared := l.checkpoint.quantization.spans
	for _, span := range slices.Concat([]int{size, 1}, declared) {
		if ceilDiv(size, span) == count {
			return span
		}
	}
	if len(declared) == 0 && count > 0 && size%count == 0 {
		return size / count
	}
	return 0
}

// scaleAt is floatAt for a tensor that takeScales took. A scale of one byte is the exponent field of a float32.
func (t tensor) scaleAt(i int) float32 {
	if t.dtype == "F8_E8M0" || t.dtype == "U8" {
		return float32(math.Ldexp(1, int(t.data[i])-127))
	}
	return t.floatAt(i)
}

// scaledForm returns the form for a type whose blocks each have one scale, if the matrix and its grid allow that.
func scaledForm(dtype weft.DType, label string, cols int, g grid) form {
	values, _ := op.DType(dtype).Block()
	if cols%op.DType(dtype).ColsMultiple() != 0 || g.across > 1 && g.cellCols%values != 0 {
		return asFloats
	}
	return form{dtype: dtype, label: label}
}

// scaling says where the columns of a source of such blocks can be divided.
type scaling struct {
	unit     int // they are copied in multiples of this
	cellCols int // that share a scale
}

// segment is columns of a source that lie side by side in one block of a weight.
type segment struct {
	Run
	block, at int // the byte of the weight's row at which that block starts, and the first of its values that they fill
}

// segmentsOf fills blocks of a type with some columns.
func segmentsOf(dtype weft.DType, cols []Run) (segments []segment) {
	values, bytes := op.DType(dtype).Block()
	filled := 0
	for _, run := range cols {
		for col := run.First; col < run.end(); {
			count := min(run.end()-col, values-filled%values)
			segments = append(segments, segment{Run: Run{col, count}, block: filled / values * bytes, at: filled % values})
			col, filled = col+count, filled+count
		}
	}
	return segments
}

// cutsScales reports whether a block of those columns would need more than one scale.
func (s scaling) cutsScales(dtype weft.DType, cols []Run) bool {
	var cell int
	for _, segment := range segmentsOf(dtype, cols) {
		if segment.at == 0 {
			cell = segment.First / s.cellCols
		}
		if segment.First/s.cellCols != cell || (segment.end()-1)/s.cellCols != cell {
			return true
		}
	}
	return false
}

// putScale writes the scale that a block starts with, and returns the rest of the block.
func putScale(block []byte, scale float32) []byte {
	binary.LittleEndian.PutUint32(block, math.Float32bits(scale))
	return block[4:]
}
