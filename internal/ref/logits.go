package ref

import (
	"slices"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
)

func (kernels) Adjust(a *op.Adjust) error {
	return Parallel(a.Logits.Rows, func(r int) error {
		out := run(a.Out.F32, r, a.Out.Cols)
		copy(out, run(a.Logits.F32, r, a.Logits.Cols))
		for edit := range slices.Chunk(a.EditsOf(r), op.EditColumns) {
			if column := edit[op.EditColumn]; column >= 0 && column < float32(len(out)) {
				out[int(column)] = cpuref.Penalize(out[int(column)], edit[op.EditBias], edit[op.EditRepeat], edit[op.EditPenalty])
			}
		}
		if mask := a.MaskOf(r); mask != nil {
			cpuref.Mask(out, mask)
		}
		return nil
	})
}

func (kernels) Logprobs(l *op.Logprobs) error {
	return Parallel(l.Logits.Rows, func(r int) error {
		logprobs, top := cpuref.Logprobs(run(l.Logits.F32, r, l.Logits.Cols), l.IDs.I32[r], l.Top.Cols)
		copy(run(l.Out.F32, r, l.Out.Cols), logprobs)
		copy(l.Top.I32[r*l.Top.Cols:], top)
		return nil
	})
}
