package openai

import (
	"encoding/json"
	"math"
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
	model        string
	n            int
	stream       bool
	includeUsage bool
	options      llm.GenerateOptions
}

func parseRequest(f fields, defaultMaxTokens int) request {
	r := request{model: f.text("model"), n: f.integer("n", 1, 1, maxChoices), stream: f.flag("stream")}
	if raw := f.raw("stream_options"); raw != nil {
		options := f.child("stream_options", raw)
		r.includeUsage = options.flag("include_usage")
		options.lack("include_obfuscation", "false")
		_ = options.done() // its fault is f's too
	}
	r.options = parseSampling(f)
	r.options.MaxTokens = f.integer("max_tokens", defaultMaxTokens, 1, math.MaxInt32)
	r.options.Stop = parseStop(f)
	r.options.IgnoreEOS = f.flag("ignore_eos")

	// These label a request for OpenAI's bookkeeping and have no bearing on the answer.
	for _, name := range []string{"user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier"} {
		f.raw(name)
	}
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
		RepeatPenalty:    f.number("repetition_penalty", 0, 0, 10),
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
	stops, ok := oneOrMany[string](raw)
	if !ok {
		f.reject("invalid_type", "stop", "must be a string or a list of strings")
	}
	if len(stops) > maxStops || slices.ContainsFunc(stops, func(s string) bool { return len(s) > maxStopBytes }) {
		f.reject("invalid_value", "stop", "may hold %d strings of up to %d bytes", maxStops, maxStopBytes)
	}
	return slices.DeleteFunc(stops, func(s string) bool { return s == "" })
}

func oneOrMany[T any](raw json.RawMessage) ([]T, bool) {
	var one T
	if json.Unmarshal(raw, &one) == nil {
		return []T{one}, true
	}
	var many []T
	return many, json.Unmarshal(raw, &many) == nil
}

// optionsFor gives each of a prompt's n choices its own seed, or they would all be the same.
func (r request) optionsFor(choice int) llm.GenerateOptions {
	o := r.options
	if o.Seed != nil {
		o.Seed = new(*o.Seed + int64(choice%r.n))
	}
	return o
}
