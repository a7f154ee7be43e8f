package engine

import (
	"slices"

	"github.com/weft/weft"
)

// plan fills st with a row for each sequence that is decoding, then with pieces of prompts, and last with the prompts
// that are recalled. It reports false if the step in flight has to land first.
func (s *scheduler) plan(st *step) bool {
	st.reset()
	s.mustLand = false
	s.makeRoom()
	s.admitFor(s.limits.stepRows(s.countDecoding()))
	if s.mustLand {
		return false
	}
	s.advise()

	// The rows whose tokens are still on the device come first.
	for _, seq := range s.running {
		if seq.awaitsToken && !seq.awaitsLastToken() && !s.isDistrusted(seq) {
			st.addAhead(seq)
		}
	}
	prompts, recalled := s.prompts[:0], s.recalled[:0]
	for _, seq := range s.running {
		switch final := seq.reuse.Final; {
		case seq.awaitsToken:
		case seq.sitsOut():
			st.sittingOut++
		case final != nil && final.Values == nil: // the step in flight computes it
		case final != nil:
			recalled = append(recalled, seq)
		case seq.backlog() == 1:
			st.add(seq, 1)
		default:
			prompts = append(prompts, seq)
		}
	}
	if len(prompts) > 0 {
		s.addPrompts(st, prompts, s.limits.logitRows()-len(recalled))
	}
	for _, seq := range recalled {
		st.addRecall(seq)
	}
	clear(prompts)
	clear(recalled)
	s.prompts, s.recalled = prompts, recalled
	return true
}

func (s *scheduler) countDecoding() (decoding int) {
	for _, seq := range s.running {
		if seq.length() > len(seq.request.Prompt) && seq.backlog() == 1 {
			decoding++
		}
	}
	return decoding
}

// addPrompts serves the prompts that are nearest their end first. A quarter of the room is kept for the one that was
// admitted earliest, so that it finishes however many short ones come.
func (s *scheduler) addPrompts(st *step, prompts []*Sequence, logitRows int) {
	backlog := 0
	for _, seq := range prompts {
		backlog += seq.backlog()
	}
	stepRows := s.limits.spreadRows(st.rows(), backlog, s.limits.stepRows(s.countDecoding()))
	earliest := prompts[0]
	keptRows := min(s.limits.wholePieces((stepRows-st.rows())/4), earliest.backlog())
	keptLogits := s.limits.wholePieces((logitRows - len(st.Picks)) / 4)
	slices.SortStableFunc(prompts, func(a, b *Sequence) int { return a.backlog() - b.backlog() })
	for _, seq := range prompts {
		if seq == earliest {
			keptRows, keptLogits = 0, 0
		}
		s.addPiece(st, seq, stepRows-keptRows, logitRows-keptLogits)
	}
}

// addPiece adds as much of a prompt as keeps the step within those rows and rows of logits, and the cache has pages for.
func (s *scheduler) addPiece(st *step, seq *Sequence, stepRows, logitRows int) {
	withoutLogits := max(seq.wantFrom-seq.computed, 0)
	freeLogits := logitRows - len(st.Picks)
	freeRows := stepRows - st.rows()
	end := seq.computed + min(seq.backlog(), freeRows, withoutLogits+freeLogits)
	if s.limits.BatchInvariant {
		end = invariantEnd(end, len(seq.request.Prompt))
	}
	if end > seq.computed {
		st.add(seq, s.store.Stretch(&seq.table, seq.computed, end)-seq.computed)
	}
}

// A batch-invariant device has two arithmetics: one for spans of one row, and one for longer spans that start at a page
// boundary. Which of them a position gets must follow from its request alone:
//
//	prompt   │ page │ page │ rest │   in longer spans, which end only at these bars; a rest of one row is a span of its own
//	answer   │ │ │ │ │                a row at a time, also when it is computed again: see Sequence.backlog
//
// The store then shares only what was computed in the way that the taker would have: see state.Table.AnswerFrom.

// invariantEnd returns the furthest position, up to end, at which a longer span of a prompt may end.
func invariantEnd(end, promptLength int) int {
	if end == promptLength && end%weft.PageSize != 1 {
		return end
	}
	return end / weft.PageSize * weft.PageSize
}

// makeRoom takes the sequences of paused jobs out of the batch, and those that have just become long and must start
// again. It gives the others the pages for their next position.
func (s *scheduler) makeRoom() {
	for i := 0; i < len(s.running) && !s.mustLand; {
		switch seq := s.running[i]; {
		case seq.awaitsLastToken():
			i++
		case seq.job.paused.Load() || seq.table.Long != s.limits.isLong(seq, seq.length()):
			s.preempt(seq)
		case s.store.Grow(&seq.table, seq.length()):
			i++
		default:
			s.forPages.now = true
			s.preempt(s.leastDeserving())
			i = 0
		}
	}
}
