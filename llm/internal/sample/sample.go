// Package sample is the part of sampling that runs on the host: the random numbers, and whatever
// needs a whole row of logits there.
package sample

import (
	"math"
	"slices"

	"github.com/weft/weft"
)

// Uniform returns the nth random number of a seed, in [0, 1). It keeps no state, so that a step
// that is dropped or recomputed leaves the answer as it was. The mixing is SplitMix64's.
func Uniform(seed uint64, n int) float32 {
	return float32(mix(mix(seed)+uint64(n+1)*0x9e3779b97f4a7c15)>>40) / (1 << 24)
}

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Picker picks ids by the rule of weft.Draw. It holds working space, and its zero value is ready.
type Picker struct{ kept []candidate }

type candidate struct {
	logit  float32
	weight float64
}

// Pick returns what weft's Sample op would for this row: an id, or -1 if the row holds a NaN.
func (p *Picker) Pick(logits []float32, d weft.Draw) int32 {
	best := argmax(logits)
	if best < 0 || d.Temperature == 0 || math.IsInf(float64(logits[best]), 0) {
		return best
	}
	top, temperature := float64(logits[best]), float64(d.Temperature)
	weight := func(logit float32) float64 { return math.Exp((float64(logit) - top) / temperature) }
	floor := p.floor(logits, d, weight)

	p.kept = p.kept[:0]
	var total float64
	for _, logit := range logits {
		var w float64
		if logit >= floor {
			w = weight(logit)
		}
		if w < float64(d.MinP) {
			w = 0
		}
		total += w
		p.kept = append(p.kept, candidate{logit: logit, weight: total}) // here, the weight of all up to this one
	}
	target := float64(d.Uniform) * total
	return int32(slices.IndexFunc(p.kept, func(c candidate) bool { return c.weight > target }))
}

// floor returns the lowest logit that TopK and TopP keep.
func (p *Picker) floor(logits []float32, d weft.Draw, weight func(float32) float64) float32 {
	floor := float32(math.Inf(-1))
	if d.TopK > 0 && d.TopK < len(logits) {
		p.gather(logits, floor, func(float32) float64 { return 1 })
		floor = lowestNeeded(p.kept, float64(d.TopK))
	}
	if d.TopP > 0 && d.TopP < 1 {
		total := p.gather(logits, floor, weight)
		floor = lowestNeeded(p.kept, float64(d.TopP)*total)
	}
	return floor
}

func (p *Picker) gather(logits []float32, floor float32, weight func(float32) float64) (total float64) {
	p.kept = p.kept[:0]
	for _, logit := range logits {
		if logit >= floor {
			w := weight(logit)
			p.kept = append(p.kept, candidate{logit: logit, weight: w})
			total += w
		}
	}
	return total
}

// lowestNeeded returns the highest logit such that the candidates at or above it weigh at least
// need. It is quickselect by weight: sorting a vocabulary would take longer than a step of the model.
func lowestNeeded(list []candidate, need float64) float32 {
	for round := uint64(1); ; round++ {
		pivot := list[mix(round)%uint64(len(list))].logit
		higher, lower := 0, len(list) // list[:higher] is above the pivot and list[lower:] below it
		var above, tied float64
		for i := 0; i < lower; {
			switch c := list[i]; {
			case c.logit > pivot:
				list[i], list[higher] = list[higher], c
				above += c.weight
				higher++
				i++
			case c.logit < pivot:
				lower--
				list[i], list[lower] = list[lower], c
			default:
				tied += c.weight
				i++
			}
		}
		switch {
		case above >= need && higher > 0:
			list = list[:higher]
		case above+tied >= need || lower == len(list):
			return pivot
		default:
			list = list[lower:]
			need = need - above - tied
		}
	}
}

func argmax(logits []float32) int32 {
	best := 0
	for i, v := range logits {
		if math.IsNaN(float64(v)) {
			return -1
		}
		if v > logits[best] {
			best = i
		}
	}
	return int32(best)
}
