package ref

import (
	"cmp"
	"slices"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
)

// eachRow calls step for the rows of the batch in order, each with its sequence's state.
func eachRow(r op.Recurrence, step func(row int, state []float32) error) error {
	row := 0
	for i, span := range r.Batch.Spans {
		state := run(r.States.F32, int(r.Slots.I32[i]), r.States.Cols)
		if span.Start == 0 {
			clear(state)
		}
		for end := row + span.Rows; row < end; row++ {
			if err := step(row, state); err != nil {
				return err
			}
		}
	}
	return nil
}

// unchanged makes cpuref.Gate a plain product.
func unchanged(x float64) float64 { return x }

func (kernels) ShortConv(s *op.ShortConv) error {
	width := s.Out.Cols
	return eachRow(s.Recurrence, func(row int, recent []float32) error {
		out, x := run(s.Out.F32, row, width), run(s.X.F32, row, 3*width)
		return cmp.Or(
			cpuref.Gate(out, run(x, 0, width), run(x, 2, width), unchanged),
			cpuref.Convolve(out, out, s.Kernel.F32, recent),
			store(out, out, s.Bias),
			cpuref.Gate(out, run(x, 1, width), out, unchanged),
		)
	})
}

// DeltaNet's state is the convolution's recent rows, and then a matrix for each value head.
func (kernels) DeltaNet(d *op.DeltaNet) error {
	s := d.Shape
	qkv, ones := make([]float32, s.Channels()), slices.Repeat([]float32{1}, s.Channels())
	keyWidth := s.KeyHeads * s.KeyDim
	return eachRow(d.Recurrence, func(row int, state []float32) error {
		recent, matrices := state[:len(d.Kernel.F32)], state[len(d.Kernel.F32):]
		out := run(d.Out.F32, row, d.Out.Cols)
		head := func(h int) error {
			return cpuref.DeltaRule(run(out, h, s.ValueDim), run(matrices, h, s.KeyDim*s.ValueDim), cpuref.DeltaInputs{
				Q: run(qkv, d.KeyHead(h), s.KeyDim), K: run(qkv[keyWidth:], d.KeyHead(h), s.KeyDim), V: run(qkv[2*keyWidth:], h, s.ValueDim),
				Decay: run(d.Decay.F32, row, s.ValueHeads)[h], Strength: run(d.Strength.F32, row, s.ValueHeads)[h],
				DecayScale: d.DecayScale.F32[h], DecayBias: d.DecayBias.F32[h],
			})
		}
		return cmp.Or(
			cpuref.Convolve(qkv, run(d.QKV.F32, row, len(qkv)), d.Kernel.F32, recent),
			cpuref.Gate(qkv, qkv, ones, cpuref.SiLU),
			Parallel(s.ValueHeads, head),
			cpuref.RMSNorm(out, out, d.Norm.Weight.F32, d.Norm.Eps),
			cpuref.Gate(out, run(d.Gate.F32, row, d.Gate.Cols), out, cpuref.SiLU),
		)
	})
}
