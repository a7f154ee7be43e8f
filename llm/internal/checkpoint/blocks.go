package checkpoint

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/weft/weft"
)

// This file makes the weights that are rows of blocks, which is all but those of int4.go.

// newBlockWeight copies the rows only if they do not lie as they are wanted.
func (l *Loader) newBlockWeight(sources []openedSource, c cut, cols Part, f form) (*weft.Weight, error) {
	first, size := sources[c.starts[0].source], f.bytes(1, cols.Len())
	isOneRun := len(c.starts) == 1 && len(c.rows.runs()) == 1 && c.rows.Len() == c.stride
	if first.open == nil && isOneRun && cols.isAll() && !l.mustCopy() {
		data := first.tensors[0].data[(c.starts[0].row+c.rows.runs()[0].First)*size:][:c.stride*size]
		return l.device.NewWeight(first.tensors.typeAfterStaging(f.dtype), c.stride, cols.size, data)
	}
	data, writeRow := l.zeroed(c.height()*size), rowWriter(cols, f)
	err := c.eachTask(func(source int, rows []int, to int) error {
		for i, row := range rows {
			writeRow(data[(to+i)*size:][:size], &sources[source], row)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l.device.NewWeight(first.tensors.finishHalves(f.dtype, data), c.height(), cols.Len(), data)
}

// zeroed returns memory in which to convert a weight. A GPU keeps none of it, so there one buffer serves every weight, and
// all the cores clear it. New memory would be cleared by one, and that takes longer than the conversion.
func (l *Loader) zeroed(size int) []byte {
	if !l.onGPU {
		return make([]byte, size)
	}
	if size > len(l.converted) {
		l.converted = make([]byte, size)
		return l.converted
	}
	eachPiece(l.converted[:size], func(piece []byte) { clear(piece) })
	return l.converted[:size]
}

// rowWriter returns the function that writes those columns of a row in the form f.
func rowWriter(cols Part, f form) func(out []byte, s *openedSource, row int) {
	segments := sync.OnceValue(func() []segment { return segmentsOf(f.dtype, cols.runs()) })
	rowBytes := f.bytes(1, cols.size)
	return func(out []byte, s *openedSource, row int) {
		switch {
		case s.open == nil:
			for _, run := range cols.runs() {
				out = out[copy(out, s.tensors[0].data[row*rowBytes:][f.bytes(1, run.First):f.bytes(1, run.end())]):]
			}
		case f == asFloats:
			for i, segment := range segments() { // a float is a block of one value
				binary.LittleEndian.PutUint32(out[4*i:], math.Float32bits(s.value(row, segment.First)))
			}
		default:
			s.blocks(out, row, segments())
		}
	}
}

// heldPieces returns the bytes that the cuts take from a source that is already rows of blocks, and has that index.
func heldPieces(s source, index int, cols Part, cuts []cut) (pieces [][]byte) {
	for _, c := range cuts {
		for _, from := range c.starts {
			if from.source == index {
				pieces = append(pieces, s.pieces(s.tensors[0].data[s.bytes(from.row, s.cols):], c.rows, cols)...)
			}
		}
	}
	return pieces
}

// pieces returns the bytes of some rows and columns of a matrix of blocks.
func (f form) pieces(data []byte, rows, cols Part) (pieces [][]byte) {
	if cols.isAll() {
		for _, run := range rows.runs() {
			pieces = append(pieces, data[f.bytes(run.First, cols.size):f.bytes(run.end(), cols.size)])
		}
		return pieces
	}
	for _, row := range rows.indices() {
		for _, run := range cols.runs() {
			pieces = append(pieces, data[f.bytes(row, cols.size):][f.bytes(1, run.First):f.bytes(1, run.end())])
		}
	}
	return pieces
}
