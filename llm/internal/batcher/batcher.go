// Package batcher runs the texts of many callers through one pooled network, packed into steps with no padding.
//
// A call is what one caller submits: some texts. One goroutine fills each step by taking a text from each waiting call in
// turn, so a small call never waits for the end of a large one. It starts a step as soon as there is any text.
package batcher

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
)

// Limits sizes a batcher.
type Limits struct {
	Rows  int // to which a step is filled; a longer text gets a step to itself
	Texts int // in a step
	Calls int // accepted at once

	// RunAhead queues a step before the results of the last are read, for a device that works on its own.
	RunAhead bool
}

// Executor runs steps. One goroutine uses it, and has at most two steps in flight, whose turns are 0 and 1.
type Executor interface {
	// Add copies a text into the next step.
	Add(text nn.Text)
	// Launch starts that step. If profiled, it returns where its time went.
	Launch(turn int, profiled bool) ([]weft.Timing, error)
	// Wait returns the results of a step: rows of equal width, one for each text. They last until the turn comes again.
	Wait(turn int) ([]float32, error)
	MemoryInUse() (int64, error)
}

// Batcher is safe for concurrent use.
type Batcher struct {
	executor  Executor
	limits    Limits
	log       *slog.Logger
	profiler  engine.Profiler
	stopped   chan struct{}
	abandoned chan struct{}

	mu      sync.Mutex
	news    *sync.Cond // a call was submitted, or the batcher closed
	waiting list.List  // of the calls that have texts to be started, the next in turn first
	stats   engine.Stats
	err     error // why no more calls are taken
}

// call is guarded by the batcher's lock, but for take.
type call struct {
	texts []nn.Text
	take  func(index int, result []float32) error

	started, finished int           // of the texts
	place             *list.Element // in waiting
	ended             bool
	done              chan error
}

// New starts a batcher.
func New(executor Executor, limits Limits, log *slog.Logger) *Batcher {
	b := &Batcher{executor: executor, limits: limits, log: log, stopped: make(chan struct{}), abandoned: make(chan struct{})}
	b.news = sync.NewCond(&b.mu)
	b.measureDevice()
	go b.run()
	return b
}

// Run hands take the result of each text, none of which is empty or too long. take is called on the batcher's goroutine,
// must copy what it keeps, and ends the call if it fails. If Run fails, take may still be called for a while.
func (b *Batcher) Run(ctx context.Context, texts []nn.Text, take func(index int, result []float32) error) error {
	if err := ctx.Err(); err != nil || len(texts) == 0 {
		return err
	}
	c := &call{texts: texts, take: take, done: make(chan error, 1)}
	if err := b.submit(c); err != nil {
		return err
	}
	var cause error
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		cause = ctx.Err()
	case <-b.abandoned:
		cause = b.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end(c, cause)
	return cause
}

func (b *Batcher) submit(c *call) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.admits(1); err != nil {
		return err
	}
	c.place = b.waiting.PushBack(c)
	b.stats.Requests++
	b.stats.Queued++
	b.news.Signal()
	return nil
}

// end gives a call its outcome, unless it has one. The caller holds the lock.
func (b *Batcher) end(c *call, err error) {
	if c.ended {
		return
	}
	c.ended = true
	b.waiting.Remove(c.place) // if it is still there
	if c.started > 0 {
		b.stats.Running--
	} else {
		b.stats.Queued--
	}
	c.done <- err
}

// Admits returns the error that so many more calls would get at present, or nil.
func (b *Batcher) Admits(calls int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.admits(calls)
}

func (b *Batcher) admits(calls int) error {
	switch taken := b.stats.Running + b.stats.Queued; {
	case b.err != nil:
		return b.err
	case calls > b.limits.Calls:
		return fmt.Errorf("%w: it asks for %d places, but the batch and the queue have %d in all", engine.ErrInvalid, calls, b.limits.Calls)
	case calls > b.limits.Calls-taken:
		b.stats.Rejected++
		return fmt.Errorf("%w: %d of its %d places are taken", engine.ErrBusy, taken, b.limits.Calls)
	}
	return nil
}

// SetProfiler has f called, on the batcher's goroutine, with the profile of every step. Nil ends that.
func (b *Batcher) SetProfiler(f func(engine.Profile)) { b.profiler.Set(f) }

// Stats returns a snapshot. It never waits for a step.
func (b *Batcher) Stats() engine.Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stats
}

// Err returns why the batcher takes no more calls, or nil.
func (b *Batcher) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// Abandon fails every call at once, and refuses all later ones. It is for a fault that the step in progress may never
// return from, and may be called only once.
func (b *Batcher) Abandon(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop(fmt.Errorf("%w: %w", engine.ErrUnhealthy, cause))
	close(b.abandoned)
}

// Close fails the calls that have texts yet to be started, and waits for the steps in progress.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.stop(engine.ErrClosed)
	b.mu.Unlock()
	<-b.stopped
}

// stop refuses all calls from now on. The caller holds the lock.
func (b *Batcher) stop(err error) {
	if !errors.Is(b.err, engine.ErrClosed) {
		b.err = err
	}
	for b.waiting.Len() > 0 {
		b.end(b.nextInTurn(), b.err)
	}
	b.news.Signal()
}

func (b *Batcher) nextInTurn() *call {
	c, _ := b.waiting.Front().Value.(*call) // the list holds nothing else
	return c
}
