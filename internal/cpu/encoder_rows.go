package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

func (k *kernels) LayerNorm(a *op.LayerNorm) error { return k.eachRow(a, &a.Out) }
func (k *kernels) Pool(a *op.Pool) error           { return k.eachRow(a, &a.Out) }

func (j *rowwise) layerNorm(a *op.LayerNorm, r int, s *rowSpace) {
	x, bias := row(&a.X, r), a.Norm.Bias.F32
	if !a.Norm.Bias.Present() {
		bias = resize(&s.term, len(x))
		clear(bias)
	}
	// Sums about the first value lose nothing to a mean that is far larger than the deviation.
	sum, squares := j.loops.moments(x, x[0])
	offset := sum / float64(len(x))
	variance := max(0, squares/float64(len(x))-offset*offset)
	factor := 1 / math.Sqrt(variance+float64(a.Norm.Eps))
	j.loops.standardise(row(&a.Out, r), x, a.Norm.Weight.F32, bias, float32(float64(x[0])+offset), float32(factor))
}

// poolRun rows are summed from zero, which keeps the error of a long text small.
const poolRun = 64

func (j *rowwise) pool(a *op.Pool, r int, s *rowSpace) {
	out, first, end := row(&a.Out, r), int(a.First.I32[r]), int(a.Last.I32[r])+1
	clear(out)
	switch {
	case end <= first:
	case a.Max:
		copy(out, row(&a.X, first))
		for from := first + 1; from < end; from++ {
			for i, v := range row(&a.X, from) {
				out[i] = max(out[i], v)
			}
		}
	default:
		sum := resize(&s.sum, len(out))
		for start := first; start < end; start += poolRun {
			clear(sum)
			for from := start; from < min(start+poolRun, end); from++ {
				j.loops.add(sum, sum, row(&a.X, from))
			}
			j.loops.mix(out, sum, 1, 1/float32(end-first))
		}
	}
}
