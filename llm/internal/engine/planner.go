package engine

import "slices"

// plan fills st with a row for each sequence that is decoding, and then with pieces of prompts. It may run a short step of
// its own in spare.
func (s *scheduler) plan(st, spare *step) error {
	s.makeRoom()
	s.admitFor(s.limits.stepRows(s.countDecoding()))
	if err := s.recall(spare); err != nil {
		return err
	}
	s.makeRoom() // a recalled sequence has gained a token

	st.reset()
	prompts := s.prompts[:0]
	for _, seq := range s.running {
		switch {
		case seq.sitsOut():
			st.sittingOut++
		case seq.uncomputed() == 1:
			st.add(seq, 1)
		default:
			prompts = append(prompts, seq)
		}
	}
	if len(prompts) > 0 {
		s.addPrompts(st, prompts)
	}
	clear(prompts)
	s.prompts = prompts
	return nil
}

func (s *scheduler) countDecoding() (decoding int) {
	for _, seq := range s.running {
		if seq.generated() > 0 && seq.uncomputed() == 1 {
			decoding++
		}
	}
	return decoding
}

// addPrompts serves the prompts that are nearest their end first. A quarter of the room is kept for the one that was
// admitted earliest, so that it finishes however many short ones come.
func (s *scheduler) addPrompts(st *step, prompts []*Sequence) {
	stepRows, earliest := s.limits.stepRows(s.countDecoding()), prompts[0]
	keptRows := (stepRows - len(st.Tokens)) / 4
	keptLogits := (s.limits.LogitRows - len(st.Picks)) / 4
	slices.SortStableFunc(prompts, func(a, b *Sequence) int { return a.uncomputed() - b.uncomputed() })
	for _, seq := range prompts {
		if seq == earliest {
			keptRows, keptLogits = 0, 0
		}
		s.addPiece(st, seq, stepRows-keptRows, s.limits.LogitRows-keptLogits)
	}
}

// addPiece adds as much of a prompt as keeps the step within those rows and rows of logits, and the cache has pages for.
func (s *scheduler) addPiece(st *step, seq *Sequence, stepRows, logitRows int) {
	withoutLogits := max(seq.wantFrom-seq.computed, 0)
	freeLogits := logitRows - len(st.Picks)
	freeRows := stepRows - len(st.Tokens)
	rows := min(seq.uncomputed(), freeRows, withoutLogits+freeLogits)
	if rows > 0 {
		end := s.store.Stretch(&seq.table, seq.computed, seq.computed+rows)
		st.add(seq, end-seq.computed)
	}
}

// makeRoom takes the sequences of paused jobs out of the batch, and those that have just become long and must start
// again. It gives the others the pages for their next position.
func (s *scheduler) makeRoom() {
	for i := 0; i < len(s.running); {
		switch seq := s.running[i]; {
		case seq.job.paused.Load() || seq.table.Long != s.limits.isLong(seq, len(seq.tokens)):
			s.preempt(seq)
		case s.store.Grow(&seq.table, len(seq.tokens)):
			i++
		default:
			s.preempt(s.leastDeserving())
			i = 0
		}
	}
}

// recall draws the first token of each sequence whose whole prompt was computed before, from the state in which it ended.
func (s *scheduler) recall(st *step) error {
	st.reset()
	for _, seq := range s.running {
		if seq.reuse.Final != nil {
			st.addRecall(seq)
		}
	}
	if len(st.parts) == 0 {
		return nil
	}
	st.Copies = s.store.TakeCopies()
	if err := s.executor.Launch(&st.Plan); err != nil {
		return err
	}
	if err := s.draw(st); err != nil {
		return err
	}
	return s.collect(st)
}

// planAhead fills next with the step after current, whose ids are still on the device, if the host need not see them
// first. A sequence that turns out to have ended ignores its row.
func (s *scheduler) planAhead(current, next *step) bool {
	everyoneIsDecoding := current.isDecode() && len(current.parts)+current.sittingOut == len(s.running)
	if !s.limits.RunAhead || !everyoneIsDecoding || s.engine.news.Load() || s.engine.profiler.Load() != nil {
		return false
	}
	next.reset()
	next.sittingOut = current.sittingOut
	for _, p := range current.parts {
		if !s.canRunAhead(p.sequence, p.end) {
			return false
		}
		next.addAhead(p.sequence, p.end)
	}
	return true
}

// canRunAhead reports whether a position can be computed before the host has seen its token, and finds it pages if so.
func (s *scheduler) canRunAhead(seq *Sequence, position int) bool {
	hostReadsThisStep := seq.request.Score || seq.generated() == 0
	isLastToken := position+1 >= seq.maxLength()
	becomesLong := seq.table.Long != s.limits.isLong(seq, position+1)
	if seq.ended || seq.job.paused.Load() || hostReadsThisStep || isLastToken || becomesLong || s.isDistrusted(seq) {
		return false
	}
	return s.store.Stretch(&seq.table, position, position+1) > position
}
