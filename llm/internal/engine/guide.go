package engine

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// A Guide says which tokens one sequence may draw. It is called from one goroutine at a time. An error ends the
// sequence's job.
type Guide interface {
	// Allow reports whether the next token is restricted and, if so, writes the whole mask: bit id%32 of mask[id/32] is set
	// for each id that is allowed.
	Allow(mask []uint32) (restricted bool, err error)
	// Take is given each token of the answer that another follows.
	Take(id int32) error
}

// MaskWords returns the length of a mask for that many logits.
func MaskWords(vocabulary int) int { return (vocabulary + 31) / 32 }

// As a rule a mask is worked out during its step, and the whole batch waits for it. A sequence whose mask took longer
// than Limits.SlowMask is not trusted with that: it sits out until its next mask is ready, and so slows only itself. It is
// trusted again after a run of quick masks, which must be twice as long each time.
const firstRunOfQuickMasks = 4

// guidance is a sequence's guide, and the record of its speed. While a mask is being prepared, the goroutine that does so
// owns all but preparing.
type guidance struct {
	guide Guide
	taken int // how many tokens of the answer it has been given

	quickWanted int // masks, before it is trusted again
	lastRun     int // what quickWanted last started at

	preparing atomic.Bool
	prepared  *verdict // on the next token
}

// verdict is what a guide says of a token. With neither a mask nor an error, any is allowed.
type verdict struct {
	mask []uint32
	err  error
}

// ask returns the verdict on the token that follows an answer. Its mask, if it has one, is written to space.
func (g *guidance) ask(answer []int32, space []uint32, slow time.Duration) verdict {
	if v := g.prepared; v != nil {
		g.prepared = nil
		if v.mask != nil {
			v.mask = append(space[:0], v.mask...)
		}
		return *v
	}
	started := time.Now()
	v := g.judge(answer, space)
	switch {
	case slow == 0 || time.Since(started) <= slow:
		g.quickWanted = max(g.quickWanted-1, 0)
	case g.quickWanted > 0:
		g.quickWanted = g.lastRun
	default:
		g.lastRun = max(2*g.lastRun, firstRunOfQuickMasks)
		g.quickWanted = g.lastRun
	}
	return v
}

func (g *guidance) judge(answer []int32, mask []uint32) verdict {
	for ; g.taken < len(answer); g.taken++ {
		if err := g.guide.Take(answer[g.taken]); err != nil {
			return verdict{err: err}
		}
	}
	if restricted, err := g.guide.Allow(mask); !restricted || err != nil {
		return verdict{err: err}
	}
	if !slices.ContainsFunc(mask, func(word uint32) bool { return word != 0 }) {
		return verdict{err: errors.New("the model's vocabulary has no token with which the constraint can go on")}
	}
	return verdict{mask: mask}
}

// warmUp works out a request's first mask, the dearest as a rule, on its caller's goroutine. Guides of one request share
// what they have worked out.
func warmUp(r *Request, vocabulary int) {
	if r.NewGuide != nil {
		_, _ = r.NewGuide().Allow(make([]uint32, MaskWords(vocabulary))) // the sequence's own guide will meet any error
	}
}

// sitsOut reports whether a sequence waits for its mask.
func (seq *Sequence) sitsOut() bool { return seq.guidance != nil && seq.guidance.preparing.Load() }

// isDistrusted reports whether the mask for a sequence's next token is to be prepared outside the batch. One that runs
// alone holds up nobody.
func (s *scheduler) isDistrusted(seq *Sequence) bool {
	return seq.guidance != nil && seq.guidance.quickWanted > 0 && len(s.running)+len(s.waiting) > 1
}

// prepareMask has a sequence sit out until the mask for its next token is ready.
func (s *scheduler) prepareMask(seq *Sequence) {
	g, answer := seq.guidance, seq.answer()
	engine, slow := s.engine, s.limits.SlowMask
	g.preparing.Store(true)
	go func() {
		v := g.ask(answer, make([]uint32, MaskWords(engine.vocabulary)), slow)
		g.prepared = &v
		g.preparing.Store(false)
		engine.signal()
	}()
}
