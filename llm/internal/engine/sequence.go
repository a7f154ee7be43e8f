package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/kv"
	"github.com/weft/weft/llm/internal/sample"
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

	Scope   uint32 // see kv.Table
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
	table    kv.Table
}

func newSequence(e *Engine, r Request) *Sequence {
	q := &Sequence{
		Submitted: time.Now(), engine: e, ready: make(chan struct{}, 1),
		request: r, tokens: r.Prompt, wantFrom: len(r.Prompt) - 1, table: kv.Table{Scope: r.Scope, Private: r.Private},
	}
	if r.Score {
		q.wantFrom = r.ScoreFrom
	}
	return q
}

// Next waits for events, and takes back spent, the slice that it last returned. With done set, the
// events are the last and err says whether the sequence failed after them.
func (q *Sequence) Next(ctx context.Context, spent []Event) (events []Event, done bool, err error) {
	clear(spent)
	for events = spent[:0]; ctx.Err() == nil; {
		q.mu.Lock()
		events, q.events = q.events, events
		done, err = q.ended, q.err
		q.mu.Unlock()
		if len(events) > 0 || done {
			return events, done, err
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		}
	}
	return nil, true, ctx.Err()
}

// Cancel has the sequence dropped before the next step. It does nothing to one that has ended.
func (q *Sequence) Cancel() {
	if q.engine.leave(q) {
		q.engine.signal()
	}
}

func (q *Sequence) send(e Event) {
	q.mu.Lock()
	q.events = append(q.events, e)
	q.mu.Unlock()
	poke(q.ready)
}

func (q *Sequence) end(err error) {
	q.engine.leave(q)
	q.mu.Lock()
	q.ended, q.err = true, err
	q.mu.Unlock()
	poke(q.ready)
}

func (q *Sequence) generated() int { return len(q.tokens) - len(q.request.Prompt) }

// maxLength is the length at which a generated sequence ends.
func (q *Sequence) maxLength() int { return len(q.request.Prompt) + q.request.MaxTokens }

// draw says how to pick the token that follows a position.
func (q *Sequence) draw(position int) weft.Draw {
	d := q.request.Draw
	if d.Temperature > 0 {
		d.Uniform = sample.Uniform(q.request.Seed, position+1-len(q.request.Prompt))
	}
	return d
}

func (q *Sequence) needsLogits() bool {
	return q.request.Score || q.request.Logprobs || q.request.Penalties.Active()
}

// remembers reports whether the pool is to be told how this sequence's prompt ended. A prompt of
// one page or less is always computed whole, and so repeats exactly anyway.
func (q *Sequence) remembers() bool {
	return q.generated() == 0 && len(q.tokens) > weft.PageSize && !q.request.Score && !q.request.Private
}
