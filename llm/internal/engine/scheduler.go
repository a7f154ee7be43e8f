package engine

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// scheduler is the goroutine that decides who runs (admission.go), plans steps (planner.go), has the executor run them
// (flight.go), steers their draws (steer.go) and hands out their results (collect.go).
type scheduler struct {
	engine   *Engine
	executor Executor
	store    *state.Store
	limits   Limits
	log      *slog.Logger

	running []*Sequence // in the order of admission
	waiting []*Sequence // in the order of submission
	clock   int

	steps    [2]step // one for each turn
	flying   *step   // the one in flight, if any
	mustLand bool    // before the next can be planned

	steerer  steerer
	forecast forecast
	stats    Stats

	forPages, forPlaces holdup
	prompts, recalled   []*Sequence // working space
}

func (s *scheduler) run() {
	defer close(s.engine.stopped)
	for {
		if err := s.takeNews(); err != nil {
			_ = s.land() // err is the cause
			s.drop(err, func(*Sequence) bool { return true })
			return
		}
		if s.flying == nil && len(s.running) == 0 && nextInTurn(s.waiting) == nil {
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
		s.retire(seq, err)
	}
	s.report() // before their callers hear of it, so that Stats agrees with what they see
	for _, seq := range dropped {
		seq.end(err)
	}
}

// finish ends a running sequence.
func (s *scheduler) finish(seq *Sequence, err error) {
	s.retire(seq, err)
	s.report()
	seq.end(err)
}

// retire takes a sequence out of the batch for good.
func (s *scheduler) retire(seq *Sequence, err error) {
	s.forecast.learn(seq.generated())
	if s.limits.BatchInvariant && seq.queued > len(seq.request.Prompt) {
		s.store.Release(&seq.table) // with no snapshot: no later prompt can go on from an answer
	}
	s.vacate(seq, err)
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
