package checkpoint

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/weft/weft"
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
