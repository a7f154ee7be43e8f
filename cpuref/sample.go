package cpuref

import (
	"math"
	"slices"
)

// Argmax returns the index of the largest value, the lowest on a tie.
// It returns -1 if logits is empty or holds a NaN.
func Argmax(logits []float32) int {
	best := -1
	for i, v := range logits {
		if math.IsNaN(float64(v)) {
			return -1
		}
		if best < 0 || v > logits[best] {
			best = i
		}
	}
	return best
}

// Filter turns logits into the distribution that an id is drawn from. The zero Filter is greedy.
// TopK, TopP and MinP each drop the least likely ids in turn, keeping together ids that tie.
type Filter struct {
	Temperature float32 // divides the logits; 0 or less is greedy
	TopK        int     // keep this many ids; 0 keeps all
	TopP        float32 // keep the fewest ids that hold this share of what TopK left; 0 or 1 keeps all
	MinP        float32 // keep the ids at least this fraction as likely as the best
}

// Probabilities returns each id's chance of being drawn, or nil where Argmax gives -1.
// If the largest logit is infinite, the draw is greedy.
func Probabilities(logits []float32, f Filter) []float64 {
	best := Argmax(logits)
	if best < 0 {
		return nil
	}
	top, chances := float64(logits[best]), make([]float64, len(logits))
	if f.Temperature <= 0 || math.IsInf(top, 0) {
		chances[best] = 1
		return chances
	}
	mass := func(logit float32) float64 { return math.Exp((float64(logit) - top) / float64(f.Temperature)) }
	lowest := f.lowestKept(logits, mass)
	var total float64
	for i, v := range logits {
		if i == best || v >= lowest && mass(v) >= float64(f.MinP) {
			chances[i] = mass(v)
			total += chances[i]
		}
	}
	for i := range chances {
		chances[i] /= total
	}
	return chances
}

// lowestKept returns the smallest logit that TopK and TopP leave.
func (f Filter) lowestKept(logits []float32, mass func(float32) float64) float32 {
	kept := slices.Clone(logits)
	slices.Sort(kept)
	if f.TopK > 0 && f.TopK < len(kept) {
		kept = kept[slices.Index(kept, kept[len(kept)-f.TopK]):]
	}
	if f.TopP <= 0 || f.TopP >= 1 {
		return kept[0]
	}
	var total, sum float64
	for _, v := range kept {
		total += mass(v)
	}
	for _, v := range slices.Backward(kept) {
		if sum += mass(v); sum >= float64(f.TopP)*total {
			return v
		}
	}
	return kept[0]
}

// Sample returns the first id at which the running sum of Probabilities passes uniform, a random
// number in [0, 1). It returns -1 where Argmax does.
func Sample(logits []float32, f Filter, uniform float32) int {
	pick, sum := -1, 0.0
	for i, chance := range Probabilities(logits, f) {
		if chance == 0 {
			continue
		}
		if pick, sum = i, sum+chance; sum > float64(uniform) {
			break
		}
	}
	return pick
}
