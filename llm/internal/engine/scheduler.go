package engine

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/kv"
)

// scheduler decides what each step computes. Sequences are served in the order that they came: when
// pages run out the newest gives up its own and waits, so the oldest always finishes.
type scheduler struct {
	engine *Engine
	runner *runner
	limits Limits
	log    *slog.Logger
	pool   *kv.Pool

	running, waiting []*Sequence // each oldest first
	steps            [2]step
	host             hostSampler
	stats            Stats
}

func (s *scheduler) run() {
	defer close(s.engine.stopped)
	for {
		if err := s.takeNews(); err != nil {
			s.drop(&s.running, err, every)
			s.drop(&s.waiting, err, every)
			return
		}
		if len(s.running)+len(s.waiting) == 0 {
			s.rest()
			continue
		}
		switch err := s.advance(); {
		case err == nil:
		case errors.Is(err, weft.ErrOutOfMemory): // another program's doing, which may pass
			s.log.Error("a step found no memory", "error", err, "requests", len(s.running))
			s.drop(&s.running, err, every)
		default:
			s.log.Error("the device failed", "error", err, "requests", len(s.running)+len(s.waiting))
			s.engine.markUnhealthy(err)
		}
	}
}

// takeNews takes in new sequences and drops cancelled ones. It returns why the engine has stopped, if it has.
func (s *scheduler) takeNews() error {
	e := s.engine
	if !e.news.Swap(false) {
		return nil
	}
	e.mu.Lock()
	s.waiting = append(s.waiting, e.incoming...)
	e.incoming, e.stats.Queued = nil, len(s.waiting)
	err := e.err
	e.mu.Unlock()

	cancelled := func(q *Sequence) bool { return q.left.Load() }
	s.drop(&s.running, context.Canceled, cancelled)
	s.drop(&s.waiting, context.Canceled, cancelled)
	return err
}

func (s *scheduler) rest() {
	for i := range s.steps {
		s.steps[i].reset() // lets go of the last sequences
	}
	s.measureDevice()
	s.report()
	<-s.engine.wake
}

func every(*Sequence) bool { return true }

// drop ends the chosen sequences of a list. Their callers hear of it last, so that Stats agrees
// with what they see.
func (s *scheduler) drop(list *[]*Sequence, err error, chosen func(*Sequence) bool) {
	var dropped []*Sequence
	*list = slices.DeleteFunc(*list, func(q *Sequence) bool {
		if !chosen(q) {
			return false
		}
		s.pool.Release(&q.table)
		dropped = append(dropped, q)
		return true
	})
	s.report()
	for _, q := range dropped {
		q.end(err)
	}
}

func (s *scheduler) finish(q *Sequence, err error) {
	s.drop(&s.running, err, func(other *Sequence) bool { return other == q })
}

func (s *scheduler) report() {
	s.stats.Running, s.stats.Queued = len(s.running), len(s.waiting)
	s.stats.Pages, s.stats.PagesInUse, s.stats.PagesCached = s.limits.Pages, s.pool.InUse(), s.pool.Idle()
	s.engine.mu.Lock()
	s.engine.stats = s.stats
	s.engine.mu.Unlock()
}

func (s *scheduler) measureDevice() {
	if stats, err := s.runner.device.Stats(); err == nil { // a fault shows in the next step
		s.stats.DeviceBytes = stats.MemoryInUse
	}
}

// advance runs one step, and then as many more as can be queued without the host's help.
func (s *scheduler) advance() error {
	current, next := &s.steps[0], &s.steps[1]
	if err := s.plan(current, next); err != nil || len(current.parts) == 0 {
		return err
	}
	s.report()
	if err := s.runner.launch(current, s.engine.profiler.Load()); err != nil {
		return err
	}
	for {
		ahead := s.planAhead(current, next)
		if ahead {
			if err := s.runner.launch(next, nil); err != nil {
				return err
			}
		}
		if err := s.collect(current); err != nil {
			return err
		}
		if !ahead {
			// A CPU step takes every core, so the readers that were just woken get their turn now.
			runtime.Gosched()
			return nil
		}
		current, next = next, current
	}
}

