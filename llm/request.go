package llm

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"unicode/utf8"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/sample"
	"github.com/weft/weft/tokenizer"
)

const (
	maxTopLogprobs = 100
	maxStops       = 256
	maxStopBytes   = 1024
	maxSetting     = 1e30 // keeps the arithmetic on logits within float32
)

// request checks a prompt and its options, and puts them in the engine's terms.
func (m *Model) request(prompt []int32, opt *GenerateOptions) (engine.Request, error) {
	if err := cmp.Or(opt.check(), m.checkTokens(prompt), m.checkFit(len(prompt), opt.MaxTokens)); err != nil {
		return engine.Request{}, err
	}
	if len(opt.Stop) > 0 && m.text.tokenizer == nil {
		return engine.Request{}, invalid("Stop needs text, but %w", tokenizer.ErrNotFound)
	}
	bias, err := m.bias(opt.LogitBias)
	r := engine.Request{
		Prompt:    prompt,
		MaxTokens: min(cmp.Or(opt.MaxTokens, math.MaxInt), m.info.Context-len(prompt)),
		Penalties: sample.Penalties{
			Repeat: float32(opt.RepeatPenalty), Presence: float32(opt.PresencePenalty), Frequency: float32(opt.FrequencyPenalty), Bias: bias,
		},
		Logprobs: opt.wantsLogprobs(), Top: opt.TopLogprobs, Private: opt.NoPrefixCache,
	}
	if !opt.IgnoreEOS {
		r.StopIDs = m.stopIDs
	}
	if temperature := float32(opt.Temperature); temperature > 0 {
		r.Draw = weft.Draw{Temperature: temperature, TopK: opt.TopK, TopP: float32(opt.TopP), MinP: float32(opt.MinP)}
		if opt.TopP > 0 && r.Draw.TopP == 0 { // too small for float32, which must not turn it off
			r.Draw.TopK = 1
		}
		if r.Seed = rand.Uint64(); opt.Seed != nil {
			r.Seed = uint64(*opt.Seed)
		}
	}
	return r, err
}

func (o *GenerateOptions) wantsLogprobs() bool { return o.Logprobs || o.TopLogprobs > 0 }

func (o *GenerateOptions) check() error {
	for _, s := range []struct {
		name          string
		value, lo, hi float64
		want          string
	}{
		{"MaxTokens", float64(o.MaxTokens), 0, math.Inf(1), "0 or more"},
		{"Temperature", o.Temperature, 0, maxSetting, "0 or more, and finite"},
		{"TopK", float64(o.TopK), 0, math.Inf(1), "0 or more"},
		{"TopP", o.TopP, 0, 1, "0 to 1"},
		{"MinP", o.MinP, 0, 1, "0 to 1"},
		{"RepeatPenalty", o.RepeatPenalty, 0, maxSetting, "0 or more, and finite"},
		{"PresencePenalty", o.PresencePenalty, -maxSetting, maxSetting, "a finite number"},
		{"FrequencyPenalty", o.FrequencyPenalty, -maxSetting, maxSetting, "a finite number"},
		{"TopLogprobs", float64(o.TopLogprobs), 0, maxTopLogprobs, "0 to 100"},
		{"the number of stop strings", float64(len(o.Stop)), 0, maxStops, "at most 256"},
	} {
		if !(s.value >= s.lo && s.value <= s.hi) {
			return invalid("%s is %v; want %s", s.name, s.value, s.want)
		}
	}
	for i, stop := range o.Stop {
		if stop == "" || len(stop) > maxStopBytes || !utf8.ValidString(stop) {
			return invalid("stop string %d must be 1 to %d bytes of UTF-8", i, maxStopBytes)
		}
	}
	return nil
}

func (m *Model) checkTokens(tokens []int32) error {
	if len(tokens) == 0 {
		return invalid("the prompt is empty")
	}
	for i, id := range tokens {
		if id < 0 || int(id) >= m.info.Vocabulary {
			return invalid("token %d of the prompt is %d, but the model's ids are 0 to %d", i, id, m.info.Vocabulary-1)
		}
	}
	return nil
}

// checkFit refuses a prompt that leaves no room for an answer. An answer may end at the model's own
// limit, but one of a stated length is never cut short for want of pages.
func (m *Model) checkFit(prompt, maxTokens int) error {
	switch room := m.info.Context - prompt; {
	case room < 1:
		return fmt.Errorf("%w: the prompt has %d tokens, and %s", ErrContextLength, prompt, m.contextText())
	case maxTokens > room && m.cacheLimited:
		return fmt.Errorf("%w: the prompt has %d tokens and the answer up to %d, and %s", ErrContextLength, prompt, maxTokens, m.contextText())
	}
	return nil
}

func (m *Model) contextText() string {
	if m.cacheLimited {
		return fmt.Sprintf("the key/value cache has room for a context of %d", m.info.Context)
	}
	return fmt.Sprintf("the context holds %d", m.info.Context)
}

func (m *Model) bias(bias map[int32]float64) (map[int32]float32, error) {
	out := make(map[int32]float32, len(bias))
	forbidden := 0
	for id, value := range bias {
		switch {
		case id < 0 || int(id) >= m.info.Vocabulary:
			return nil, invalid("LogitBias names token %d, but the model's ids are 0 to %d", id, m.info.Vocabulary-1)
		case !(value <= maxSetting):
			return nil, invalid("LogitBias of token %d is %v", id, value)
		case value < -maxSetting:
			value = math.Inf(-1)
			forbidden++
		}
		out[id] = float32(value)
	}
	if forbidden == m.info.Vocabulary {
		return nil, invalid("LogitBias forbids every token")
	}
	return out, nil
}
