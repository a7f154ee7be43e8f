package engine

import (
	"errors"
	"slices"
	"time"
)

var errNaN = errors.New("the model's logits are NaN: its weights are damaged, or a value overflowed")

// collect waits for a step and hands out its results.
func (s *scheduler) collect(st *step) error {
	ids, err := s.executor.Wait(&st.Plan)
	if err != nil {
		return err
	}
	s.stats.Steps++
	st.events = st.events[:0]
	for _, id := range ids[:len(st.Picks)] {
		st.events = append(st.events, Event{ID: id})
	}
	if err := s.host.finish(s.executor, st); err != nil {
		return err
	}
	now := time.Now()
	for _, p := range st.parts {
		events := st.events[p.row : p.row+p.wanted]
		switch {
		case p.sequence.ended: // the step was queued before that was known
		case slices.ContainsFunc(events, func(e Event) bool { return e.ID < 0 }): // which a row of NaN draws
			s.finish(p.sequence, errNaN)
		default:
			if err := s.take(p, events, now); err != nil {
				return err
			}
		}
	}
	s.report()
	return nil
}

// take deals with a sequence's part of a step, whose wanted rows gave those events.
func (s *scheduler) take(p part, events []Event, now time.Time) error {
	seq, yieldsToken := p.sequence, p.yieldsToken()
	wasRecalled := seq.computed == p.end
	if yieldsToken && s.remembers(seq) && !wasRecalled {
		final, err := s.executor.Final(p.row + p.wanted - 1)
		if err != nil {
			return err
		}
		s.store.Remember(&seq.table, seq.tokens, final, seq.choice+1 < seq.request.Choices)
	}
	seq.computed = p.end
	s.store.Advance(&seq.table, seq.tokens[:p.end])
	for i, event := range events {
		event.At = now
		seq.wantFrom++
		if yieldsToken && i == len(events)-1 {
			s.takeToken(seq, event)
		} else {
			seq.send(event)
		}
	}
	if seq.request.Score && seq.wantFrom == len(seq.tokens) {
		s.finish(seq, nil)
	}
	return nil
}

// takeToken extends a sequence by the token that was picked for it.
func (s *scheduler) takeToken(seq *Sequence, event Event) {
	if r := seq.request; r.computedBy == seq {
		r.computedBy, r.unknown = nil, 1
	}
	if seq.request.MaxTokens > 0 {
		event.Stop = slices.Contains(seq.request.StopIDs, event.ID)
		seq.tokens = append(seq.tokens, event.ID)
		s.stats.GeneratedTokens++
		seq.send(event)
	}
	if event.Stop || len(seq.tokens) == seq.maxLength() {
		s.finish(seq, nil)
	}
}