// plan fills t with a row for each sequence that is decoding, and then with pieces of prompts.
func (s *scheduler) plan(t, spare *step) error {
	s.makeRoom()
	decoding, backlog := 0, 0
	for _, q := range s.running {
		if q.generated() > 0 && len(q.tokens)-q.computed == 1 {
			decoding++
		}
		backlog += len(q.tokens) - q.computed
	}
	// A sequence joins only once there are rows for it. By then the prompts before it have been
	// computed, and it can share them.
	rows := s.limits.stepRows(decoding)
	for backlog < rows && len(s.waiting) > 0 && len(s.running) < s.limits.Batch {
		q, state := s.admit()
		if q == nil {
			break
		}
		if state != nil {
			if err := s.recall(spare, q, state); err != nil {
				return err
			}
		}
		backlog += len(q.tokens) - q.computed
	}
	s.makeRoom() // for the first token of a recalled sequence

	t.reset()
	for _, q := range s.running {
		if len(q.tokens)-q.computed == 1 {
			t.add(q, 1)
		}
	}
	for _, q := range s.running {
		left := len(q.tokens) - q.computed
		unwanted := max(q.wantFrom-q.computed, 0)
		if n := min(left, rows-len(t.tokens), unwanted+s.limits.LogitRows-len(t.picks)); left > 1 && n > 0 {
			t.add(q, n)
		}
	}
	return nil
}

// makeRoom gives each running sequence a page for its newest token, at the cost of the newest sequences.
func (s *scheduler) makeRoom() {
	for i := 0; i < len(s.running); {
		if q := s.running[i]; s.pool.Grow(&q.table, len(q.tokens)) {
			i++
			continue
		}
		last := len(s.running) - 1
		newest := s.running[last]
		s.pool.Release(&newest.table)
		s.running, s.waiting = slices.Delete(s.running, last, last+1), slices.Insert(s.waiting, 0, newest)
		s.stats.Preemptions++
		s.log.Debug("the cache is full, so a request will be recomputed", "tokens", len(newest.tokens))
	}
}

// admit moves the oldest waiting sequence into the batch, if there are pages for it. state is set
// if its whole prompt was computed before.
func (s *scheduler) admit() (q *Sequence, state []float32) {
	q = s.waiting[0]
	reusable := q.wantFrom
	if q.remembers() {
		reusable = len(q.tokens)
	}
	// A page is left for each pair of running sequences, so that the newcomer is not thrown out at once.
	computed, state, ok := s.pool.Claim(&q.table, q.tokens, reusable, len(s.running)/2)
	if !ok {
		return nil, nil
	}
	s.waiting[0] = nil
	q.computed, s.running, s.waiting = computed, append(s.running, q), s.waiting[1:]
	if q.Admitted.IsZero() {
		q.Admitted, q.Cached = time.Now(), computed
		s.stats.PromptTokens += int64(len(q.tokens))
		s.stats.CachedTokens += int64(computed)
	}
	return q, state
}

// recall picks the first token of a sequence from the state in which its prompt ended last time.
func (s *scheduler) recall(t *step, q *Sequence, state []float32) error {
	t.reset()
	t.parts = append(t.parts, part{sequence: q, end: q.computed, wanted: 1})
	t.picks, t.draws = append(t.picks, 0), append(t.draws, q.draw(q.wantFrom))
	if err := s.runner.launchHead(t, state); err != nil {
		return err
	}
	return s.collect(t)
}

// planAhead fills next with the step after current, whose ids are still on the device, if that
// needs nothing from the host. A sequence that turns out to have ended ignores its row.
func (s *scheduler) planAhead(current, next *step) bool {
	if !s.limits.RunAhead || !current.isDecode() || len(current.parts) != len(s.running) ||
		s.engine.news.Load() || s.engine.profiler.Load() != nil {
		return false
	}
	next.reset()
	for _, p := range current.parts {
		q := p.sequence
		if q.ended || q.needsLogits() || q.remembers() || p.end+1 >= q.maxLength() || !s.pool.Grow(&q.table, p.end+1) {
			return false
		}
		next.addAhead(q, p.end)
	}
	return true
}
