package engine

import (
	"errors"
	"log/slog"
	"runtime"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// scheduler is the goroutine that decides who runs (admission.go), plans steps (planner.go), has the executor run them,
// steers their draws (steer.go) and hands out their results (collect.go).
type scheduler struct {
	engine   *Engine
	executor Executor
	store    *state.Store
	limits   Limits
	log      *slog.Logger

	running []*Sequence // in the order of admission
	waiting []*Sequence // in the order of submission
	prompts []*Sequence // working space
	clock   int
	steps   [2]step // one for each turn
	steerer steerer
	stats   Stats
}

func (s *scheduler) run() {
	defer close(s.engine.stopped)
	for {
		if err := s.takeNews(); err != nil {
			s.drop(err, func(*Sequence) bool { return true })
			return
		}
		if len(s.running) == 0 && nextInTurn(s.waiting) == nil {
			s.rest()
			continue
		}
		if err := s.advance(); err != nil {
			s.fail(err)
		}
	}
}

// fail deals with a step that went wrong.
func (s *scheduler) fail(err error) {
	// Another program may have taken the device's memory for a while. That costs the running requests, not the model.
	if errors.Is(err, weft.ErrOutOfMemory) {
		s.log.Error("a step found no memory", "error", err, "requests", len(s.running))
		s.drop(err, func(seq *Sequence) bool { return seq.job.places > 0 })
		s.store.DropSnapshots()
		return
	}
	s.log.Error("the device failed", "error", err, "requests", len(s.running)+len(s.waiting))
	s.engine.markUnhealthy(err)
}

// takeNews takes in new sequences and drops cancelled ones. It returns why the engine has stopped, if it has.
func (s *scheduler) takeNews() error {
	e := s.engine
	if !e.news.Swap(false) {
		return nil
	}
	e.mu.Lock()
	arrivals := e.incoming
	s.waiting = append(s.waiting, arrivals...)
	e.incoming = nil
	e.stats.Queued = len(s.waiting)
	err := e.err
	e.mu.Unlock()

	for _, seq := range arrivals {
		if seq.index == 0 {
			seq.job.arrived = s.tick()
			seq.job.waitingSince = seq.job.arrived
		}
		if seq.choice == 0 {
			seq.table.Long = s.limits.isLong(seq, len(seq.tokens))
			seq.request.unknown = len(seq.tokens) - s.store.Known(&seq.table, seq.tokens[:seq.wantFrom])
		}
	}
	s.drop(nil, func(seq *Sequence) bool { return seq.left.Load() })
	return err
}

// rest waits for news.
func (s *scheduler) rest() {
	for i := range s.steps {
		s.steps[i].reset() // so that the last sequences can be garbage collected
	}
	s.measureDevice()
	s.report()
	<-s.engine.wake
}

// drop ends the chosen sequences, running or waiting.
func (s *scheduler) drop(err error, chosen func(*Sequence) bool) {
	var dropped []*Sequence
	s.waiting = slices.DeleteFunc(s.waiting, func(seq *Sequence) bool {
		if !chosen(seq) {
			return false
		}
		dropped = append(dropped, seq)
		return true
	})
	wereWaiting := len(dropped)
	for _, seq := range s.running {
		if chosen(seq) {
			dropped = append(dropped, seq)
		}
	}
	for _, seq := range dropped[wereWaiting:] {
		s.vacate(seq, err)
	}
	s.report() // before their callers hear of it, so that Stats agrees with what they see
	for _, seq := range dropped {
		seq.end(err)
	}
}

// finish ends a running sequence.
func (s *scheduler) finish(seq *Sequence, err error) {
	s.vacate(seq, err)
	s.report()
	seq.end(err)
}

// report brings the engine's Stats up to date.
func (s *scheduler) report() {
	usage := s.store.Usage()
	s.stats.Pages = usage.Total
	s.stats.PagesInUse = usage.InUse
	s.stats.PagesCached = usage.Idle
	s.stats.Running = len(s.running)
	s.stats.Queued = len(s.waiting)

	s.engine.mu.Lock()
	s.engine.stats = s.stats
	s.engine.mu.Unlock()
}

func (s *scheduler) measureDevice() {
	if bytes, err := s.executor.MemoryInUse(); err == nil { // if the device has failed, the next step reports it
		s.stats.DeviceBytes = bytes
	}
}

// advance runs one step, and then as many more as can be queued before the ids of the one before are known.
func (s *scheduler) advance() error {
	current, next := &s.steps[0], &s.steps[1]
	if err := s.plan(current, next); err != nil {
		return err
	}
	if len(current.parts) == 0 {
		if current.sittingOut > 0 {
			s.rest()
		}
		return nil
	}
	s.report()
	if err := s.launch(current); err != nil {
		return err
	}
	for {
		if err := s.draw(current); err != nil {
			return err
		}
		if !s.planAhead(current, next) {
			break
		}
		if err := s.executor.Launch(&next.Plan); err != nil {
			return err
		}
		for _, p := range next.parts {
			p.sequence.queued = p.end
		}
		if err := s.collect(current); err != nil {
			return err
		}
		current, next = next, current
	}
	if err := s.collect(current); err != nil {
		return err
	}
	runtime.Gosched() // a CPU step takes every core, so the readers that were just woken get their turn now
	return nil
}

// launch starts a step, and times it if there is a profiler.
func (s *scheduler) launch(st *step) error {
	st.Copies = s.store.TakeCopies()
	profiler := s.engine.profiler.Load()
	if profiler == nil {
		return s.executor.Launch(&st.Plan)
	}
	timings, err := s.executor.Profile(&st.Plan)
	if err == nil {
		(*profiler)(Profile{Sequences: len(st.Spans), Rows: st.rows(), Timings: timings})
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
