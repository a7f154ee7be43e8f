package llm

import (
	"time"

	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// answer turns a sequence's events into chunks. It runs on the reader's goroutine, so that text
// costs the batch nothing.
type answer struct {
	tokenizer    *tokenizer.Tokenizer // nil, like decoder, if the model has none
	decoder      *tokenizer.Decoder
	channels     *chat.Channels // nil unless this is a chat with a model that has them
	stops        stopFilter
	prompt       []int32
	logprobs     bool
	scoresPrompt bool // and has yet to report its first token

	generated         int
	first, last       time.Time
	endOfTurn         *Token
	stopped, finished bool
}

// newAnswer starts an answer. continues says that it carries on the prompt's text.
func newAnswer(t *tokenizer.Tokenizer, opt *GenerateOptions, prompt []int32, continues bool) answer {
	a := answer{tokenizer: t, stops: stopFilter{stops: opt.Stop}, prompt: prompt, logprobs: opt.wantsLogprobs()}
	if t != nil {
		a.decoder = t.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true, Continue: continues})
		if !continues {
			a.channels = chat.NewChannels(t)
		}
	}
	return a
}

// openPrompt returns, once, the first token of a scored prompt. The engine has no event for it, as nothing predicts it.
func (a *answer) openPrompt() (Chunk, bool) {
	if !a.scoresPrompt {
		return Chunk{}, false
	}
	a.scoresPrompt = false
	return Chunk{Tokens: []Token{a.spelt(a.prompt[0], 0)}}, true
}

// add takes the next event, and reports whether it makes a chunk.
func (a *answer) add(e *engine.Event) (Chunk, bool) {
	if e.End {
		return Chunk{}, false
	}
	if e.InPrompt {
		return Chunk{Tokens: []Token{a.scored(e)}}, true
	}
	if a.last = e.At; a.first.IsZero() {
		a.first = e.At
	}
	a.generated++
	chunk := Chunk{Tokens: []Token{{ID: e.ID}}}
	if a.logprobs {
		chunk.Tokens[0] = a.scored(e)
	}
	if e.Stop {
		a.endOfTurn, a.stopped = &chunk.Tokens[0], true
		return Chunk{}, false
	}
	if a.decoder != nil {
		chunk.Text = a.pass(e.ID)
		a.stopped = a.stops.found
	}
	return chunk, true
}

// pass returns the text that a token makes safe to send.
func (a *answer) pass(id int32) string {
	text := a.decoder.Next(id)
	if a.channels != nil {
		text = a.channels.Next(id, text)
	}
	if text != "" || len(a.stops.stops) == 0 {
		return a.stops.pass(text)
	}
	isSpecial := a.tokenizer.Decode([]int32{id}, tokenizer.DecodeOptions{SkipSpecial: true, Continue: true}) == ""
	if !isSpecial {
		return ""
	}
	return a.stops.passSpecial(string(a.tokenizer.Bytes(id)))
}

func (a *answer) scored(e *engine.Event) Token {
	token := a.spelt(e.ID, e.Logprob)
	if len(e.Top) > 0 {
		token.Top = make([]Token, len(e.Top))
	}
	for i, other := range e.Top {
		token.Top[i] = a.spelt(other.ID, other.Logprob)
	}
	return token
}

func (a *answer) spelt(id int32, logprob float64) Token {
	token := Token{ID: id, Logprob: logprob}
	if a.tokenizer != nil {
		token.Text = string(a.tokenizer.Bytes(id))
	}
	return token
}

// finish returns the last chunk, with whatever text was held back.
func (a *answer) finish(job *engine.Job, seq *engine.Sequence) Chunk {
	a.finished = true
	r := &Result{
		FinishReason: FinishLength,
		Usage:        Usage{PromptTokens: len(a.prompt), CachedTokens: seq.Cached, CompletionTokens: a.generated},
	}
	last := Chunk{Result: r}
	if a.decoder != nil && !a.stops.found {
		last.Text = a.stops.pass(a.decoder.Flush())
		last.Text += a.stops.flush()
	}
	if a.stopped || a.stops.found {
		r.FinishReason = FinishStop
	}
	r.Timings.Queue = seq.Admitted.Sub(job.Submitted)
	if a.generated > 0 {
		r.Timings.Prompt = a.first.Sub(seq.Admitted)
		r.Timings.Decode = a.last.Sub(a.first)
	}
	return last
}
