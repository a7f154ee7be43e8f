package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/sample"
	"github.com/weft/weft/llm/internal/state"
)

// sharedPrompt is a request, and what its choices have in common.
type sharedPrompt struct {
	Request
	unknown    int       // about how many of its tokens the cache lacks; at least 1
	computedBy *Sequence // while this is set, the other choices wait to take over its work
}

// Sequence is one choice of a request.
type Sequence struct {
	// These may be read once an event of the sequence has arrived.
	Admitted time.Time
	Cached   int // positions of the prompt that were reused

	job    *Job
	index  int         // in the job
	choice int         // among those of its prompt
	number int64       // in the order of submission
	left   atomic.Bool // it has ended or was cancelled

	// The rest belongs to the scheduler.
	request   *sharedPrompt
	tokens    []int32 // the prompt and the answer so far
	setAside  []int32 // the answer instead, while it is preempted, so that it holds no copy of the prompt
	computed  int     // how many tokens the cache holds, or will once the step in flight is done
	queued    int     // the same after the last step that was launched, which may have yet to be committed
	wantFrom  int     // the first position whose logits are still needed
	table     state.Table
	reuse     state.Reuse // until its first token has been drawn from that
	penalties sample.Penalties
	guidance  *guidance // once it has been steered, if it has a guide
	overtook  bool      // it was admitted before its turn
	ended     bool

	awaitsToken bool // the step in flight draws its next token
	drawnRow    int  // from this wanted row

	displacedInVain bool // others gave up their pages for it, and those were too few: it now waits until some end
}

// newSequence makes the next sequence of a job.
func newSequence(job *Job, r *sharedPrompt, choice int) *Sequence {
	seq := &Sequence{
		job:       job,
		index:     len(job.Sequences),
		choice:    choice,
		request:   r,
		tokens:    r.Prompt,
		wantFrom:  len(r.Prompt) - 1,
		table:     state.Table{Scope: r.Scope, Private: r.Private},
		penalties: r.Penalties,
	}
	if job.engine.invariant {
		seq.table.AnswerFrom = len(r.Prompt)
	}
	if r.Score {
		seq.wantFrom = r.ScoreFrom
	} else if r.PromptLogprobs && choice == 0 {
		seq.wantFrom = 0
	}
	return seq
}

// Cancel has the sequence dropped before the next step. It does nothing to one that has ended.
func (seq *Sequence) Cancel() {
	if e := seq.job.engine; e.leave(seq) {
		e.signal()
	}
}

func (seq *Sequence) send(e Event) {
	e.Sequence = seq.index
	seq.job.send(e)
}

func (seq *Sequence) end(err error) {
	seq.job.engine.leave(seq)
	seq.ended, seq.guidance = true, nil
	seq.shrink()
	if err != nil {
		seq.job.fail(err)
	} else {
		seq.send(Event{End: true})
	}
}

// shrink frees what a sequence needs only while it runs, and restore brings that back.
func (seq *Sequence) shrink() {
	seq.setAside = slices.Concat(seq.setAside, seq.tokens[len(seq.request.Prompt):])
	seq.tokens = seq.request.Prompt
	seq.penalties = seq.request.Penalties
	seq.reuse = state.Reuse{}
}

func (seq *Sequence) restore() {
	seq.tokens = append(seq.tokens, seq.setAside...)
	seq.setAside = nil
}

func (seq *Sequence) generated() int {
	return len(seq.tokens) - len(seq.request.Prompt) + len(seq.setAside)
}

// answer returns the tokens that a running sequence has generated.
func (seq *Sequence) answer() []int32 { return seq.tokens[len(seq.request.Prompt):] }

// length counts a running sequence's tokens, with the one that it awaits.
func (seq *Sequence) length() int {
	if seq.awaitsToken {
		return len(seq.tokens) + 1
	}
	return len(seq.tokens)
}

func (seq *Sequence) awaitsLastToken() bool {
	return seq.awaitsToken && seq.length() >= seq.maxLength()
}

func (seq *Sequence) uncomputed() int { return seq.length() - seq.computed }

// backlog returns how many rows a running sequence could fill in the next step.
func (seq *Sequence) backlog() int {
	switch answerFrom := seq.table.AnswerFrom; {
	case seq.awaitsLastToken():
		return 0
	case answerFrom > 0: // an answer that is computed again goes as it first did, a row at a time
		return min(seq.uncomputed(), max(answerFrom-seq.computed, 1))
	}
	return seq.uncomputed()
}

// isRemembered reports whether the store is to be told how the prompt ended, so that its other choices or a repeat of it go
// on from the same bits. Computing a prompt of one page or less again gives the same bits anyway.
func (seq *Sequence) isRemembered() bool {
	isWanted := len(seq.tokens) > weft.PageSize || seq.request.Choices > 1
	return isWanted && seq.generated() == 0 && !seq.request.Score && !seq.table.Private
}

// maxLength is the length at which a generated sequence ends.
func (seq *Sequence) maxLength() int { return len(seq.request.Prompt) + seq.request.MaxTokens }

// draw says how to pick the token that follows a position.
func (seq *Sequence) draw(position int) weft.Draw {
	r := seq.request
	d := r.Draw
	if d.Temperature > 0 {
		d.Uniform = sample.Uniform(r.Seed+uint64(seq.choice), position+1-len(r.Prompt))
	}
	return d
}
