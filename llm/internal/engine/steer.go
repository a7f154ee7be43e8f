package engine

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/llm/internal/sample"
)

// A sequence with penalties or a Guide is steered: what it may draw depends on all its tokens so far. A step with such a
// sequence goes to the device in two halves, and the host works between them:
//
//	device   … draw n-1 │ the model, up to logits n          │ adjust, draw n │ the model, n+1 …
//	host                │ reads ids n-1, steers n, queues it │                │ reads ids n …
//
// So the device never waits, unless steering takes longer than the model does. guide.go deals with that.

var errNothingAllowed = fmt.Errorf("%w: LogitBias forbids every token that the constraint allows", ErrInvalid)

// steerer works out the Steering of steps. It holds working space.
type steerer struct {
	maskWords int
	slowMask  time.Duration
	guided    []*part
	taken     atomic.Int32 // how many of those a worker has begun
	workers   sync.WaitGroup
}

// steer fills in a step's Steering. The host must have seen every token of its sequences.
func (s *steerer) steer(st *step) {
	plan := &st.Steering
	for i := range st.parts {
		p := &st.parts[i]
		seq := p.sequence
		draws := !seq.ended && p.yieldsToken
		for row := range p.wanted {
			if draws && row == p.wanted-1 {
				plan.Edits = seq.penalties.AppendEdits(plan.Edits, seq.tokens, len(seq.request.Prompt))
			}
			plan.EditEnds = append(plan.EditEnds, int32(len(plan.Edits)/sample.EditValues))
			plan.MaskRows = append(plan.MaskRows, -1)
		}
		if draws && seq.request.NewGuide != nil {
			if seq.guidance == nil {
				seq.guidance = &guidance{guide: seq.request.NewGuide()}
			}
			s.guided = append(s.guided, p)
		}
	}

	plan.Masks = slices.Grow(plan.Masks, len(s.guided)*s.maskWords)
	space := plan.Masks[:len(s.guided)*s.maskWords]
	s.askGuides(space)
	for i, p := range s.guided { // only the masks that restrict are kept, and sent
		if p.mask != nil {
			kept := len(plan.Masks)
			if plan.Masks = space[:kept+s.maskWords]; kept < i*s.maskWords {
				copy(plan.Masks[kept:], p.mask)
			}
			p.mask = plan.Masks[kept:]
			plan.MaskRows[p.row+p.wanted-1] = int32(kept / s.maskWords)
		}
	}
	s.guided = slices.Delete(s.guided, 0, len(s.guided)) // so that the sequences can be garbage collected
}

// askGuides has each guided part's mask written to its share of space. A mask takes tens of microseconds, which for a
// full batch is as long as a GPU's step, so the cores share them.
func (s *steerer) askGuides(space []uint32) {
	const masksPerWorker = 4 // fewer are done before another goroutine has woken
	s.taken.Store(0)
	for range min(len(s.guided)/masksPerWorker, runtime.GOMAXPROCS(0)) - 1 {
		s.workers.Go(func() { s.work(space) })
	}
	s.work(space)
	s.workers.Wait()
}

func (s *steerer) work(space []uint32) {
	for i := int(s.taken.Add(1)) - 1; i < len(s.guided); i = int(s.taken.Add(1)) - 1 {
		p := s.guided[i]
		p.verdict = p.sequence.guidance.ask(p.sequence.answer(), space[i*s.maskWords:][:s.maskWords], s.slowMask)
	}
}
