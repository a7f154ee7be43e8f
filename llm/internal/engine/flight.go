package engine

import (
	"cmp"
	"runtime"
)

// A step is in flight from its launch until the host has its results, when it lands. With Limits.RunAhead, the next step
// is planned and queued meanwhile, whatever it holds:
//
//	device   │ step n                                           │ step n+1
//	host     │ plans n+1, launches it, waits for n to land      │ hands out n, commits n+1, plans n+2 …
//
// The device keeps to the order of its queue, so a step can be planned as if the one in flight were done. All that the host
// lacks is the tokens which that one draws, and the next step takes those from the device. A sequence that turns out to have
// ended ignores its row. One that is known to end gets none.
//
// A step lands before the next is planned only if it has logits for the host to read, or if a sequence must give up its place.

// advance launches a step, and lands the one before it.
func (s *scheduler) advance() error {
	next := &s.steps[0]
	if next == s.flying {
		next = &s.steps[1]
	}
	if !s.plan(next) || len(next.parts) == 0 {
		if s.flying == nil && next.sittingOut > 0 {
			s.rest()
		}
		return s.land()
	}
	s.report()
	launchErr := s.launch(next)
	if launchErr == nil {
		next.markQueued()
	}
	if err := cmp.Or(s.land(), launchErr); err != nil {
		return err
	}
	if err := s.draw(next); err != nil {
		return err
	}
	s.commit(next)
	s.flying = next
	if s.limits.RunAhead && !next.hostReadsLogits && s.engine.profiler.Get() == nil {
		return nil
	}
	defer runtime.Gosched() // a CPU step takes every core, so the readers that were just woken get their turn now
	return s.land()
}

// launch starts a step, and times it if there is a profiler.
func (s *scheduler) launch(st *step) error {
	st.Copies = s.store.TakeCopies()
	profiler := s.engine.profiler.Get()
	if profiler == nil {
		return s.executor.Launch(&st.Plan)
	}
	timings, err := s.executor.Profile(&st.Plan)
	if err == nil {
		profiler(Profile{Sequences: len(st.Spans), Rows: st.rows(), Timings: timings})
	}
	return err
}

// draw queues the second half of a step that is steered.
func (s *scheduler) draw(st *step) error {
	if !st.Steered {
		return nil
	}
	s.steerer.steer(st)
	return s.executor.Draw(&st.Plan)
}

// commit counts a step's rows as computed, so that the next can be planned. The step before must have landed, since the
// store names what it keeps by its tokens.
func (s *scheduler) commit(st *step) {
	for i := range st.parts {
		p := &st.parts[i]
		seq := p.sequence
		if seq.ended { // the step was queued before that was known
			continue
		}
		if p.keepsFinal {
			p.final = s.store.Remember(&seq.table, seq.tokens, seq.choice+1 < seq.request.Choices)
		}
		seq.computed = p.end
		s.store.Advance(&seq.table, seq.tokens[:p.end])
		seq.awaitsToken, seq.drawnRow = p.yieldsToken, p.row+p.wanted-1
	}
}

// land waits for the step in flight, if there is one, and hands out its results.
func (s *scheduler) land() error {
	st := s.flying
	if st == nil {
		return nil
	}
	s.flying = nil
	drawn, err := s.executor.Wait(&st.Plan)
	if err != nil {
		s.engine.markUnhealthy(err) // whatever the cause: the store has offered what the step was to compute
		return err
	}
	return s.collect(st, drawn)
}
