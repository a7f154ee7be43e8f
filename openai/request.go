package openai

import (
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/weft/weft/llm"
)

const (
	maxChoices     = 128 // n, times the number of prompts
	maxStops       = 64
	maxStopBytes   = 1024
	maxTopLogprobs = 20
	maxBias        = 100
)

// A request holds what both kinds of completion take.
type request struct {
	llm.Request
	model        string
	stream       bool
	includeUsage bool

	dialect              dialect
	idPrefix             string
	wholeKind, chunkKind string // what "object" says
}

func (r *request) answers() int { return len(r.Prompts) * r.Choices }

// accept reads and checks a request, the cheapest checks first.
func (h *Handler) accept(x *exchange, parse func(fields) *request) (*request, error) {
	if refused := h.model.Admits(1); refused != nil {
		_ = x.skipBody() // the first fault is the one to report
		return nil, refused
	}
	body, err := x.readBody()
	if err != nil {
		return nil, err
	}
	if x.ctx.Err() != nil {
		return nil, x.ctx.Err()
	}
	f, err := parseBody(body, h.options.Strict)
	if err != nil {
		return nil, err
	}
	r := parse(f)
	refuseLacking(f)
	if f.done(); f.failed() {
		return nil, f.err
	}
	h.reportUnknown(x, f.unknown)
	if err := h.checkModel(r.model); err != nil {
		return nil, err
	}
	if err := h.model.Admits(r.answers()); errors.Is(err, llm.ErrInvalid) {
		return nil, refusal(http.StatusBadRequest, "invalid_value", "n", "'n', times the number of prompts, is too large for this server: %v", err)
	} else if err != nil {
		return nil, err
	}
	return r, r.fitTranscripts(h.model.Info().Context)
}

// parseRequest reads the members that both routes have. An answer has defaultTokens, or no limit if that is -1.
func parseRequest(f fields, defaultTokens int) *request {
	r := &request{model: f.text("model"), stream: f.flag("stream")}
	r.Choices = f.integer("n", 1, 1, maxChoices)
	if f.integer("best_of", 1, 1, maxChoices) > r.Choices {
		f.reject("unsupported_parameter", "best_of", "is not supported by this server")
	}
	if raw := f.raw("stream_options"); raw != nil {
		options := f.child("stream_options", raw)
		r.includeUsage = options.flag("include_usage")
		options.lack("include_obfuscation", "false")
		options.done()
	}
	r.Options = parseSampling(f)
	o := &r.Options
	maxTokens := f.integer("max_tokens", defaultTokens, -1, math.MaxInt32) // -1 is llama.cpp's "no limit"
	maxTokens = f.integer("max_completion_tokens", maxTokens, -1, math.MaxInt32)
	o.MaxTokens, r.NoAnswer = max(maxTokens, 0), maxTokens == 0
	o.Stop = parseStop(f)
	o.IgnoreEOS = f.flag("ignore_eos")

	// llama.cpp's way to keep out of the prefix cache, and vLLM's way to keep apart from others in it.
	mayCache := true
	f.take("cache_prompt", "true or false", &mayCache)
	o.NoPrefixCache = f.text("cache_salt") != "" || !mayCache

	// These are for another server's bookkeeping.
	f.skip("user", "metadata", "store", "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_retention", "keep_alive")
	return r
}

func parseSampling(f fields) llm.GenerateOptions {
	o := llm.GenerateOptions{
		Temperature:      f.number("temperature", 1, 0, 2),
		TopP:             f.number("top_p", 1, 0, 1),
		TopK:             max(0, f.integer("top_k", 0, -1, math.MaxInt32)), // -1 is vLLM's "all"
		MinP:             f.number("min_p", 0, 0, 1),
		PresencePenalty:  f.number("presence_penalty", 0, -2, 2),
		FrequencyPenalty: f.number("frequency_penalty", 0, -2, 2),
		RepeatPenalty:    f.number("repetition_penalty", f.number("repeat_penalty", 0, 0, 10), 0, 10),
	}
	if o.TopP == 0 {
		o.Temperature = 0 // the smallest nucleus is the best token, whereas llm reads 0 as "off"
	}
	f.take("seed", "a 64-bit integer", &o.Seed)
	f.take("logit_bias", "an object from token ids to numbers", &o.LogitBias)
	for id, bias := range o.LogitBias {
		if math.Abs(bias) > maxBias {
			f.reject("invalid_value", "logit_bias", "must be from -%d to %d, not %v for token %d", maxBias, maxBias, bias, id)
		}
	}
	return o
}

func parseStop(f fields) []string {
	raw := f.raw("stop")
	if raw == nil {
		return nil
	}
	stops, ok := f.texts("stop", raw, maxStops)
	if !ok {
		f.reject("invalid_type", "stop", "must be a string or a list of strings")
	}
	if slices.ContainsFunc(stops, func(s string) bool { return len(s) > maxStopBytes }) {
		f.reject("invalid_value", "stop", "may hold strings of up to %d bytes", maxStopBytes)
	}
	return slices.DeleteFunc(stops, func(s string) bool { return s == "" })
}
