package openai

import (
	"errors"
	"math"
	"net/http"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

const (
	maxChoices     = 128 // n, times the number of prompts
	maxTopLogprobs = 20
)

// A request holds what both kinds of completion take.
type request struct {
	llm.Request
	stream       bool
	includeUsage bool

	params map[string]string // the parameter of each part that the model may refuse: see blame

	dialect              dialect
	idPrefix             string
	wholeKind, chunkKind string // what "object" says
}

func (r *request) answers() int { return len(r.Prompts) * r.Choices }

// A parser reads the members of one route's request.
type parser func(*httpapi.Exchange, fields) *request

// accept reads and checks a request, the cheapest checks first.
func accept(x *httpapi.Exchange, parse parser) (r *request, err error) {
	if err := x.Accept(func(f fields) {
		r = parse(x, f)
		refuseLacking(f, lacking)
	}); err != nil {
		return nil, err
	}
	if err := x.Model.Admits(r.answers()); errors.Is(err, llm.ErrInvalid) {
		return nil, httpapi.Refusal(http.StatusBadRequest, "invalid_value", "n",
			"'n', times the number of prompts, is too large for this server: %v", err)
	} else if err != nil {
		return nil, err
	}
	return r, r.fitTranscripts(x.Model.Info().Context)
}

// parseRequest reads the members that both routes have. An answer has defaultTokens, or no limit if that is -1.
func parseRequest(x *httpapi.Exchange, f fields, defaultTokens int) *request {
	r := &request{stream: f.Flag("stream"), params: map[string]string{}}
	r.Choices = f.Integer("n", 1, 1, maxChoices)
	if f.Integer("best_of", 1, 1, maxChoices) > r.Choices {
		f.Reject("unsupported_parameter", "best_of", "is not supported by this server")
	}
	streamOptions, _ := f.Object("stream_options")
	r.includeUsage = streamOptions.Flag("include_usage")
	streamOptions.Flag("include_obfuscation") // padding for events, which no client reads
	streamOptions.Done()
	r.Options = x.ParseSampling(f)
	o := &r.Options
	maxTokens := f.Integer("max_tokens", defaultTokens, -1, math.MaxInt32) // -1 is llama.cpp's "no limit"
	maxTokens = f.Integer("max_completion_tokens", maxTokens, -1, math.MaxInt32)
	o.MaxTokens, r.NoAnswer = max(maxTokens, 0), maxTokens == 0
	o.Stop = f.Stops("stop")
	o.IgnoreEOS = f.Flag("ignore_eos")

	// llama.cpp's way to keep out of the prefix cache, and vLLM's way to keep apart from others in it.
	mayCache := true
	f.Take("cache_prompt", "true or false", &mayCache)
	o.NoPrefixCache = f.Text("cache_salt") != "" || !mayCache

	// These are for another server's bookkeeping.
	f.Skip("user", "metadata", "store", "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_retention", "keep_alive")
	return r
}
