package httpapi

import (
	"cmp"
	"errors"
	"iter"
	"time"

	"github.com/weft/weft/llm"
)

// Accept is [Exchange.Parse] for a request that needs a place in a model's queue. If no model that could answer has one,
// it reads nothing.
func (x *Exchange) Accept(parse func(Fields)) error {
	var refused error
	for _, m := range x.candidates(x.wanted) {
		if refused = m.Model.Admits(1); refused == nil {
			break
		}
	}
	if refused != nil {
		_ = x.skipBody() // the first fault is the one to report
		return refused
	}
	return x.Parse(parse)
}

// Parse reads the body, chooses the model, hands the other members to parse, deals with those that are left, and returns
// the first fault.
func (x *Exchange) Parse(parse func(Fields)) error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	if x.Context.Err() != nil {
		return x.Context.Err()
	}
	f, err := parseBody(body, x.Options.Strict)
	if err != nil {
		return err
	}
	name := f.Text("model")
	if f.Failed() {
		return f.err
	}
	if x.Served, err = x.choose(name, x.wanted); err != nil {
		return err
	}
	parse(f)
	if f.Done(); f.Failed() {
		return f.err
	}
	x.reportUnknown(f.unknown)
	return nil
}

// errNoResult is the fault of a wrapper or a fake. A model never does this.
var errNoResult = errors.New("the model's Run ended an answer with neither a Result nor an error")

// Run is the model's, within the memory budgets and counted in the metrics. The request's messages and template variables
// may be wiped once a pair has been yielded.
func (x *Exchange) Run(r llm.Request) iter.Seq2[llm.Piece, error] {
	return func(yield func(llm.Piece, error) bool) {
		untilEncoded, rest := measure(&r, x.Model.Info().Context)
		if err := x.Reserve(untilEncoded + rest + x.kept); err != nil {
			yield(llm.Piece{}, err)
			return
		}
		mayForget, begun, unfinished := x.OwnsPrompts, map[int]bool{}, len(r.Prompts)*max(r.Choices, 1)
		for piece, err := range x.Model.Run(x.Context, r) {
			if mayForget {
				mayForget = false
				forgetEncoded(&r)
				_ = x.Reserve(rest + x.kept) // shrinking cannot fail
			}
			if err == nil && !piece.InPrompt {
				x.latencies.observe(time.Since(x.Started), !begun[piece.Choice], piece.Result)
				begun[piece.Choice] = true
			}
			if piece.Result != nil {
				unfinished--
			}
			if !yield(piece, err) || err != nil {
				return
			}
		}
		if unfinished > 0 {
			yield(llm.Piece{}, cmp.Or(x.Context.Err(), errNoResult))
		}
	}
}

// An Answer joins the chunks of one. The zero value is empty.
type Answer struct {
	text, reasoning []byte
	calls           []heldCall
}

type heldCall struct {
	id, name  string
	arguments []byte
}

// Add takes a chunk, and returns the bytes that it adds, for [Exchange.Hold].
func (a *Answer) Add(chunk llm.Chunk) int64 {
	a.text = append(a.text, chunk.Text...)
	a.reasoning = append(a.reasoning, chunk.Reasoning...)
	bytes := len(chunk.Text) + len(chunk.Reasoning)
	for _, delta := range chunk.ToolCalls {
		if delta.Index >= len(a.calls) || len(a.calls) == 0 {
			a.calls = append(a.calls, heldCall{id: delta.ID, name: delta.Name})
			bytes += perEntry + len(delta.ID) + len(delta.Name)
		}
		call := &a.calls[len(a.calls)-1] // a call is finished before the next begins
		call.arguments = append(call.arguments, delta.Arguments...)
		bytes += len(delta.Arguments)
	}
	return int64(bytes)
}

// Text returns the text so far.
func (a *Answer) Text() string { return string(a.text) }

// Reasoning returns the reasoning so far.
func (a *Answer) Reasoning() string { return string(a.reasoning) }

// Calls returns the calls so far.
func (a *Answer) Calls() (calls []llm.ToolCall) {
	for _, call := range a.calls {
		calls = append(calls, llm.ToolCall{ID: call.id, Name: call.name, Arguments: string(call.arguments)})
	}
	return calls
}
