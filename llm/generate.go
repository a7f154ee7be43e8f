package llm

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
)

// Chat answers a conversation, which the model's chat template turns into a prompt.
func (m *Model) Chat(ctx context.Context, messages []Message, opt GenerateOptions) Stream {
	return Chat(ctx, m, messages, opt)
}

// Generate continues a text, with no chat template. It adds BOS if the model expects one, and a
// special token written in the prompt is that token: pass text from strangers to [Model.Chat].
func (m *Model) Generate(ctx context.Context, prompt string, opt GenerateOptions) Stream {
	return stream(ctx, m, Prompt{Text: prompt}, opt)
}

// GenerateTokens continues a list of ids, to which it adds nothing. It needs no tokenizer.
func (m *Model) GenerateTokens(ctx context.Context, prompt []int32, opt GenerateOptions) Stream {
	if prompt == nil {
		prompt = []int32{} // still a list of ids, and refused as one
	}
	return stream(ctx, m, Prompt{Tokens: prompt}, opt)
}

// Logits yields the logits that follow each of tokens[from:], a new slice for each. Pass
// len(tokens)-1 for the last position alone. It shares the batch with other requests, but never
// their prefixes. An error is the last pair.
func (m *Model) Logits(ctx context.Context, tokens []int32, from int) iter.Seq2[[]float32, error] {
	return func(yield func([]float32, error) bool) {
		if err := cmp.Or(m.checkTask(TaskGenerate), m.checkScored(tokens, from)); err != nil {
			yield(nil, err)
			return
		}
		tokens := slices.Clone(tokens)
		// The positions go in pieces, each a request that finds the pages of the last, so that a slow
		// reader neither holds pages nor piles up logits.
		r := engine.Request{Score: true, ScoreFrom: from, ScoreLength: len(tokens), Scope: m.newScope()}
		piece := m.limits.LogitRows / weft.PageSize * weft.PageSize
		for stays := true; stays && r.ScoreFrom < len(tokens); r.ScoreFrom = len(r.Prompt) {
			r.Prompt = tokens[:min(r.ScoreFrom/weft.PageSize*weft.PageSize+piece, len(tokens))]
			err := m.score(ctx, r, func(event *engine.Event) bool {
				stays = event.End || yield(event.Logits, nil)
				return stays
			})
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (m *Model) score(ctx context.Context, r engine.Request, take func(*engine.Event) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	job, err := m.engine.Submit(r)
	if err != nil {
		return err
	}
	return follow(ctx, job, take)
}

func (m *Model) checkScored(tokens []int32, from int) error {
	if err := m.checkTokens(tokens); err != nil {
		return err
	}
	if from < 0 || from >= len(tokens) {
		return invalid("the first position is %d, but there are %d tokens", from, len(tokens))
	}
	if len(tokens) > m.info.Context {
		return m.tooLong(len(tokens), 0)
	}
	return nil
}
