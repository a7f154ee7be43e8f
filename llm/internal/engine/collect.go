package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/weft/weft/llm/internal/sample"
)

var errNaN = errors.New("the model's logits are NaN: its weights are damaged, or a value overflowed")

// collect waits for a step and hands out its results.
func (s *scheduler) collect(t *step) error {
	ids, err := s.runner.wait(t)
	if err != nil {
		return err
	}
	s.stats.Steps++
	now, row := time.Now(), 0
	for _, p := range t.parts {
		switch q := p.sequence; {
		case q.ended: // the step was queued before that was known
		case p.wanted > 0 && slices.Min(ids[row:row+p.wanted]) < 0:
			s.finish(q, errNaN)
		case p.wanted > 0 && !q.request.Score:
			err = s.takeToken(t, p, row, Event{ID: ids[row], At: now})
		default:
			err = s.takeLogits(p, row)
		}
		if err != nil {
			return err
		}
		row += p.wanted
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
func (s *scheduler) takeLogits(p part, row int) error {
	q := p.sequence
	s.markComputed(p)
	for i := range p.wanted {
		logits, err := s.runner.readLogits(row + i)
		if err != nil {
			return err
		}
		q.wantFrom++
		q.send(Event{Logits: slices.Clone(logits)})
	}
	if q.wantFrom == len(q.tokens) {
		s.finish(q, nil)
	}
	return nil
}

// takeToken extends a sequence by the event's id, or by the host's pick if that overrules the device's.
func (s *scheduler) takeToken(t *step, p part, row int, event Event) error {
	q := p.sequence
	if q.remembers() && q.computed < p.end {
		state, err := s.runner.readState(t, row)
		if err != nil {
			return err
		}
		s.pool.Remember(&q.table, q.tokens, state)
	}
	s.markComputed(p)
	if q.needsLogits() {
		logits, err := s.runner.readLogits(row)
		if err != nil {
			return err
		}
		if s.finishOnHost(q, logits, &event); event.ID < 0 {
			s.finish(q, errNaN)
			return nil
		}
	}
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

func (s *scheduler) finishOnHost(q *Sequence, logits []float32, event *Event) {
	r := &q.request
	if r.Penalties.Active() {
		s.adjusted = append(s.adjusted[:0], logits...)
		r.Penalties.Apply(s.adjusted, q.tokens, len(r.Prompt))
		event.ID = s.picker.Pick(s.adjusted, q.draw(q.wantFrom))
	}
	if r.Logprobs && event.ID >= 0 {
		logSumExp := sample.LogSumExp(logits)
		event.Logprob, event.Top = float64(logits[event.ID])-logSumExp, sample.Top(logits, r.Top, logSumExp)
	}
}
