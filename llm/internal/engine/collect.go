package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/weft/weft/llm/internal/sample"
)

var errNaN = errors.New("the model's logits are NaN: its weights are damaged, or a value overflowed")

// collect hands out the results of a step that has landed.
func (s *scheduler) collect(st *step, drawn Drawn) error {
	s.stats.Steps++
	st.fillFinals(drawn.Finals)
	now := time.Now()
	for i := range st.parts {
		p := &st.parts[i]
		p.sequence.awaitsToken = false
		if p.sequence.ended { // the step was queued before that was known
			continue
		}
		if err := p.check(drawn.IDs[p.row:][:p.wanted]); err != nil {
			s.finish(p.sequence, err)
			continue
		}
		if err := s.take(&st.Plan, p, drawn, now); err != nil {
			return err
		}
	}
	s.report()
	return nil
}

// fillFinals gives the store the final states that it was promised. Others may wait for one, even if its sequence has ended.
func (st *step) fillFinals(values []float32) {
	if len(st.Keep) == 0 {
		return
	}
	width := len(values) / len(st.Keep)
	for i := range st.parts {
		if p := &st.parts[i]; p.keepsFinal {
			if p.final != nil && p.final.Values == nil {
				p.final.Values = slices.Clone(values[:width])
			}
			values = values[width:]
		}
	}
}

// check returns why a part's sequence cannot go on from the ids that it drew, if it cannot.
func (p *part) check(ids []int32) error {
	switch {
	case p.err != nil:
		return p.err
	case slices.Contains(ids, -1): // which a row of NaN draws
		return errNaN
	case p.mask != nil:
		if id := ids[len(ids)-1]; p.mask[id/32]>>(id%32)&1 == 0 { // every logit was -Inf
			return errNothingAllowed
		}
	}
	return nil
}

// event returns what came of one of a part's wanted rows.
func (s *scheduler) event(plan *Plan, p *part, drawn Drawn, wanted int) (event Event, err error) {
	r, row, next := p.sequence.request, p.row+wanted, p.end-p.wanted+wanted+1
	event.ID = drawn.IDs[row]
	if r.Score {
		event.Logits, err = s.executor.Logits(row)
		return event, err
	}
	if event.InPrompt = next < len(r.Prompt); event.InPrompt {
		event.ID = r.Prompt[next]
	}
	if !r.Logprobs && !event.InPrompt {
		return event, nil
	}
	logprobs, top := drawn.Logprobs[row*(1+plan.Top):], drawn.Top[row*plan.Top:][:r.Top]
	event.Logprob = float64(logprobs[0])
	if len(top) > 0 && top[0] >= 0 { // a row with an infinite logit lists none
		event.Top = make([]sample.Scored, len(top))
		for i, id := range top {
			event.Top[i] = sample.Scored{ID: id, Logprob: float64(logprobs[1+i])}
		}
	}
	return event, nil
}

// take deals with a sequence's part of a step.
func (s *scheduler) take(plan *Plan, p *part, drawn Drawn, now time.Time) error {
	seq := p.sequence
	for i := range p.wanted {
		event, err := s.event(plan, p, drawn, i)
		if err != nil {
			return err
		}
		event.At = now
		seq.wantFrom++
		if p.yieldsToken && i == p.wanted-1 {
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
	} else if s.isDistrusted(seq) && seq.queued < len(seq.tokens) {
		s.prepareMask(seq)
	}
}
