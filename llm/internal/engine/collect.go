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
	for i := range st.parts {
		// A part that yields a token has one id. A row of NaN draws -1, which Min finds among a scored part's many.
		if p := &st.parts[i]; p.wanted > 0 {
			p.event.ID = slices.Min(ids[p.row : p.row+p.wanted])
		}
	}
	if err := s.host.finish(s.executor, st); err != nil {
		return err
	}
	now := time.Now()
	for _, p := range st.parts {
		switch {
		case p.sequence.ended: // the step was queued before that was known
		case p.event.ID < 0:
			s.finish(p.sequence, errNaN)
		case p.yieldsToken():
			p.event.At = now
			err = s.takeToken(p)
		default:
			err = s.takeLogits(p)
		}
		if err != nil {
			return err
		}
	}
	s.report()
	return nil
}

func (s *scheduler) markComputed(p part) {
	seq := p.sequence
	seq.computed = p.end
	s.store.Advance(&seq.table, seq.tokens[:p.end])
}

// takeLogits deals with a piece of a prompt, and passes on any logits that it has.
func (s *scheduler) takeLogits(p part) error {
	seq := p.sequence
	s.markComputed(p)
	for i := range p.wanted {
		logits, err := s.executor.Logits(nil, p.row+i)
		if err != nil {
			return err
		}
		seq.wantFrom++
		seq.send(Event{Logits: logits})
	}
	if seq.wantFrom == len(seq.tokens) {
		s.finish(seq, nil)
	}
	return nil
}

// takeToken extends a sequence by the token that was picked for it.
func (s *scheduler) takeToken(p part) error {
	seq, event := p.sequence, p.event
	wasRecalled := seq.computed == p.end
	if s.remembers(seq) && !wasRecalled {
		final, err := s.executor.Final(p.row)
		if err != nil {
			return err
		}
		s.store.Remember(&seq.table, seq.tokens, final)
	}
	s.markComputed(p)
	event.Stop = slices.Contains(seq.request.StopIDs, event.ID)
	seq.tokens = append(seq.tokens, event.ID)
	seq.wantFrom++
	s.stats.GeneratedTokens++
	seq.send(event)
	if event.Stop || len(seq.tokens) == seq.maxLength() {
		s.finish(seq, nil)
	}
	return nil
}
