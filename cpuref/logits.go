package cpuref

import (
	"cmp"
	"math"
	"slices"
)

// Penalize returns a logit with a bias added, a repeat penalty applied and a flat penalty taken off, in that order.
func Penalize(logit, bias, repeat, penalty float32) float32 {
	biased := float64(logit) + float64(bias)
	if biased > 0 {
		return float32(biased/float64(repeat) - float64(penalty))
	}
	return float32(biased*float64(repeat) - float64(penalty))
}

// Mask sets logit c to -Inf unless bit c%32 of mask[c/32] is set.
func Mask(logits []float32, mask []int32) {
	for c := range logits {
		if mask[c/32]>>(c%32)&1 == 0 {
			logits[c] = float32(math.Inf(-1))
		}
	}
}

// Logprobs returns the log-probability of column id, and then those of the n likeliest columns, which it lists too: the
// best first, and the lower first on a tie. An id of -1 gives NaN. If the largest logit is infinite, or there is a NaN,
// all are NaN and the columns are -1.
func Logprobs(logits []float32, id int32, n int) (logprobs []float32, top []int32) {
	nan := float32(math.NaN())
	best := Argmax(logits)
	if best < 0 || math.IsInf(float64(logits[best]), 0) {
		return slices.Repeat([]float32{nan}, 1+n), slices.Repeat([]int32{-1}, n)
	}
	largest, total := float64(logits[best]), 0.0
	for c, logit := range logits {
		total += math.Exp(float64(logit) - largest)
		top = append(top, int32(c))
	}
	slices.SortFunc(top, func(a, b int32) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), cmp.Compare(a, b)) })
	top = top[:n]
	for _, c := range slices.Concat([]int32{id}, top) {
		logprob := nan
		if c >= 0 {
			logprob = float32(float64(logits[c]) - largest - math.Log(total))
		}
		logprobs = append(logprobs, logprob)
	}
	return logprobs, top
}
