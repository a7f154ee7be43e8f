package checkpoint

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/config"
)

// taskRows are converted by one core at a time: as many as share a cache line of an AWQ matrix.
const taskRows = 128

// cut describes a weight as the same rows of one or more matrices in some sources, each padded with zeros.
type cut struct {
	starts []start // of each matrix
	rows   Part    // counted from a start
	stride int     // the rows of a matrix in the weight, with their padding
}

type start struct{ source, row int }

func (c cut) height() int { return len(c.starts) * c.stride }

// eachTask shares the cut's rows out among the cores. work gets some rows of a source, and where they go in the weight.
func (c cut) eachTask(work func(source int, rows []int, to int) error) error {
	held := c.rows.indices()
	perMatrix := ceilDiv(len(held), taskRows)
	return inParallel(runtime.GOMAXPROCS(0), len(c.starts)*perMatrix, func(task int) error {
		matrix, first := task/perMatrix, task%perMatrix*taskRows
		rows := slices.Clone(held[first:min(first+taskRows, len(held))])
		for i := range rows {
			rows[i] += c.starts[matrix].row
		}
		return work(c.starts[matrix].source, rows, matrix*c.stride+first)
	})
}

// weights makes a weight of those columns for each cut. The sources have one width.
func (l *Loader) weights(sources []source, cols Part, cuts ...cut) []*weft.Weight {
	weights := make([]*weft.Weight, len(cuts))
	if l.err != nil {
		return weights
	}
	f, width := l.heldForm(sources, cols, cuts)
	var stored matrix
	var rows, bytes int
	for i, s := range sources {
		stored, rows = append(stored, s.tensors...), rows+s.rows
		if s.open == nil && !l.Share().IsWhole() {
			stored[len(stored)-1].held = func() [][]byte { return heldPieces(s, i, cols, cuts) }
		}
	}
	for _, c := range cuts {
		bytes += f.bytes(c.height(), width)
	}
	l.count(f.label, rows, cols.size, bytes, stored)
	l.upload(stored, func(m matrix) error {
		opened, err := openSources(sources, m)
		for i := 0; i < len(cuts) && err == nil; i++ {
			if f.dtype == weft.AWQ {
				weights[i], err = l.newInt4Weight(opened, cuts[i], cols)
			} else {
				weights[i], err = l.newBlockWeight(opened, cuts[i], cols, f)
			}
		}
		return err
	})
	if f.dtype == weft.FP8_B128 {
		l.allowFP8Products(sources, weights)
	}
	return weights
}

// heldForm returns the form of the weights that hold those columns, and their width, which act-order may pad.
func (l *Loader) heldForm(sources []source, cols Part, cuts []cut) (f form, width int) {
	f, width = l.commonForm(sources, cuts), cols.Len()
	reordered := f.dtype == weft.AWQ && l.checkpoint.quantization.actOrder
	if !cols.isAll() && f != asFloats {
		for _, s := range sources {
			l.checkColumns(s, cols)
		}
		if sorted := l.readOrder(sources[0]); sorted != nil {
			arranged := sorted.arrange(cols, f.group)
			f.group, width, reordered = arranged.group, len(arranged.columns), arranged.inputs != nil
		} else {
			f = sources[0].formOf(cols.runs())
		}
	}
	if reordered && !l.elsewhere && !slices.Contains(l.usage.reordered, width) {
		l.usage.reordered = append(l.usage.reordered, width)
	}
	return f, width
}

// heldPieces returns the bytes that the cuts take from a source that is already rows of blocks, and has that index.
func heldPieces(s source, index int, cols Part, cuts []cut) (pieces [][]byte) {
	for _, c := range cuts {
		for _, from := range c.starts {
			if from.source == index {
				pieces = append(pieces, s.form.pieces(s.tensors[0].data[s.bytes(from.row, s.cols):], c.rows, cols)...)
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

func (l *Loader) commonForm(sources []source, cuts []cut) form {
	f := sources[0].form
	for _, s := range sources {
		if s.form != f {
			a, b := sources[0].tensors[0].name, s.tensors[0].name
			l.Fail(config.Unsupported(fmt.Sprintf("a layer whose experts differ in type, as tensors %s and %s do,", a, b), ""))
			break
		}
	}
	if f.dtype == weft.AWQ && slices.ContainsFunc(cuts, func(c cut) bool { return c.rows.Len()%8 != 0 }) {
		return asFloats
	}
	return f
}

// openedSource is a source whose tensors may be read.
type openedSource struct {
	source
	reader
}

// openSources is given the tensors of all the sources in turn, or their copies.
func openSources(sources []source, m matrix) ([]openedSource, error) {
	opened := make([]openedSource, len(sources))
	for i, s := range sources {
		s.tensors, m = m[:len(s.tensors)], m[len(s.tensors):]
		opened[i].source = s
		if s.open != nil {
			var err error
			if opened[i].reader, err = s.open(s.tensors); err != nil {
				return nil, err
			}
		}
	}
	return opened, nil
}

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
	_, blockBytes := op.DType(f.dtype).Block()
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
			for _, segment := range segments() {
				s.blocks(out[segment.block*blockBytes:][:blockBytes], row, segment)
			}
		}
	}
}

// floats returns all the values of a quantised source.
func (s source) floats() ([]float32, error) {
	r, err := s.open(s.tensors)
	if err != nil {
		return nil, err
	}
	values := make([]float32, s.rows*s.cols)
	return values, inParallel(runtime.GOMAXPROCS(0), s.rows, func(row int) error {
		for col := range s.cols {
			values[row*s.cols+col] = r.value(row, col)
		}
		return nil
	})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
