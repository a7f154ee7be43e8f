package openai

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weft/weft/llm"
)

// A completion is what differs between the two routes that generate.
type completion struct {
	idPrefix, object, chunkObject string
	choices                       int
	start                         func(ctx context.Context, choice int) llm.Stream
	// whole and pieces give a choice as an entry of "choices", unstreamed and streamed.
	whole  func(choice int, result *llm.Result) object
	pieces func(choice int, first bool, chunk llm.Chunk) []object
}

// complete sends nothing before the model's first chunk, so that a refusal gets its own status code.
func (h *Handler) complete(x *exchange, r request, c completion) error {
	if err := h.checkModel(r.model); err != nil {
		return err
	}
	envelope := func(kind string, choices []object, usage any) object {
		o := object{"id": c.idPrefix + x.id, "object": kind, "created": x.started.Unix(), "model": h.name, "choices": choices}
		if usage != nil || r.includeUsage {
			o["usage"] = usage
		}
		return o
	}
	results, begun := make([]*llm.Result, c.choices), make([]bool, c.choices)
	for u := range c.run(x.request.Context()) {
		if u.err != nil {
			return u.err
		}
		first := !begun[u.choice]
		begun[u.choice], results[u.choice] = true, u.Result
		h.metrics.observe(time.Since(x.started), first, u.Result)
		if !r.stream {
			continue
		}
		for _, piece := range c.pieces(u.choice, first, u.Chunk) {
			if err := x.sendEvent(envelope(c.chunkObject, []object{piece}, nil)); err != nil {
				return err
			}
		}
	}
	if !r.stream {
		choices := make([]object, len(results))
		for i, result := range results {
			choices[i] = c.whole(i, result)
		}
		return x.sendJSON(http.StatusOK, envelope(c.object, choices, usage(results, r.n)))
	}
	if r.includeUsage {
		if err := x.sendEvent(envelope(c.chunkObject, []object{}, usage(results, r.n))); err != nil {
			return err
		}
	}
	return x.sendRawEvent([]byte("data: [DONE]\n\n"))
}

type update struct {
	llm.Chunk
	choice int
	err    error
}

// run generates all choices at once and yields their chunks as they come.
// Leaving the loop cancels them and waits until they have let go of the model.
func (c completion) run(ctx context.Context) iter.Seq[update] {
	return func(yield func(update) bool) {
		ctx, cancel := context.WithCancel(ctx)
		updates, left := make(chan update), make(chan struct{})
		var producers sync.WaitGroup
		defer func() {
			close(left)
			cancel()
			producers.Wait()
		}()
		for choice := range c.choices {
			producers.Go(func() {
				for chunk, err := range c.start(ctx, choice) {
					select {
					case updates <- update{chunk, choice, err}:
					case <-left:
						return
					}
				}
			})
		}
		for running := c.choices; running > 0; {
			u := <-updates
			if u.err != nil || u.Result != nil {
				running--
			}
			if !yield(u) {
				return
			}
		}
	}
}

// usage counts a prompt once, however many choices it has.
func usage(results []*llm.Result, n int) object {
	var total llm.Usage
	for i, result := range results {
		total.CompletionTokens += result.Usage.CompletionTokens
		if i%n == 0 {
			total.PromptTokens += result.Usage.PromptTokens
			total.CachedTokens += result.Usage.CachedTokens
		}
	}
	return object{
		"prompt_tokens":         total.PromptTokens,
		"completion_tokens":     total.CompletionTokens,
		"total_tokens":          total.PromptTokens + total.CompletionTokens,
		"prompt_tokens_details": object{"cached_tokens": total.CachedTokens},
	}
}

// logprob gives an impossible token OpenAI's stand-in, since JSON has no infinity.
func logprob(token llm.Token) float64 { return max(token.Logprob, -9999) }

// tokenText spells a part of a character as OpenAI does, since JSON holds only whole ones.
func tokenText(token llm.Token) string {
	if utf8.ValidString(token.Text) {
		return token.Text
	}
	var s strings.Builder
	s.WriteString("bytes:")
	for _, b := range []byte(token.Text) {
		fmt.Fprintf(&s, `\x%02x`, b)
	}
	return s.String()
}
