package engine

import (
	"errors"
	"slices"
	"time"
)

var errNaN = errors.New("the model's logits are NaN: its weights are damaged, or a value overflowed")

// collect waits for a step and hands out its results.
func (s *scheduler) collect(t *step) error {
	ids, err := s.runner.wait(t)
	if err != nil {
		return err
	}
	s.stats.Steps++
	for i := range t.parts {
		if p := &t.parts[i]; p.wanted > 0 {
			p.event.ID = slices.Min(ids[p.row : p.row+p.wanted]) // -1 if any row is NaN
		}
	}
	if err := s.host.finish(s.runner, t); err != nil {
		return err
	}
	now := time.Now()
	for _, p := range t.parts {
		switch q := p.sequence; {
		case q.ended: // the step was queued before that was known
		case p.event.ID < 0:
			s.finish(q, errNaN)
		case p.yieldsToken():
			p.event.At = now
			err = s.takeToken(t, p)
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
	q := p.sequence
	q.computed = p.end
	s.pool.Publish(&q.table, q.tokens[:p.end])
}

// takeLogits deals with a piece of a prompt, and passes on any logits that it has.
func (s *scheduler) takeLogits(p part) error {
	q := p.sequence
	s.markComputed(p)
	for i := range p.wanted {
		logits, err := s.runner.readLogits(nil, p.row+i)
		if err != nil {
			return err
		}
		q.wantFrom++
		q.send(Event{Logits: logits})
	}
	if q.wantFrom == len(q.tokens) {
		s.finish(q, nil)
	}
	return nil
}

// takeToken extends a sequence by the token that was picked for it.
func (s *scheduler) takeToken(t *step, p part) error {
	q, event := p.sequence, p.event
	if q.remembers() && q.computed < p.end {
		state, err := s.runner.readState(t, p.row)
		if err != nil {
			return err
		}
		s.pool.Remember(&q.table, q.tokens, state)
	}
	s.markComputed(p)
	event.Stop = slices.Contains(q.request.StopIDs, event.ID)
	q.tokens = append(q.tokens, event.ID)
	q.wantFrom++
	s.stats.GeneratedTokens++
	q.send(event)
	if event.Stop || len(q.tokens) == q.maxLength() {
		s.finish(q, nil)
	}
	return nil
}
