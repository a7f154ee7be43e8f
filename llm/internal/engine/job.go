package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/sample"
)

// A job is paused while its unread events take more than this, so that a slow reader cannot fill the memory.
const (
	unreadPerJob      = 256 << 10
	unreadPerSequence = 16 << 10

	eventBytes  = 96
	scoredBytes = 16
)

// Request asks for continuations of Prompt or, if Score is set, for its logits.
type Request struct {
	Prompt  []int32
	Choices int // continuations; 0 means one

	MaxTokens int // with the prompt, within the context
	StopIDs   []int32
	Draw      weft.Draw // Uniform comes from Seed
	Seed      uint64    // of the first choice; the others count up from it
	Penalties sample.Penalties
	Logprobs  bool
	Top       int // at most MaxTop
	// NewGuide, if set, makes a guide at the start of an answer. It may be called from any goroutine.
	NewGuide func() Guide

	// PromptLogprobs has the first choice begin with an event for each token of the prompt but the first.
	PromptLogprobs bool

	Score       bool
	ScoreFrom   int // the first position whose logits are wanted
	ScoreLength int // of the whole text, if Prompt is only its start

	Scope   uint32 // see state.Table
	Private bool
}

// Event is a token, the logits of one position of a scored prompt, or the end of a sequence.
type Event struct {
	Sequence int // its index in the job
	ID       int32
	Stop     bool // ID is one of StopIDs
	InPrompt bool // the token was given, not generated
	End      bool
	At       time.Time
	Logprob  float64
	Top      []sample.Scored
	Logits   []float32
}

// Job is the sequences of one Submit. They share one queue of events, and count as one caller when places are dealt.
type Job struct {
	Submitted time.Time
	Sequences []*Sequence // the choices of each request in turn

	engine *Engine
	ready  chan struct{}
	paused atomic.Bool

	mu         sync.Mutex
	events     []Event
	unread     int   // bytes in events, apart from logits: those who ask for them do so in small pieces
	unfinished int   // sequences
	err        error // written by the scheduler alone

	// The rest belongs to the scheduler.
	places                int // how many of its sequences are running
	arrived, waitingSince int // ticks; the second is that of its last admission, if it has had one
}

func newJob(e *Engine, requests []Request) *Job {
	job := &Job{Submitted: time.Now(), engine: e, ready: make(chan struct{}, 1)}
	for _, r := range requests {
		r.Prompt = slices.Clip(r.Prompt) // so that each sequence appends to a copy
		r.Top = min(r.Top, e.vocabulary)
		warmUp(&r, e.vocabulary)
		shared := &sharedPrompt{Request: r}
		for choice := range max(r.Choices, 1) {
			job.Sequences = append(job.Sequences, newSequence(job, shared, choice))
		}
	}
	job.unfinished = len(job.Sequences)
	return job
}

// Next waits for events. spent is the slice that it last returned, which it uses again. With done
// set, the events are the last, and err says whether the job failed after them.
func (job *Job) Next(ctx context.Context, spent []Event) (events []Event, done bool, err error) {
	clear(spent)
	for events = spent[:0]; ctx.Err() == nil; {
		job.mu.Lock()
		events, job.events = job.events, events
		job.unread = 0
		resumed := job.paused.Swap(false)
		done, err = job.unfinished == 0 || job.err != nil, job.err
		job.mu.Unlock()
		if resumed {
			job.engine.signal()
		}
		if len(events) > 0 || done {
			return events, done, err
		}
		select {
		case <-job.ready:
		case <-job.engine.abandoned:
			return nil, true, job.engine.Err()
		case <-ctx.Done():
		}
	}
	return nil, true, ctx.Err()
}

// Cancel has every sequence dropped before the next step.
func (job *Job) Cancel() {
	for _, seq := range slices.Backward(job.Sequences) { // no waiting one is left to take the place of a running one
		seq.Cancel()
	}
}

func (job *Job) send(e Event) {
	if job.err != nil { // its other sequences are being dropped, which must not look like their end
		return
	}
	job.mu.Lock()
	job.events = append(job.events, e)
	job.unread += eventBytes + scoredBytes*len(e.Top)
	if job.unread > unreadPerJob+unreadPerSequence*len(job.Sequences) {
		job.paused.Store(true)
	}
	if e.End {
		job.unfinished--
	}
	job.mu.Unlock()
	poke(job.ready)
}

// fail ends the job for the first of its sequences to meet an error.
func (job *Job) fail(err error) {
	if job.err != nil {
		return
	}
	job.Cancel()
	job.mu.Lock()
	job.err = err
	job.mu.Unlock()
	poke(job.ready)
}
