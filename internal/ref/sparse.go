package ref

import (
	"math"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

func (kernels) StoreKeys(s *op.StoreKeys) error {
	for r, position := range s.Positions.I32 {
		key := s.Keys.BF16[int(position)*s.Keys.Cols:]
		for i, v := range run(s.X.F32, r, s.X.Cols) {
			key[i] = float16.ToBFloat(cpuref.RoundBF16(v)) // the oracle rounds, so that the conversion is exact
		}
	}
	return nil
}

func widened(keys op.Tensor) []float32 {
	values := make([]float32, len(keys.BF16))
	for i, bits := range keys.BF16 {
		values[i] = float16.FromBFloat(bits)
	}
	return values
}

func (kernels) IndexScores(s *op.IndexScores) error {
	keys := widened(s.Keys)
	return Parallel(s.Q.Rows, func(r int) error {
		q := make([]float32, s.Q.Cols)
		for i, v := range run(s.Q.F32, r, s.Q.Cols) {
			q[i] = cpuref.RoundBF16(v)
		}
		scores, seen := run(s.Scores.F32, r, s.Scores.Cols), int(s.Positions.I32[r])+1
		for i := seen; i < len(scores); i++ {
			scores[i] = float32(math.Inf(-1))
		}
		return cpuref.IndexScores(scores[:seen], q, run(s.Weights.F32, r, s.Weights.Cols), keys[:seen*s.Keys.Cols])
	})
}

func (kernels) TopK(t *op.TopK) error {
	k := t.Selected.Cols
	return Parallel(t.Scores.Rows, func(r int) error {
		cpuref.TopK(t.Selected.I32[r*k:][:k], run(t.Scores.F32, r, t.Scores.Cols)[:t.Positions.I32[r]+1])
		return nil
	})
}

func (kernels) SparseAttention(a *op.SparseAttention) error {
	keys, k := widened(a.Keys), a.Selected.Cols
	return Parallel(a.Q.Rows, func(r int) error {
		return cpuref.AttendSelected(run(a.Out.F32, r, a.Out.Cols), run(a.Q.F32, r, a.Q.Cols), keys, a.Keys.Cols, a.Selected.I32[r*k:][:k], a.Scale)
	})
}
