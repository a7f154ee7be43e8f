package openai

import (
	"iter"
	"net/http"
	"slices"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// A dialect is what differs between the two routes that generate. Its methods return entries of "choices".
type dialect interface {
	whole(portion) object
	opening(choice int) object // unless it is nil, every choice's is sent before anything else
	chunks(portion) []object
}

// A portion is a choice's whole answer, or a part of a streamed one.
type portion struct {
	choice     int
	first      bool
	text       string
	reasoning  string
	calls      []llm.ToolCall      // of a whole answer
	callPieces []llm.ToolCallDelta // of a part
	hasTokens  bool
	tokens     iter.Seq[llm.Token]
	prompt     iter.Seq[llm.Token] // its scored tokens
	finish     any                 // the reason, or nil before the end
}

// A response is the state of one request's answer.
type response struct {
	x       *httpapi.Exchange
	request *request

	prompts, answers []transcript
	begun            []bool
	results          []*llm.Result
}

// generate serves a route whose requests parse reads. It sends nothing before the model's first chunk, so that a refusal
// gets its own status code.
func generate(x *httpapi.Exchange, parse parser) error {
	request, err := accept(x, parse)
	if err != nil {
		return err
	}
	r := &response{
		x: x, request: request,
		prompts: make([]transcript, len(request.Prompts)), answers: make([]transcript, request.answers()),
		begun: make([]bool, request.answers()), results: make([]*llm.Result, request.answers()),
	}
	for piece, err := range x.Run(request.Request) {
		if err == nil {
			err = r.take(piece)
		}
		if err != nil {
			return request.blame(err)
		}
	}
	if request.stream {
		return r.endStream()
	}
	return r.sendWhole()
}

func (r *response) take(piece llm.Piece) error {
	if piece.InPrompt {
		return r.hold(&r.prompts[piece.Choice/r.request.Choices], piece.Chunk)
	}
	if r.request.PromptLogprobs && piece.EndOfTurn != nil {
		piece.Tokens = []llm.Token{*piece.EndOfTurn} // lm-eval takes the last entry to be the generated token, whichever it is
	}
	first := !r.begun[piece.Choice]
	r.begun[piece.Choice], r.results[piece.Choice] = true, piece.Result
	if r.request.stream {
		return r.sendChunks(piece, first)
	}
	return r.hold(&r.answers[piece.Choice], piece.Chunk)
}

// hold adds a chunk to a transcript.
func (r *response) hold(t *transcript, chunk llm.Chunk) error {
	if !r.request.Options.Logprobs {
		chunk.Tokens = nil
	}
	return r.x.Hold(t.add(chunk))
}

func (r *response) envelope(kind string, choices, usage any) object {
	o := object{"id": r.request.idPrefix + r.x.ID, "object": kind, "created": r.x.Started.Unix(), "model": r.x.Name, "choices": choices}
	if usage != nil || r.request.includeUsage {
		o["usage"] = usage
	}
	return o
}

func (r *response) scoredPrompt(choice int) iter.Seq[llm.Token] {
	return r.prompts[choice/r.request.Choices].tokens(r.x.Model.Tokenizer())
}

func (r *response) sendWhole() error {
	choices := func(yield func(any) bool) {
		for i := range r.answers {
			t := &r.answers[i]
			p := portion{
				choice: i, first: true, text: t.Text(), reasoning: t.Reasoning(), calls: t.Calls(),
				tokens: t.tokens(r.x.Model.Tokenizer()), prompt: r.scoredPrompt(i), finish: r.results[i].FinishReason,
			}
			if !yield(r.request.dialect.whole(p)) {
				return
			}
			_ = r.x.Hold(-t.bytes) // which cannot fail
			*t = transcript{}
		}
	}
	return r.x.SendJSON(http.StatusOK, r.envelope(r.request.wholeKind, httpapi.List(choices), r.usage()))
}

func (r *response) sendChunks(piece llm.Piece, first bool) error {
	var chunks []object
	if !r.x.Streaming() { // the official clients take a choice's first chunk to be that of the next index
		for choice := range r.begun {
			if opening := r.request.dialect.opening(choice); opening != nil {
				chunks = append(chunks, opening)
			}
		}
	}
	p := portion{
		choice: piece.Choice, first: first, text: piece.Text, reasoning: piece.Reasoning, callPieces: piece.ToolCalls,
		hasTokens: len(piece.Tokens) > 0, tokens: slices.Values(piece.Tokens), prompt: r.scoredPrompt(piece.Choice),
	}
	if piece.Result != nil {
		p.finish = piece.Result.FinishReason
	}
	for _, chunk := range append(chunks, r.request.dialect.chunks(p)...) {
		if err := r.x.SendEvent("", r.envelope(r.request.chunkKind, []any{chunk}, nil)); err != nil {
			return err
		}
	}
	return nil
}

func (r *response) endStream() error {
	if r.request.includeUsage {
		if err := r.x.SendEvent("", r.envelope(r.request.chunkKind, []any{}, r.usage())); err != nil {
			return err
		}
	}
	return r.x.SendData("[DONE]")
}

// usage counts a prompt once, however many choices it has.
func (r *response) usage() object {
	var total llm.Usage
	for i, result := range r.results {
		total.CompletionTokens += result.Usage.CompletionTokens
		total.ReasoningTokens += result.Usage.ReasoningTokens
		if i%r.request.Choices == 0 {
			total.PromptTokens += result.Usage.PromptTokens
			total.CachedTokens += result.Usage.CachedTokens
		}
	}
	usage := object{
		"prompt_tokens":         total.PromptTokens,
		"completion_tokens":     total.CompletionTokens,
		"total_tokens":          total.PromptTokens + total.CompletionTokens,
		"prompt_tokens_details": object{"cached_tokens": total.CachedTokens},
	}
	if _, isChat := r.request.dialect.(*chatDialect); isChat {
		usage["completion_tokens_details"] = object{"reasoning_tokens": total.ReasoningTokens}
	}
	return usage
}
