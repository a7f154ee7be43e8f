package cluster

import (
	"time"

	"github.com/weft/weft/llm/internal/batcher"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
)

// lullTime is how long a worker leaves a step unchecked for the sake of launching the next one at once.
const lullTime = 200 * time.Millisecond

// FollowEngine runs the leader's plans on a worker's executor, until the group ends or a step fails.
func (w *Worker) FollowEngine(e engine.Executor) error {
	launch := func(s *step) error {
		switch {
		case s.Plan == nil:
			return errOutOfTurn
		case s.Profiled: // it records the step, which every rank must do if one does
			_, err := e.Profile(s.Plan)
			return err
		}
		return e.Launch(s.Plan)
	}
	return w.follow(launch, func(s *step) error {
		_, err := e.Wait(s.Plan)
		return err
	})
}

// FollowBatcher is FollowEngine for a model that embeds or reranks.
func (w *Worker) FollowBatcher(e batcher.Executor) error {
	launch := func(s *step) error {
		for _, length := range s.Lengths {
			e.Add(nn.Text{IDs: make([]int32, length)}) // a worker reads no tokens
		}
		_, err := e.Launch(s.Turn, s.Profiled)
		return err
	}
	return w.follow(launch, func(s *step) error {
		_, err := e.Wait(s.Turn)
		return err
	})
}

// follow keeps the leader's pace: it launches a step, and then waits for the one before. A worker has no use for the
// results, but only a wait reports a fault of its GPU.
func (w *Worker) follow(launch, wait func(*step) error) error {
	var flying *step
	land := func() error {
		if flying == nil {
			return nil
		}
		landing := flying
		flying = nil
		return wait(landing)
	}
	for {
		var patience <-chan time.Time
		if flying != nil {
			patience = time.After(lullTime)
		}
		o, err := w.next(patience)
		// The leader takes the same turn again only once that turn's step has ended.
		if err == nil && (o.Step == nil || flying != nil && flying.Turn == o.Step.Turn) {
			err = land()
		}
		if err != nil {
			return err
		}
		if o.Step == nil {
			continue
		}
		w.progress.Add(1)
		if err := launch(o.Step); err != nil {
			return err
		}
		w.progress.Add(1)
		if err := land(); err != nil {
			return err
		}
		flying = o.Step
	}
}
