package ref

import (
	"math"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
)

func layerNorm(out, x []float32, norm op.CentredNorm) error {
	if err := cpuref.LayerNorm(out, x, norm.Weight.F32, norm.Eps); err != nil {
		return err
	}
	return store(out, out, norm.Bias)
}

func (kernels) LayerNorm(n *op.LayerNorm) error { return layerNorm(n.Out.F32, n.X.F32, n.Norm) }

// linear returns the result of l for x.
func linear(l op.Linear, x []float32) ([]float32, error) {
	result, err := l.Weight.(*weight).product(x)
	if err != nil {
		return nil, err
	}
	return result, store(result, result, l.Bias)
}

// addLinear adds the result of l for x to sum.
func addLinear(sum []float32, l op.Linear, x []float32) error {
	result, err := linear(l, x)
	if err != nil {
		return err
	}
	return cpuref.Add(sum, sum, result)
}

func (kernels) EncoderFeedForward(f *op.EncoderFeedForward) error {
	if err := layerNorm(f.X.F32, f.X.F32, f.Norm); err != nil {
		return err
	}
	inner, err := linear(f.Up, f.X.F32)
	if err != nil {
		return err
	}
	cpuref.Activate(inner, activations[f.Activation])
	return addLinear(f.X.F32, f.Down, inner)
}

// projected holds the queries, keys and values of some rows, and their results.
type projected struct {
	width        int // of a row of each
	q, k, v, out []float32
}

func (kernels) EncoderAttention(a *op.EncoderAttention) (err error) {
	if err := layerNorm(a.X.F32, a.X.F32, a.Norm); err != nil {
		return err
	}
	width := a.Q.Weight.(*weight).Rows
	all := projected{width: width, out: make([]float32, a.X.Rows*width)}
	if all.q, err = linear(a.Q, a.X.F32); err != nil {
		return err
	}
	if all.k, err = linear(a.K, a.X.F32); err != nil {
		return err
	}
	if all.v, err = linear(a.V, a.X.F32); err != nil {
		return err
	}
	from := 0
	for _, span := range a.Batch.Spans {
		to := from + span.Rows*width
		text := projected{width, all.q[from:to], all.k[from:to], all.v[from:to], all.out[from:to]}
		if err := Parallel(a.Heads, func(head int) error { return text.attend(a, head) }); err != nil {
			return err
		}
		from = to
	}
	return addLinear(a.X.F32, a.Out, all.out)
}

// attend lets one head of each row of a text attend to all its rows.
func (text projected) attend(a *op.EncoderAttention, head int) error {
	rows, headDim := len(text.q)/text.width, text.width/a.Heads
	headOf := func(all []float32, row int) []float32 { return run(all, row*a.Heads+head, headDim) }
	keys, values, bias := make([][]float32, rows), make([][]float32, rows), make([]float32, rows)
	for row := range rows {
		keys[row], values[row] = headOf(text.k, row), headOf(text.v, row)
	}
	scale := float32(1 / math.Sqrt(float64(headDim)))
	for row := range rows {
		if table := a.PositionBias; table.Present() {
			reach := table.Cols / 2
			for key := range bias {
				bias[key] = run(table.F32, head, table.Cols)[reach+min(max(key-row, -reach), reach)]
			}
		}
		if err := cpuref.AttendWithBias(headOf(text.out, row), headOf(text.q, row), keys, values, scale, bias); err != nil {
			return err
		}
	}
	return nil
}

func (kernels) Pool(p *op.Pool) error {
	for i, first := range p.First.I32 {
		end := max(p.Last.I32[i]+1, first)
		if err := cpuref.Pool(run(p.Out.F32, i, p.X.Cols), p.X.F32[int(first)*p.X.Cols:int(end)*p.X.Cols], p.Max); err != nil {
			return err
		}
	}
	return nil
}
