package engine

import (
	"slices"
	"time"

	"github.com/weft/weft"
)

// Sequences are served in the order that they came. When pages run out, the newest gives up its own and waits to be
// computed again, so the oldest always finishes.

// plan fills st with a row for each sequence that is decoding, and then with pieces of prompts. It may run short steps of
// its own in spare.
func (s *scheduler) plan(st, spare *step) error {
	s.makeRoom()
	rows := s.limits.stepRows(s.countDecoding())
	if err := s.admitFor(rows, spare); err != nil {
		return err
	}
	s.makeRoom() // a recalled sequence has gained a token

	st.reset()
	for _, seq := range s.running {
		if seq.uncomputed() == 1 {
			st.add(seq, 1)
		}
	}
	for _, seq := range s.running {
		if seq.uncomputed() > 1 {
			s.addPiece(st, seq, rows)
		}
	}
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

// addPiece adds as much of a prompt as the step has rows and logits for, and the cache has pages for.
func (s *scheduler) addPiece(st *step, seq *Sequence, stepRows int) {
	withoutLogits := max(seq.wantFrom-seq.computed, 0)
	freeLogits := s.limits.LogitRows - len(st.Picks)
	freeRows := stepRows - len(st.Tokens)
	rows := min(seq.uncomputed(), freeRows, withoutLogits+freeLogits)
	if rows > 0 {
		end := s.store.Stretch(&seq.table, seq.computed, seq.computed+rows)
		st.add(seq, end-seq.computed)
	}
}

// makeRoom gives each running sequence the pages for its next position, at the cost of the newest sequences.
func (s *scheduler) makeRoom() {
	for i := 0; i < len(s.running); {
		if seq := s.running[i]; s.store.Grow(&seq.table, len(seq.tokens)) {
			i++
		} else {
			s.preemptNewest()
		}
	}
}

func (s *scheduler) preemptNewest() {
	last := len(s.running) - 1
	newest := s.running[last]
	s.store.Release(&newest.table)
	s.running = slices.Delete(s.running, last, last+1)
	s.waiting = slices.Insert(s.waiting, 0, newest)
	s.stats.Preemptions++
	s.log.Debug("the cache is full, so a request will be recomputed", "tokens", len(newest.tokens))
}

// admitFor lets waiting sequences join until there is work for a step of that many rows. None joins sooner, because by
// its turn the prompts before it have been computed, and it can share them.
func (s *scheduler) admitFor(rows int, spare *step) error {
	backlog := 0
	for _, seq := range s.running {
		backlog += seq.uncomputed()
	}
	for backlog < rows && len(s.waiting) > 0 && len(s.running) < s.limits.Batch {
		seq := s.waiting[0]
		final, ok := s.admit(seq)
		if !ok {
			break
		}
		if final != nil {
			if err := s.recall(spare, seq, final); err != nil {
				return err
			}
		}
		backlog += seq.uncomputed()
	}
	return nil
}

// admit moves the oldest waiting sequence into the batch, if there are pages for it. final is set if its whole prompt was
// computed before.
func (s *scheduler) admit(seq *Sequence) (final []float32, ok bool) {
	reusable := seq.wantFrom
	if s.remembers(seq) {
		reusable = len(seq.tokens)
	}
	// Half of the running sequences can still start a new block, so that the newcomer is not preempted at once.
	spareBlocks := len(s.running) / 2
	reuse, ok := s.store.Claim(&seq.table, seq.tokens, reusable, spareBlocks)
	if !ok {
		return nil, false
	}
	s.waiting[0] = nil
	s.waiting = s.waiting[1:]
	s.running = append(s.running, seq)
	seq.computed = reuse.Computed
	if seq.Admitted.IsZero() {
		seq.Admitted = time.Now()
		seq.Cached = reuse.Computed
		s.stats.PromptTokens += int64(len(seq.tokens))
		s.stats.CachedTokens += int64(reuse.Computed)
	}
	return reuse.Final, true
}

// remembers reports whether the store is to be told how a sequence's prompt ended, so that a repeat of it gives the same
// bits. A prompt of one page or less is always computed whole, which gives the same bits anyway.
func (s *scheduler) remembers(seq *Sequence) bool {
	return seq.generated() == 0 && len(seq.tokens) > weft.PageSize && !seq.request.Score && s.store.Shares(&seq.table)
}

// recall draws the first token of a sequence from the state in which its prompt ended last time.
func (s *scheduler) recall(st *step, seq *Sequence, final []float32) error {
	st.setRecall(seq, final)
	if err := s.executor.Launch(&st.Plan); err != nil {
		return err
	}
	return s.collect(st)
}

// planAhead fills next with the step after current, whose ids are still on the device, if that needs nothing from the
// host. A sequence that turns out to have ended ignores its row.
func (s *scheduler) planAhead(current, next *step) bool {
	everyoneIsDecoding := current.isDecode() && len(current.parts) == len(s.running)
	if !s.limits.RunAhead || !everyoneIsDecoding || s.engine.news.Load() || s.engine.profiler.Load() != nil {
		return false
	}
	next.reset()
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
	hostReadsThisStep := seq.needsLogits() || s.remembers(seq)
	isLastToken := position+1 >= seq.maxLength()
	if seq.ended || hostReadsThisStep || isLastToken {
		return false
	}
	return s.store.Stretch(&seq.table, position, position+1) > position
}
