package llm

import (
	"context"
	"errors"
	"iter"
	"strings"
)

// Stream is an answer as an iterator of chunks. The request starts when the loop does, and leaving
// the loop cancels it. A slow loop holds up no other request.
//
// The last pair holds either an error or a Chunk with a Result. A request that is refused, for
// [ErrInvalid], [ErrContextLength] or [ErrBusy], gives its error as the only pair.
type Stream iter.Seq2[Chunk, error]

// Collect runs the request to its end. With an error it returns the part of the answer that came before.
func (s Stream) Collect() (Result, error) {
	var seen gathered
	for chunk, err := range s {
		if cut, ok := errors.AsType[*CutOffError](err); ok {
			return cut.Result, err
		}
		if err != nil {
			return seen.result(Result{}), err
		}
		if chunk.Result != nil {
			return *chunk.Result, nil
		}
		seen.add(&chunk)
	}
	return seen.result(Result{}), nil
}

// stream runs a request for one answer, and gathers its pieces for the Result.
func stream(ctx context.Context, r Runner, prompt Prompt, opt GenerateOptions) Stream {
	return func(yield func(Chunk, error) bool) {
		var seen gathered
		for piece, err := range r.Run(ctx, Request{Prompts: []Prompt{prompt}, Options: opt}) {
			seen.add(&piece.Chunk)
			if piece.Result != nil {
				piece.Result = new(seen.result(*piece.Result)) // a Runner that caches may yield its own again
				if isCutOff(piece.Result, &opt) {
					yieldCutOff(piece.Chunk, yield)
					return
				}
			}
			if !yield(piece.Chunk, err) {
				return
			}
		}
	}
}

// isCutOff reports whether an answer ended before it had the form that it needed. One with calls counts even if the last
// of them looks whole, since the model may have had more to make.
func isCutOff(r *Result, opt *GenerateOptions) bool {
	return r.FinishReason == FinishLength && (opt.isConstrained() || r.inCall || len(r.ToolCalls) > 0)
}

// yieldCutOff ends a stream with what its last chunk adds, and then an error in place of the Result.
func yieldCutOff(last Chunk, yield func(Chunk, error) bool) {
	err := &CutOffError{Result: *last.Result}
	last.Result = nil
	isEmpty := last.Text == "" && last.Reasoning == "" && len(last.ToolCalls) == 0 && len(last.Tokens) == 0
	if isEmpty || yield(last, nil) {
		yield(Chunk{}, err)
	}
}

// gathered is the chunks of an answer, joined.
type gathered struct {
	text, reasoning strings.Builder
	tokens          []Token
	calls           []ToolCall
	arguments       [][]byte // of each of calls
}

func (g *gathered) add(c *Chunk) {
	g.text.WriteString(c.Text)
	g.reasoning.WriteString(c.Reasoning)
	g.tokens = append(g.tokens, c.Tokens...)
	for _, delta := range c.ToolCalls {
		if len(g.calls) == 0 || delta.Index >= len(g.calls) {
			g.calls, g.arguments = append(g.calls, ToolCall{ID: delta.ID, Name: delta.Name}), append(g.arguments, nil)
		}
		last := len(g.calls) - 1 // a call is finished before the next begins
		g.arguments[last] = append(g.arguments[last], delta.Arguments...)
	}
}

// result returns r with the content filled in.
func (g *gathered) result(r Result) Result {
	for i := range g.calls {
		g.calls[i].Arguments = string(g.arguments[i])
	}
	r.Text, r.Reasoning, r.Tokens, r.ToolCalls = g.text.String(), g.reasoning.String(), g.tokens, g.calls
	return r
}
