// Package llmtest has a fake model, for testing code that uses package llm, its HTTP handlers or its adapters.
package llmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

// Answer is what a [Fake] says in one turn.
type Answer struct {
	Reasoning string
	Text      string
	// ToolCalls are given an ID if they have none, and {} if they have no Arguments.
	ToolCalls []llm.ToolCall
	// Err ends the request after the rest has been streamed. On its own it is a refusal, such as [llm.ErrBusy].
	Err error
}

// Fake is an [llm.Service] whose answers are given to it. It is safe for concurrent use.
//
// A token is a byte, and answers come a character at a time. Of a request it honours Choices, NoAnswer, MaxTokens, Stop,
// Logprobs and the context. It does not check an answer against the constraint or the tools.
type Fake struct {
	answer func(context.Context, llm.Prompt, llm.GenerateOptions) Answer

	mu       sync.Mutex
	requests []llm.Request
	calls    int // that have been given an ID
}

var _ llm.Service = (*Fake)(nil)

// Script returns a fake that gives those answers in turn, one for each choice of each prompt, and then an error.
func Script(answers ...Answer) *Fake {
	var mu sync.Mutex
	return Func(func(context.Context, llm.Prompt, llm.GenerateOptions) (next Answer) {
		mu.Lock()
		defer mu.Unlock()
		if len(answers) == 0 {
			return Answer{Err: errors.New("llmtest: the script has no answers left")}
		}
		next, answers = answers[0], answers[1:]
		return next
	})
}

// Func returns a fake that calls answer for each choice of each prompt.
func Func(answer func(ctx context.Context, prompt llm.Prompt, opt llm.GenerateOptions) Answer) *Fake {
	return &Fake{answer: answer}
}

// Requests returns what Run has been asked so far, in order.
func (f *Fake) Requests() []llm.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

// Run is [llm.Model.Run]. The choices take turns, a piece each.
func (f *Fake) Run(ctx context.Context, r llm.Request) iter.Seq2[llm.Piece, error] {
	return func(yield func(llm.Piece, error) bool) {
		f.record(r)
		choices, err := f.start(ctx, r)
		if err != nil {
			yield(llm.Piece{}, err)
			return
		}
		for len(choices) > 0 {
			for _, c := range choices {
				piece, err := c.next(ctx)
				if !yield(piece, err) || err != nil {
					return
				}
			}
			choices = slices.DeleteFunc(choices, (*choice).done)
		}
	}
}

// record copies what a caller may use again once the request has started.
func (f *Fake) record(r llm.Request) {
	r.Prompts = slices.Clone(r.Prompts)
	for i, p := range r.Prompts {
		r.Prompts[i].Messages, r.Prompts[i].Tokens = slices.Clone(p.Messages), slices.Clone(p.Tokens)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, r)
}

func (f *Fake) start(ctx context.Context, r llm.Request) (choices []*choice, err error) {
	if len(r.Prompts) == 0 || r.Choices < 0 {
		return nil, fmt.Errorf("%w: it has %d Prompts and %d Choices", llm.ErrInvalid, len(r.Prompts), r.Choices)
	}
	for _, prompt := range r.Prompts {
		for range cmp.Or(r.Choices, 1) {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			c := &choice{index: len(choices), options: &r.Options}
			c.result.Usage.PromptTokens = len(prompt.Tokens) + len(prompt.Text) + len(render(prompt.Messages))
			if r.NoAnswer {
				c.result.FinishReason = llm.FinishLength
			} else {
				c.say(f.withIDs(f.answer(ctx, prompt, r.Options)))
			}
			choices = append(choices, c)
		}
	}
	return choices, nil
}

func (f *Fake) withIDs(a Answer) Answer {
	f.mu.Lock()
	defer f.mu.Unlock()
	a.ToolCalls = slices.Clone(a.ToolCalls)
	for i := range a.ToolCalls {
		f.calls++
		a.ToolCalls[i].ID = cmp.Or(a.ToolCalls[i].ID, fmt.Sprintf("call_%d", f.calls))
	}
	return a
}

// Render writes each message as a line: its role, a colon, a space and its content.
func (f *Fake) Render(ctx context.Context, messages []llm.Message, _ llm.GenerateOptions) (llm.Rendered, error) {
	r := llm.Rendered{Text: render(messages)}
	for _, b := range []byte(r.Text) {
		r.Tokens = append(r.Tokens, int32(b))
	}
	return r, ctx.Err()
}

func render(messages []llm.Message) string {
	var text strings.Builder
	for _, m := range messages {
		text.WriteString(m.Role + ": " + m.Content + "\n")
	}
	return text.String()
}

// Admits returns nil.
func (f *Fake) Admits(int) error { return nil }

// Health returns nil.
func (f *Fake) Health() error { return nil }

// Tokenizer returns one whose ids are bytes.
func (f *Fake) Tokenizer() *tokenizer.Tokenizer { return byteTokenizer() }

// Info describes a model named "fake".
func (f *Fake) Info() llm.Info {
	return llm.Info{Name: "fake", Vocabulary: vocabulary, Context: 1 << 17, MaxBatch: 32, HasTokenizer: true, HasChatTemplate: true}
}

// Stats counts the requests.
func (f *Fake) Stats() llm.Stats { return llm.Stats{Requests: int64(len(f.Requests()))} }
