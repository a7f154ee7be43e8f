package llm

import (
	"strings"
	"time"

	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// answer turns a sequence's events into chunks. It runs on the reader's goroutine, so that text
// costs the batch nothing.
type answer struct {
	tokenizer *tokenizer.Tokenizer // nil, like decoder, if the model has none
	decoder   *tokenizer.Decoder
	stops     stopFilter
	logprobs  bool

	text        strings.Builder
	result      Result
	first, last time.Time
	stopped     bool
}

func newAnswer(t *tokenizer.Tokenizer, opt *GenerateOptions, promptTokens int, continues bool) *answer {
	a := &answer{tokenizer: t, stops: stopFilter{stops: opt.Stop}, logprobs: opt.wantsLogprobs()}
	a.result.Usage.PromptTokens = promptTokens
	if t != nil {
		a.decoder = t.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true, Continue: continues})
	}
	return a
}

// add takes the next event, and reports whether it makes a chunk.
func (a *answer) add(e *engine.Event) (Chunk, bool) {
	if a.last = e.At; a.first.IsZero() {
		a.first = e.At
	}
	a.result.Usage.CompletionTokens++
	if e.Stop {
		a.stopped = true
		return Chunk{}, false
	}
	token := a.token(e.ID, e.Logprob)
	for _, other := range e.Top {
		token.Top = append(token.Top, a.token(other.ID, other.Logprob))
	}
	a.result.Tokens = append(a.result.Tokens, token)
	n := len(a.result.Tokens)
	chunk := Chunk{Tokens: a.result.Tokens[n-1 : n : n]}
	if a.decoder != nil {
		chunk.Text, a.stopped = a.stops.pass(a.decoder.Next(e.ID))
		a.text.WriteString(chunk.Text)
	}
	return chunk, true
}

func (a *answer) token(id int32, logprob float64) Token {
	token := Token{ID: id, Logprob: logprob}
	if a.logprobs && a.tokenizer != nil {
		token.Text = string(a.tokenizer.Bytes(id))
	}
	return token
}

// finish returns the last chunk, with whatever text was held back.
func (a *answer) finish(q *engine.Sequence) Chunk {
	r := &a.result
	last := Chunk{Result: r}
	if a.decoder != nil && !a.stops.found {
		text, found := a.stops.pass(a.decoder.Flush())
		last.Text, a.stopped = text+a.stops.held, a.stopped || found
		a.text.WriteString(last.Text)
	}
	if r.FinishReason = FinishLength; a.stopped {
		r.FinishReason = FinishStop
	}
	r.Text, r.Usage.CachedTokens = a.text.String(), q.Cached
	r.Timings = Timings{Queue: q.Admitted.Sub(q.Submitted), Prompt: a.first.Sub(q.Admitted), Decode: a.last.Sub(a.first)}
	return last
}

// stopFilter passes on text up to the first stop string, holding back what may be the start of one.
type stopFilter struct {
	stops []string
	held  string
	found bool
}

// pass takes the next text, and returns what is now safe to send and whether a stop string has appeared.
func (f *stopFilter) pass(text string) (safe string, found bool) {
	text = f.held + text
	end := len(text)
	for _, stop := range f.stops {
		if at := strings.Index(text, stop); at >= 0 {
			end, f.found = min(end, at), true
		}
	}
	if f.found {
		f.held = ""
		return text[:end], true
	}
	for _, stop := range f.stops {
		for at := max(len(text)-len(stop)+1, 0); at < end; at++ {
			if strings.HasPrefix(stop, text[at:]) {
				end = at
			}
		}
	}
	f.held = text[end:]
	return text[:end], false
}
