// Package engine runs many sequences through one network in a continuous batch.
//
// A job is what one caller submits: some prompts, and for each a few sequences, its choices.
//
// One goroutine, the scheduler, owns the sequences and the account of their pages. It decides each
// step as a Plan, and an Executor runs that on a device. Callers reach the scheduler through Submit
// and Cancel. It answers through a queue for each job, so it never waits for a reader.
package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// The errors of an engine, which package llm exports.
var (
	ErrBusy      = errors.New("the model is busy")
	ErrClosed    = errors.New("the model is closed")
	ErrUnhealthy = errors.New("the model is unhealthy")
	ErrInvalid   = errors.New("invalid request")
)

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
	vocabulary      int
	batch, capacity int
	invariant       bool // see Limits.BatchInvariant
	wake            chan struct{}
	stopped         chan struct{}
	abandoned       chan struct{}
	news            atomic.Bool // a job was submitted, cancelled or resumed, or the engine closed
	profiler        Profiler

	mu                 sync.Mutex
	incoming           []*Sequence
	inFlight           int
	requests, rejected int64
	stats              Stats // the scheduler's last report
	err                error // why no more sequences are taken
}

// New starts a scheduler, for an executor whose state is laid out as layout says.
func New(executor Executor, layout state.Layout, limits Limits, log *slog.Logger) *Engine {
	e := &Engine{
		batch: limits.Batch, capacity: limits.Batch + limits.Queue,
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), abandoned: make(chan struct{}),
	}
	e.vocabulary, e.invariant = executor.Vocabulary(), limits.BatchInvariant
	s := &scheduler{engine: e, executor: executor, store: state.NewStore(layout, limits.Retain), limits: limits, log: log}
	s.steerer.maskWords, s.steerer.slowMask = MaskWords(e.vocabulary), limits.SlowMask
	for turn := range s.steps {
		s.steps[turn].Turn = turn
	}
	s.measureDevice()
	s.report()
	go s.run()
	return e
}

// Admits returns the error that Submit would give at present for a job of that many sequences, or nil.
func (e *Engine) Admits(sequences int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.admits(sequences)
}

func (e *Engine) admits(sequences int) error {
	free := e.capacity - e.inFlight
	if sequences > 1 && e.inFlight >= e.batch {
		free -= (e.capacity - e.batch) / 8 // or a few jobs of many choices would shut everyone else out
	}
	switch {
	case e.err != nil:
		return e.err
	case sequences > e.capacity:
		return fmt.Errorf("%w: it asks for %d answers, but the batch and the queue have %d places in all", ErrInvalid, sequences, e.capacity)
	case sequences > free:
		e.rejected++
		return fmt.Errorf("%w: %d of its %d places are taken", ErrBusy, e.inFlight, e.capacity)
	}
	return nil
}

// Submit queues all the requests as one job, or none. The caller has checked their tokens and options.
func (e *Engine) Submit(requests ...Request) (*Job, error) {
	job := newJob(e, requests)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.admits(len(job.Sequences)); err != nil {
		return nil, err
	}
	for _, seq := range job.Sequences {
		e.requests++
		seq.number = e.requests
	}
	e.incoming = append(e.incoming, job.Sequences...)
	e.inFlight += len(job.Sequences)
	e.signal()
	return job, nil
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

// leave gives up a sequence's place in the queue, and reports whether it still had one. Whoever ends
// a sequence calls it at once, so that a caller's next request is never refused on account of its last.
func (e *Engine) leave(seq *Sequence) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if seq.left.Swap(true) {
		return false
	}
	e.inFlight--
	return true
}

// SetProfiler has f called, by the scheduler, with the profile of every step. Nil ends that.
func (e *Engine) SetProfiler(f func(Profile)) { e.profiler.Set(f) }

// Stats returns a snapshot. It never waits for a step.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	stats := e.stats
	stats.Queued += len(e.incoming)
	stats.Requests = e.requests
	stats.Rejected = e.rejected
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

// Abandon fails every job at once, and refuses all later ones. It is for a fault that the step in progress may never
// return from, and may be called only once.
func (e *Engine) Abandon(cause error) {
	e.markUnhealthy(cause)
	close(e.abandoned)
}

func (e *Engine) markUnhealthy(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = fmt.Errorf("%w: %w", ErrUnhealthy, cause)
	}
	e.signal()
}
