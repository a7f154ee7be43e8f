package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/sample"
	"github.com/weft/weft/llm/internal/state"
)

// Request asks for a continuation of Prompt or, if Score is set, for its logits.
type Request struct {
	Prompt []int32 // the engine appends to it

	MaxTokens int // at least 1; with the prompt, within the context
	StopIDs   []int32
	Draw      weft.Draw // Uniform comes from Seed
	Seed      uint64
	Penalties sample.Penalties
	Logprobs  bool
	Top       int

	Score     bool
	ScoreFrom int // the first position whose logits are wanted

	Scope   uint32 // see state.Table
	Private bool
}

// Event is a generated token, or the logits of one position of a scored prompt.
type Event struct {
	ID      int32
	Stop    bool // ID is one of StopIDs
	At      time.Time
	Logprob float64
	Top     []sample.Scored
	Logits  []float32
}

// Sequence is a submitted request.
type Sequence struct {
	// These may be read once an event has arrived.
	Submitted, Admitted time.Time
	Cached              int // positions of the prompt that were reused

	engine *Engine
	left   atomic.Bool // it has ended or was cancelled
	ready  chan struct{}

	mu     sync.Mutex
	events []Event
	ended  bool // written by the scheduler alone
	err    error

	// The rest belongs to the scheduler.
	request  Request
	tokens   []int32 // the prompt and the answer so far
	computed int     // how many of them the cache holds
	wantFrom int     // the first position whose logits are still needed
	table    state.Table
}

func newSequence(e *Engine, r Request) *Sequence {
	seq := &Sequence{
		Submitted: time.Now(),
		engine:    e,
		ready:     make(chan struct{}, 1),
		request:   r,
		tokens:    r.Prompt,
		wantFrom:  len(r.Prompt) - 1,
		table:     state.Table{Scope: r.Scope, Private: r.Private},
	}
	if r.Score {
		seq.wantFrom = r.ScoreFrom
	}
	return seq
}

// Next waits for events. spent is the slice that it last returned, which it uses again. With done
// set, the events are the last, and err says whether the sequence failed after them.
func (seq *Sequence) Next(ctx context.Context, spent []Event) (events []Event, done bool, err error) {
	clear(spent)
	for events = spent[:0]; ctx.Err() == nil; {
		seq.mu.Lock()
		events, seq.events = seq.events, events
		done, err = seq.ended, seq.err
		seq.mu.Unlock()
		if len(events) > 0 || done {
			return events, done, err
		}
		select {
		case <-seq.ready:
		case <-ctx.Done():
		}
	}
	return nil, true, ctx.Err()
}

// Cancel has the sequence dropped before the next step. It does nothing to one that has ended.
func (seq *Sequence) Cancel() {
	if seq.engine.leave(seq) {
		seq.engine.signal()
	}
}

func (seq *Sequence) send(e Event) {
	seq.mu.Lock()
	seq.events = append(seq.events, e)
	seq.mu.Unlock()
	poke(seq.ready)
}

func (seq *Sequence) end(err error) {
	seq.engine.leave(seq)
	seq.mu.Lock()
	seq.ended = true
	seq.err = err
	seq.mu.Unlock()
	poke(seq.ready)
}

func (seq *Sequence) generated() int { return len(seq.tokens) - len(seq.request.Prompt) }

func (seq *Sequence) uncomputed() int { return len(seq.tokens) - seq.computed }

// maxLength is the length at which a generated sequence ends.
func (seq *Sequence) maxLength() int { return len(seq.request.Prompt) + seq.request.MaxTokens }

// draw says how to pick the token that follows a position.
func (seq *Sequence) draw(position int) weft.Draw {
	d := seq.request.Draw
	if d.Temperature > 0 {
		d.Uniform = sample.Uniform(seq.request.Seed, position+1-len(seq.request.Prompt))
	}
	return d
}

// needsLogits reports whether the host reads the logits of the sequence's rows.
func (seq *Sequence) needsLogits() bool {
	return seq.request.Score || seq.request.Logprobs || seq.request.Penalties.Active()
}
