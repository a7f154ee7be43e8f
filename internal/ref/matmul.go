package ref

import (
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// weight stays as its file stores it.
type weight struct{ op.WeightData }

func (kernels) NewWeight(data op.WeightData) (op.Resource, error) { return &weight{data}, nil }

func (w *weight) Bytes() int64 { return int64(len(w.Data) + len(w.Zeros) + len(w.Scales)) }

func (w *weight) Free() error {
	*w = weight{}
	return nil
}

// decode fills out with whole rows, from row first on. They may lie in a mapped file that has been cut short since.
func (w *weight) decode(out []float32, first int) error {
	return mmap.Guard(func() error { return w.decodeRows(out, first) })
}

func (w *weight) decodeRows(out []float32, first int) error {
	for r := range len(out) / w.Cols {
		if err := w.decodeRow(run(out, r, w.Cols), first+r); err != nil {
			return err
		}
	}
	return nil
}

func (w *weight) decodeRow(out []float32, row int) error {
	if w.Type == op.AWQ {
		return cpuref.AWQ{Rows: w.Rows, Cols: w.Cols, Group: w.Group, QWeight: w.Data, QZeros: w.Zeros, Scales: w.Scales}.DecodeRow(out, row)
	}
	size := len(w.Data) / w.Rows
	return cpuref.Decode(out, w.Type.String(), w.Data[row*size:][:size])
}

// product returns x times the transpose of w.
func (w *weight) product(x []float32) ([]float32, error) { return w.productOfRows(x, 0, w.Rows) }

// productOfRows is product for that many rows of w, from firstRow on. It decodes them a strip at a time.
func (w *weight) productOfRows(x []float32, firstRow, outputs int) ([]float32, error) {
	const strip, stripsPerTask = 8, 8
	rows := len(x) / w.Cols
	result := make([]float32, rows*outputs)
	return result, Parallel((outputs-1)/(strip*stripsPerTask)+1, func(task int) error {
		buffer := make([]float32, min(strip, outputs)*w.Cols)
		end := min(outputs, (task+1)*strip*stripsPerTask)
		for first := task * strip * stripsPerTask; first < end; first += strip {
			n := min(strip, end-first)
			decoded := buffer[:n*w.Cols]
			if err := w.decode(decoded, firstRow+first); err != nil {
				return err
			}
			for r := range rows {
				if err := cpuref.MatMul(run(result, r, outputs)[first:first+n], run(x, r, w.Cols), decoded, w.Cols); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (kernels) MatMul(m *op.MatMul) error {
	x, err := normalised(m.X.F32, m.Norm)
	if err != nil {
		return err
	}
	for _, part := range m.Parts {
		if err := project(m, part, x); err != nil {
			return err
		}
	}
	return nil
}

func project(m *op.MatMul, part op.Projection, x []float32) error {
	result, err := linear(op.Linear{Weight: part.Weight, Bias: part.Bias}, x)
	if err != nil {
		return err
	}
	if m.Gate != nil {
		gate, err := m.Gate.(*weight).product(x)
		if err != nil {
			return err
		}
		if err := cpuref.Gate(result, gate, result, activations[m.Activation]); err != nil {
			return err
		}
	}
	err = store(part.Out.F32, result, m.Residual)
	if m.Cap != 0 {
		cpuref.Cap(part.Out.F32, m.Cap)
	}
	return err
}

func (kernels) Embed(e *op.Embed) error {
	for r, id := range e.IDs.I32 {
		if err := e.Table.(*weight).decode(run(e.Out.F32, r, e.Out.Cols), int(id)); err != nil {
			return err
		}
	}
	cpuref.Scale(e.Out.F32, e.Scale)
	return nil
}
