package llm

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
)

// Chat answers a conversation, which the model's chat template turns into a prompt.
func (m *Model) Chat(ctx context.Context, messages []Message, opt GenerateOptions) Stream {
	return m.stream(ctx, opt, false, func() ([]int32, error) { return m.text.encodeChat(messages, opt.TemplateVars) })
}

// Generate continues a text, with no chat template. It adds BOS if the model expects one, and a
// special token written in the prompt is that token: pass text from strangers to [Model.Chat].
func (m *Model) Generate(ctx context.Context, prompt string, opt GenerateOptions) Stream {
	return m.stream(ctx, opt, true, func() ([]int32, error) { return m.text.encode(prompt) })
}

// GenerateTokens continues a list of ids, to which it adds nothing. It needs no tokenizer.
func (m *Model) GenerateTokens(ctx context.Context, prompt []int32, opt GenerateOptions) Stream {
	return m.stream(ctx, opt, true, func() ([]int32, error) { return slices.Clone(prompt), nil })
}

// stream makes the iterator for a request. continues says that the answer carries on the prompt's text.
func (m *Model) stream(ctx context.Context, opt GenerateOptions, continues bool, encode func() ([]int32, error)) Stream {
	return func(yield func(Chunk, error) bool) {
		prompt, err := encode()
		if err != nil {
			yield(Chunk{}, err)
			return
		}
		request, err := m.request(prompt, &opt)
		if err != nil {
			yield(Chunk{}, err)
			return
		}
		a := newAnswer(m.text.tokenizer, &opt, len(prompt), continues)
		stays := true
		q, err := m.run(ctx, request, func(q *engine.Sequence, event *engine.Event) bool {
			chunk, ok := a.add(event)
			if a.stopped {
				q.Cancel() // before the caller's loop, which may be slow
			}
			stays = !ok || yield(chunk, nil)
			return stays && !a.stopped
		})
		switch {
		case !stays:
			m.log.DebugContext(ctx, "request abandoned", "prompt_tokens", len(prompt))
		case err != nil:
			m.log.DebugContext(ctx, "request failed", "prompt_tokens", len(prompt), "error", err)
			yield(Chunk{}, err)
		default:
			last := a.finish(q)
			r := last.Result
			m.log.DebugContext(ctx, "request finished", "reason", r.FinishReason, "prompt_tokens", r.Usage.PromptTokens,
				"cached_tokens", r.Usage.CachedTokens, "completion_tokens", r.Usage.CompletionTokens,
				"queue", r.Timings.Queue, "prompt", r.Timings.Prompt, "decode", r.Timings.Decode)
			yield(last, nil)
		}
	}
}

// run submits a request and hands each of its events to take, until that returns false.
func (m *Model) run(ctx context.Context, r engine.Request, take func(*engine.Sequence, *engine.Event) bool) (*engine.Sequence, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	q, err := m.engine.Submit(r)
	if err != nil {
		return nil, err
	}
	defer q.Cancel()
	defer context.AfterFunc(ctx, q.Cancel)() // the caller may be stuck in its loop when ctx ends
	var events []engine.Event
	for done := false; !done; {
		events, done, err = q.Next(ctx, events)
		for i := range events {
			if ctx.Err() != nil {
				return q, ctx.Err()
			}
			if !take(q, &events[i]) {
				return q, nil
			}
		}
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err() // the engine knows only that it was cancelled
	}
	return q, err
}

// Logits yields the logits that follow each of tokens[from:], a new slice for each. Pass
// len(tokens)-1 for the last position alone. It shares the batch with other requests, but never
// their prefixes. An error is the last pair.
func (m *Model) Logits(ctx context.Context, tokens []int32, from int) iter.Seq2[[]float32, error] {
	return func(yield func([]float32, error) bool) {
		tokens := slices.Clone(tokens)
		if err := m.checkScored(tokens, from); err != nil {
			yield(nil, err)
			return
		}
		// The positions go in pieces, each a request that finds the pages of the last, so that a slow
		// reader neither holds pages nor piles up logits.
		r := engine.Request{Score: true, ScoreFrom: from, Scope: m.scopes.Add(1) | 1<<31}
		piece := m.limits.LogitRows / weft.PageSize * weft.PageSize
		for stays := true; stays && r.ScoreFrom < len(tokens); r.ScoreFrom = len(r.Prompt) {
			r.Prompt = tokens[:min(r.ScoreFrom/weft.PageSize*weft.PageSize+piece, len(tokens))]
			_, err := m.run(ctx, r, func(_ *engine.Sequence, event *engine.Event) bool {
				stays = yield(event.Logits, nil)
				return stays
			})
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (m *Model) checkScored(tokens []int32, from int) error {
	if err := m.checkTokens(tokens); err != nil {
		return err
	}
	if from < 0 || from >= len(tokens) {
		return invalid("the first position is %d, but there are %d tokens", from, len(tokens))
	}
	if len(tokens) > m.info.Context {
		return fmt.Errorf("%w: there are %d tokens, and %s", ErrContextLength, len(tokens), m.contextText())
	}
	return nil
}
