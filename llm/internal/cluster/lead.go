package cluster

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/batcher"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
)

// conductor stands between a scheduler and the leader's executor.
type conductor struct {
	*Leader
	// onGPU says that a step is short, and that its collectives do not go through the watched links.
	onGPU bool
}

// launch has every rank start a step. The workers get it first, since the leader may have to wait for them.
func (c conductor) launch(s *step, own func() error) error {
	c.progress.Add(1)
	defer c.progress.Add(1)
	c.sendAll(order{Step: s})
	return c.call(own)
}

// call makes a call of the leader's executor. If the group has ended by its return, it fails whatever it says itself: a step
// that was aborted has results, but they mean nothing.
func (c conductor) call(own func() error) error {
	if err := c.Err(); err != nil {
		return err
	}
	if c.onGPU {
		c.stepping.begin()
	}
	err := own()
	c.stepping.end()
	if err != nil {
		c.blame("rank 0", err.Error())
	}
	return c.Err()
}

// LeadEngine returns an executor that runs each plan on every rank, given that of the leader's device.
func (l *Leader) LeadEngine(own engine.Executor, onGPU bool) engine.Executor {
	return &engineLeader{Executor: own, conductor: conductor{Leader: l, onGPU: onGPU}}
}

type engineLeader struct {
	engine.Executor
	conductor
}

func (e *engineLeader) Launch(plan *engine.Plan) error {
	return e.launch(&step{Turn: plan.Turn, Plan: plan.ForWorkers()}, func() error { return e.Executor.Launch(plan) })
}

func (e *engineLeader) Profile(plan *engine.Plan) (timings []weft.Timing, err error) {
	err = e.launch(&step{Turn: plan.Turn, Profiled: true, Plan: plan.ForWorkers()}, func() (err error) {
		timings, err = e.Executor.Profile(plan)
		return err
	})
	return timings, err
}

func (e *engineLeader) Draw(plan *engine.Plan) error {
	return e.call(func() error { return e.Executor.Draw(plan) })
}

func (e *engineLeader) Wait(plan *engine.Plan) (drawn engine.Drawn, err error) {
	err = e.call(func() (err error) {
		drawn, err = e.Executor.Wait(plan)
		return err
	})
	return drawn, err
}

func (e *engineLeader) Logits(row int) (logits []float32, err error) {
	err = e.call(func() (err error) {
		logits, err = e.Executor.Logits(row)
		return err
	})
	return logits, err
}

// LeadBatcher is LeadEngine for a model that embeds or reranks.
func (l *Leader) LeadBatcher(own batcher.Executor, onGPU bool) batcher.Executor {
	return &batcherLeader{Executor: own, conductor: conductor{Leader: l, onGPU: onGPU}}
}

type batcherLeader struct {
	batcher.Executor
	conductor
	lengths []int // of the next step's texts
}

func (b *batcherLeader) Add(text nn.Text) {
	b.lengths = append(b.lengths, len(text.IDs))
	b.Executor.Add(text)
}

func (b *batcherLeader) Launch(turn int, profiled bool) (timings []weft.Timing, err error) {
	err = b.launch(&step{Turn: turn, Profiled: profiled, Lengths: b.lengths}, func() (err error) {
		timings, err = b.Executor.Launch(turn, profiled)
		return err
	})
	b.lengths = b.lengths[:0]
	return timings, err
}

func (b *batcherLeader) Wait(turn int) (results []float32, err error) {
	err = b.call(func() (err error) {
		results, err = b.Executor.Wait(turn)
		return err
	})
	return results, err
}
