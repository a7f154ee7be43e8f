package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/op"
)

const (
	digitBits = 11
	// scanRun values go to one call of an inner loop, which cannot be preempted.
	scanRun = 1024
)

// sampler is the job of a Sample, with a task for each row.
type sampler struct {
	loops  *loops
	spaces []sampleSpace
	*op.Sample
}

type sampleSpace struct {
	weights    []float32
	kept, ties []candidate
	bins       []float64
}

type candidate struct {
	id     int32
	rank   uint32 // grows as the logit falls
	weight float32
}

func (k *kernels) Sample(args *op.Sample) error {
	k.sampler.Sample = args
	k.pool.run(args.Logits.Rows, &k.sampler)
	return nil
}

func (s *sampler) do(r, worker int) {
	logits := row(&s.Logits, r)
	id := argmax(s.loops, logits)
	if id >= 0 && s.Settings.Present() && !math.IsInf(float64(logits[id]), 0) {
		if settings := row(&s.Settings, r); settings[op.SampleTemperature] > 0 {
			id = s.draw(&s.spaces[worker], logits, logits[id], settings)
		}
	}
	s.IDs.I32[r] = int32(id)
}

// argmax returns the first index of the largest value, or -1 if there is a NaN.
func argmax(loops *loops, logits []float32) int {
	best, bestRun := float32(math.Inf(-1)), 0
	for at := 0; at < len(logits); at += scanRun {
		switch v := loops.largest(logits[at:min(at+scanRun, len(logits))]); {
		case isNaN(v):
			return -1
		case v > best:
			best, bestRun = v, at
		}
	}
	return bestRun + slices.Index(logits[bestRun:], best)
}

func (s *sampler) draw(space *sampleSpace, logits []float32, peak float32, settings []float32) int {
	weights, kept := resize(&space.weights, scanRun), resize(&space.kept, len(logits))[:0]
	factor := min(1/settings[op.SampleTemperature], math.MaxFloat32)
	for at := 0; at < len(logits); at += scanRun {
		part := logits[at:min(at+scanRun, len(logits))]
		s.loops.expSum(weights[:len(part)], part, peak, factor)
		for i, v := range part {
			if weights[i] > 0 {
				kept = append(kept, candidate{int32(at + i), rank(v), weights[i]})
			}
		}
	}
	if k := int(settings[op.SampleTopK]); k > 0 && k < len(kept) {
		kept = space.keepBest(kept, float64(k), false)
	}
	if p := settings[op.SampleTopP]; p > 0 && p < 1 {
		kept = space.keepBest(kept, float64(p)*totalWeight(kept), true)
	}
	if least := settings[op.SampleMinP]; least > 0 {
		kept = slices.DeleteFunc(kept, func(c candidate) bool { return c.weight < least })
	}
	left := float64(settings[op.SampleUniform]) * totalWeight(kept)
	for _, c := range kept {
		if left -= float64(c.weight); left < 0 {
			return int(c.id)
		}
	}
	return int(kept[len(kept)-1].id)
}

// rank maps floats to integers in the opposite order, with both zeros alike.
func rank(v float32) uint32 {
	bits := math.Float32bits(v)
	negative := uint32(int32(bits) >> 31)
	return 1<<31 - (bits&^(1<<31) ^ negative - negative)
}

func totalWeight(candidates []candidate) (sum float64) {
	for _, c := range candidates {
		sum += float64(c.weight)
	}
	return sum
}

// keepBest keeps, in order, the fewest best candidates whose count or weight reaches need, and
// their ties. It finds the rank of the last of them a digit at a time, which takes no sorting.
func (s *sampleSpace) keepBest(all []candidate, need float64, byWeight bool) []candidate {
	bins, ties := resize(&s.bins, 1<<digitBits), all
	resize(&s.ties, cap(all))
	for shift := 2 * digitBits; shift >= 0; shift -= digitBits {
		digit := func(c candidate) uint32 { return c.rank >> (shift & 31) % (1 << digitBits) }
		clear(bins)
		for _, c := range ties {
			if byWeight {
				bins[digit(c)] += float64(c.weight)
			} else {
				bins[digit(c)]++
			}
		}
		var chosen uint32
		chosen, need = reach(bins, need)
		n := 0
		for _, c := range ties {
			s.ties[n] = c
			if digit(c) == chosen {
				n++
			}
		}
		ties = s.ties[:n]
	}
	n, limit := 0, ties[0].rank
	for _, c := range all {
		all[n] = c
		if c.rank <= limit {
			n++
		}
	}
	return all[:n]
}

// reach returns the bin in which the running sum reaches need, and how much is needed of that bin.
// If rounding leaves the sum short, that is the last bin in use.
func reach(bins []float64, need float64) (bin uint32, rest float64) {
	for i, amount := range bins {
		if amount > 0 {
			bin, rest = uint32(i), need
			if need -= amount; need <= 0 {
				break
			}
		}
	}
	return bin, rest
}
