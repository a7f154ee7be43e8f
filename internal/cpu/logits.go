package cpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/op"
)

// adjuster is the job of an Adjust, with a task for each row.
type adjuster struct{ *op.Adjust }

func (k *kernels) Adjust(args *op.Adjust) error {
	k.adjuster.Adjust = args
	k.pool.run(args.Logits.Rows, &k.adjuster)
	return nil
}

func (a *adjuster) do(r, _ int) {
	out := row(&a.Out, r)
	copy(out, row(&a.Logits, r))
	for edit := range slices.Chunk(a.EditsOf(r), op.EditColumns) {
		if column := edit[op.EditColumn]; column >= 0 && column < float32(len(out)) {
			out[int(column)] = edited(out[int(column)], edit)
		}
	}
	for i, word := range a.MaskOf(r) {
		part := out[32*i : min(32*i+32, len(out))]
		for forbidden := ^uint32(word); bits.TrailingZeros32(forbidden) < len(part); forbidden &= forbidden - 1 {
			part[bits.TrailingZeros32(forbidden)] = float32(math.Inf(-1))
		}
	}
}

func edited(logit float32, edit []float32) float32 {
	if logit += edit[op.EditBias]; logit > 0 {
		logit /= edit[op.EditRepeat]
	} else {
		logit *= edit[op.EditRepeat]
	}
	return logit - edit[op.EditPenalty]
}

// scorer is the job of a Logprobs, with a task for each row.
type scorer struct {
	loops  *loops
	spaces [][]float32 // for each worker, where exponentials are written
	*op.Logprobs
}

func (k *kernels) Logprobs(args *op.Logprobs) error {
	k.scorer.Logprobs = args
	k.pool.run(args.Logits.Rows, &k.scorer)
	return nil
}

func (s *scorer) do(r, worker int) {
	logits, out, top := row(&s.Logits, r), row(&s.Out, r), s.Top.I32[r*s.Top.Cols:][:s.Top.Cols]
	for i := range out {
		out[i] = float32(math.NaN())
	}
	best := argmax(s.loops, logits)
	if best < 0 || math.IsInf(float64(logits[best]), 0) {
		for i := range top {
			top[i] = -1
		}
		return
	}

	var total float64
	space := resize(&s.spaces[worker], scanRun)
	for part := range slices.Chunk(logits, scanRun) {
		total += float64(s.loops.expSum(space[:len(part)], part, logits[best], 1))
	}
	logTotal := math.Log(total)
	logprob := func(id int32) float32 { return float32(float64(logits[id]) - float64(logits[best]) - logTotal) }
	if id := s.IDs.I32[r]; id >= 0 {
		out[0] = logprob(id)
	}
	s.listLikeliest(top, logits)
	for i, id := range top {
		out[1+i] = logprob(id)
	}
}

// listLikeliest fills top, by insertion. Once it is full, most runs of logits hold nothing better than its last.
func (s *scorer) listLikeliest(top []int32, logits []float32) {
	listed := 0
	isTooLow := func(logit float32) bool { return listed == len(top) && logit <= logits[top[listed-1]] }
	for at := 0; at < len(logits) && len(top) > 0; at += scanRun {
		part := logits[at:min(at+scanRun, len(logits))]
		if isTooLow(s.loops.largest(part)) {
			continue
		}
		for i, logit := range part {
			if isTooLow(logit) {
				continue
			}
			listed = min(listed+1, len(top))
			place := listed - 1
			for ; place > 0 && logit > logits[top[place-1]]; place-- {
				top[place] = top[place-1]
			}
			top[place] = int32(at + i)
		}
	}
}
