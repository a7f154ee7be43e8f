package sample

import (
	"math"
	"slices"
)

// Penalties changes the logits of one sequence according to its history. The zero value changes nothing.
type Penalties struct {
	Repeat              float32 // 0 or 1 is off
	Presence, Frequency float32
	Bias                map[int32]float32

	counts map[int32]int // of each token in the answer; 0 for one that is only in the prompt
	seen   int           // how many tokens of the sequence counts covers
}

// Active reports whether Apply would change anything.
func (p *Penalties) Active() bool {
	return p.Repeat != 0 && p.Repeat != 1 || p.Presence != 0 || p.Frequency != 0 || len(p.Bias) > 0
}

// Apply changes logits, given the sequence so far, whose first tokens are the prompt.
func (p *Penalties) Apply(logits []float32, tokens []int32, prompt int) {
	if p.counts == nil {
		p.counts = map[int32]int{}
	}
	for ; p.seen < len(tokens); p.seen++ {
		if id := tokens[p.seen]; p.seen >= prompt {
			p.counts[id]++
		} else {
			p.counts[id] = 0
		}
	}
	for id, bias := range p.Bias {
		logits[id] += bias
	}
	for id, count := range p.counts {
		if p.Repeat != 0 && logits[id] > 0 {
			logits[id] /= p.Repeat
		} else if p.Repeat != 0 {
			logits[id] *= p.Repeat
		}
		if count > 0 {
			logits[id] -= p.Presence + p.Frequency*float32(count)
		}
	}
}

// Scored is an id and its log-probability.
type Scored struct {
	ID      int32
	Logprob float64
}

// LogSumExp returns what to take from a logit to get its log-probability.
func LogSumExp(logits []float32) float64 {
	top := float64(slices.Max(logits))
	var sum float64
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - top)
	}
	return top + math.Log(sum)
}

// Top returns the n likeliest ids, best first and the lower id first on a tie.
func Top(logits []float32, n int, logSumExp float64) []Scored {
	if n == 0 {
		return nil
	}
	best := make([]Scored, 0, n+1)
	for id, logit := range logits {
		at, logprob := len(best), float64(logit)-logSumExp
		for at > 0 && logprob > best[at-1].Logprob {
			at--
		}
		if at < n {
			best = slices.Insert(best, at, Scored{ID: int32(id), Logprob: logprob})
			best = best[:min(len(best), n)]
		}
	}
	return best
}
