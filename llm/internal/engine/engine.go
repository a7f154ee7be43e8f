// Package engine runs many sequences through one network in a continuous batch.
//
// One goroutine, the scheduler, owns the device, the page pool and every sequence's state. Callers
// reach it through Submit and Cancel, and it answers through a queue for each sequence that it
// never waits on.
package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/arch"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/kv"
)

// The errors of an engine, which package llm exports.
var (
	ErrBusy      = errors.New("the model is busy")
	ErrClosed    = errors.New("the model is closed")
	ErrUnhealthy = errors.New("the model is unhealthy")
)

// Limits sizes an engine.
type Limits struct {
	Context int // the most positions of a sequence; Pages must hold that many
	Pages   int
	Retain  int // see kv.NewPool

	Batch int // sequences that run at once
	Queue int // sequences accepted beyond those

	Chunk       int // rows of a step in which nobody is decoding
	SharedChunk int // rows of a step that others wait on for their next token
	LogitRows   int // rows of a step that may have logits: at least Batch

	// RunAhead queues a step before the ids of the last are read, for a device that works on its own.
	RunAhead bool
}

// stepRows returns the most rows of a step in which that many sequences are decoding.
func (l Limits) stepRows(decoding int) int {
	if decoding == 0 {
		return max(l.Chunk, l.Batch)
	}
	return max(l.SharedChunk, decoding+l.SharedChunk/2, l.Batch)
}

func (l Limits) maxRows() int { return max(l.stepRows(0), l.stepRows(l.Batch)) }

// Stats is a snapshot of an engine. Package llm documents its fields.
type Stats struct {
	Running, Queued                             int
	Pages, PagesInUse, PagesCached              int
	Requests, Rejected, Preemptions, Steps      int64
	PromptTokens, CachedTokens, GeneratedTokens int64
	DeviceBytes                                 int64
}

// Profile is where the time of one step went.
type Profile struct {
	Sequences, Rows int
	Timings         []weft.Timing
}

// Engine is the callers' side of a scheduler. It is safe for concurrent use.
type Engine struct {
	capacity int
	wake     chan struct{}
	stopped  chan struct{}
	news     atomic.Bool // a sequence was submitted or cancelled, or the engine closed
	profiler atomic.Pointer[func(Profile)]

	mu                 sync.Mutex
	incoming           []*Sequence
	inFlight           int
	requests, rejected int64
	stats              Stats // the scheduler's last report
	err                error // why no more sequences are taken
}

// New allocates the cache and the working space, and starts the scheduler. What it allocates is
// freed with the device, which must outlive the engine.
func New(device *weft.Device, network arch.Network, c *config.Config, limits Limits, log *slog.Logger) (*Engine, error) {
	r, err := newRunner(device, network, c, limits)
	if err != nil {
		return nil, err
	}
	e := &Engine{capacity: limits.Batch + limits.Queue, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	s := &scheduler{engine: e, runner: r, limits: limits, log: log, pool: kv.NewPool(limits.Pages, limits.Retain)}
	for i := range s.steps {
		if s.steps[i].readback, err = device.NewReadback(limits.LogitRows); err != nil {
			return nil, err
		}
	}
	s.measureDevice()
	s.report()
	go s.run()
	return e, nil
}

// Submit queues a request, whose tokens and options the caller has checked.
func (e *Engine) Submit(r Request) (*Sequence, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil {
		return nil, e.err
	}
	if e.inFlight >= e.capacity {
		e.rejected++
		return nil, fmt.Errorf("%w: %d requests are running or queued", ErrBusy, e.inFlight)
	}
	q := newSequence(e, r)
	e.incoming = append(e.incoming, q)
	e.inFlight++
	e.requests++
	e.signal()
	return q, nil
}

func (e *Engine) signal() {
	e.news.Store(true)
	poke(e.wake)
}

// poke wakes the reader of a channel with room for one, now or when it next waits.
func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// leave gives up a sequence's place in the queue. That is done by whoever ends it, without waiting
// for the scheduler, so that a caller's next request is never refused on account of its last.
func (e *Engine) leave(q *Sequence) (first bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if first = !q.left.Swap(true); first {
		e.inFlight--
	}
	return first
}

// SetProfiler has f called, by the scheduler, with the profile of every step. Nil ends that.
func (e *Engine) SetProfiler(f func(Profile)) {
	if f == nil {
		e.profiler.Store(nil)
		return
	}
	e.profiler.Store(&f)
}

// Stats returns a snapshot. It never waits for a step.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	stats := e.stats
	stats.Queued += len(e.incoming)
	stats.Requests, stats.Rejected = e.requests, e.rejected
	return stats
}

// Err returns why the engine takes no more requests, or nil.
func (e *Engine) Err() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.err
}

// Close fails every sequence and waits for the step in progress.
func (e *Engine) Close() {
	e.mu.Lock()
	e.err = ErrClosed
	e.mu.Unlock()
	e.signal()
	<-e.stopped
}

func (e *Engine) markUnhealthy(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = fmt.Errorf("%w: %w", ErrUnhealthy, cause)
	}
	e.signal()
}
