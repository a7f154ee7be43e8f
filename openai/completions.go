package openai

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/weft/weft/llm"
)

// defaultCompletionTokens is OpenAI's default for this route alone.
const defaultCompletionTokens = 16

type textRequest struct {
	request
	// The prompts, in one form or the other.
	texts []string
	ids   [][]int32
	echo  bool
	// offsets holds, for each choice, the characters in its tokens so far.
	offsets []int
}

func parseText(body []byte) (*textRequest, error) {
	f, err := parseBody(body)
	if err != nil {
		return nil, err
	}
	r := &textRequest{request: parseRequest(f, defaultCompletionTokens), echo: f.flag("echo")}
	r.parsePrompt(f)
	f.lack("suffix", `""`)
	if f.integer("best_of", 1, 1, maxChoices) > r.n {
		f.reject("unsupported_parameter", "best_of", "is not supported by this server")
	}
	if top := f.integer("logprobs", -1, 0, maxTopLogprobs); top >= 0 {
		r.options.Logprobs, r.options.TopLogprobs = true, top
	}
	if r.echo && (r.options.Logprobs || r.ids != nil) {
		f.reject("unsupported_parameter", "echo", "is not supported by this server together with 'logprobs' or a prompt of token ids")
	}
	return r, f.done()
}

func (r *textRequest) parsePrompt(f fields) {
	f.need("prompt")
	raw := f.raw("prompt")
	if texts, ok := oneOrMany[string](raw); ok {
		r.texts = texts
	} else if r.ids, ok = oneOrMany[[]int32](raw); !ok || bytes.Contains(raw, []byte("null")) { // it would be read as token 0
		f.reject("invalid_type", "prompt", "must be a string, a list of token ids, or a list of either")
	}
	choices := (len(r.texts) + len(r.ids)) * r.n
	if choices == 0 || choices > maxChoices {
		f.reject("invalid_value", "prompt", "and 'n' ask for %d choices, which must be from 1 to %d", choices, maxChoices)
		return
	}
	r.offsets = make([]int, choices)
	if r.texts != nil {
		for choice := range r.offsets {
			r.offsets[choice] = utf8.RuneCountInString(r.texts[choice/r.n])
		}
	}
}

func (h *Handler) completions(x *exchange) error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	r, err := parseText(body)
	if err != nil {
		return err
	}
	return h.complete(x, r.request, completion{
		idPrefix: "cmpl-", object: "text_completion", chunkObject: "text_completion",
		choices: len(r.offsets),
		start: func(ctx context.Context, choice int) llm.Stream {
			if r.ids != nil {
				return h.model.GenerateTokens(ctx, r.ids[choice/r.n], r.optionsFor(choice))
			}
			return h.model.Generate(ctx, r.texts[choice/r.n], r.optionsFor(choice))
		},
		whole: func(choice int, result *llm.Result) object {
			return r.pieces(choice, true, llm.Chunk{Text: result.Text, Tokens: result.Tokens, Result: result})[0]
		},
		pieces: r.pieces,
	})
}

func (r *textRequest) pieces(choice int, first bool, chunk llm.Chunk) []object {
	if first && r.echo {
		chunk.Text = r.texts[choice/r.n] + chunk.Text
	}
	var finish any
	if chunk.Result != nil {
		finish = chunk.Result.FinishReason
	} else if chunk.Text == "" && !r.options.Logprobs {
		return nil
	}
	return []object{{"index": choice, "text": chunk.Text, "logprobs": r.logprobs(choice, chunk.Tokens), "finish_reason": finish}}
}

func (r *textRequest) logprobs(choice int, tokens []llm.Token) any {
	if !r.options.Logprobs {
		return nil
	}
	n := len(tokens)
	texts, values, tops, offsets := make([]string, n), make([]float64, n), make([]map[string]float64, n), make([]int, n)
	for i, token := range tokens {
		texts[i], values[i], offsets[i] = tokenText(token), logprob(token), r.offsets[choice]
		tops[i] = map[string]float64{texts[i]: values[i]} // the chosen token is always listed
		for _, alternative := range token.Top {
			if _, listed := tops[i][tokenText(alternative)]; !listed {
				tops[i][tokenText(alternative)] = logprob(alternative)
			}
		}
		for _, b := range []byte(token.Text) {
			if utf8.RuneStart(b) { // so a character split over tokens counts once
				r.offsets[choice]++
			}
		}
	}
	return object{"tokens": texts, "token_logprobs": values, "top_logprobs": tops, "text_offset": offsets}
}
