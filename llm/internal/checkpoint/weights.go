package checkpoint

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
)

// taskRows are converted by one core at a time: as many as share a cache line of an AWQ matrix.
const taskRows = 128

// cut describes a weight as runs of the rows of some sources, each padded with zeros.
type cut struct {
	starts       []start // one for each run
	rows, stride int     // of a run, without and with its padding
}

type start struct{ source, row int }

func (c cut) height() int { return len(c.starts) * c.stride }

// eachTask shares the cut's rows out among the cores. work gets so many rows of a source, and where they go in the weight.
func (c cut) eachTask(work func(from start, to, rows int) error) error {
	perRun := ceilDiv(c.rows, taskRows)
	return inParallel(runtime.GOMAXPROCS(0), len(c.starts)*perRun, func(task int) error {
		run, row := task/perRun, task%perRun*taskRows
		return work(start{c.starts[run].source, c.starts[run].row + row}, run*c.stride+row, min(taskRows, c.rows-row))
	})
}

// weights makes a weight for each cut. The sources have one width, and the cuts use each of their rows once.
func (l *Loader) weights(sources []source, cuts ...cut) []*weft.Weight {
	weights := make([]*weft.Weight, len(cuts))
	if l.err != nil {
		return weights
	}
	f, cols := l.commonForm(sources, cuts), sources[0].cols
	var stored matrix
	var rows, bytes int
	for _, s := range sources {
		stored, rows = append(stored, s.tensors...), rows+s.rows
	}
	for _, c := range cuts {
		bytes += f.bytes(c.height(), cols)
	}
	if f.dtype == weft.AWQ && l.checkpoint.quantization.actOrder && !slices.Contains(l.usage.reordered, cols) {
		l.usage.reordered = append(l.usage.reordered, cols)
	}
	l.count(f.label, rows, cols, bytes, stored)
	l.upload(stored, func(m matrix) error {
		f.dtype = m.typeAfterStaging(f.dtype)
		opened, err := openSources(sources, m)
		for i := 0; i < len(cuts) && err == nil; i++ {
			if f.dtype == weft.AWQ {
				weights[i], err = newInt4Weight(l.device, opened, cuts[i], cols, f.group)
			} else {
				weights[i], err = l.newBlockWeight(opened, cuts[i], f)
			}
		}
		return err
	})
	l.allowFP8Products(sources, weights)
	return weights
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
	if f.dtype == weft.AWQ && slices.ContainsFunc(cuts, func(c cut) bool { return c.rows%8 != 0 }) {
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
func (l *Loader) newBlockWeight(sources []openedSource, c cut, f form) (*weft.Weight, error) {
	first, cols := sources[c.starts[0].source], sources[0].cols
	size := f.bytes(1, cols)
	if first.open == nil && len(c.starts) == 1 && c.rows == c.stride {
		return l.device.NewWeight(f.dtype, c.rows, cols, first.tensors[0].data[c.starts[0].row*size:][:c.rows*size])
	}
	data := l.zeroed(c.height() * size)
	err := c.eachTask(func(from start, to, rows int) error {
		for i := range rows {
			sources[from.source].writeRow(data[(to+i)*size:][:size], from.row+i, f)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l.device.NewWeight(f.dtype, c.height(), cols, data)
}

// zeroed returns memory in which to convert a weight. A GPU keeps none of it, so there one buffer serves every weight, and
// all the cores clear it. New memory would be cleared by one, and that takes longer than the conversion.
func (l *Loader) zeroed(size int) []byte {
	if l.stager == nil {
		return make([]byte, size)
	}
	if size > len(l.converted) {
		l.converted = make([]byte, size)
		return l.converted
	}
	pieces := slices.Collect(slices.Chunk(l.converted[:size], pieceBytes))
	_ = inParallel(runtime.GOMAXPROCS(0), len(pieces), func(i int) error { // it reads no file, so it cannot fail
		clear(pieces[i])
		return nil
	})
	return l.converted[:size]
}

func (s *openedSource) writeRow(out []byte, row int, f form) {
	switch {
	case s.open == nil:
		copy(out, s.tensors[0].data[row*len(out):])
	case f == asFloats:
		for col := range s.cols {
			binary.LittleEndian.PutUint32(out[4*col:], math.Float32bits(s.value(row, col)))
		}
	default:
		s.blocks(out, row)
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
