package langchaingo

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	"github.com/tmc/langchaingo/llms"

	"github.com/weft/weft/llm"
)

// constraintKey is where WithConstraint leaves its value in a call's metadata.
const constraintKey = "weft:constraint"

// WithConstraint holds the answer of one call to a schema, a pattern or a list of choices.
func WithConstraint(c llm.Constraint) llms.CallOption {
	return func(o *llms.CallOptions) {
		metadata := map[string]any{} // the old map may be the caller's
		maps.Copy(metadata, o.Metadata)
		metadata[constraintKey] = c
		o.Metadata = metadata
	}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", llm.ErrInvalid, fmt.Errorf(format, args...))
}

// applyOptions lays a call's options over opt, and returns them. The model's name is ignored, since a runner is one model.
func applyOptions(opt *llm.GenerateOptions, options []llms.CallOption) (*llms.CallOptions, error) {
	// The options are written over the defaults, since a 0 would not tell afterwards whether it was asked for.
	call := &llms.CallOptions{
		MaxTokens: opt.MaxTokens, StopWords: opt.Stop, Temperature: math.NaN(), TopK: opt.TopK, TopP: opt.TopP,
		RepetitionPenalty: opt.RepeatPenalty, PresencePenalty: opt.PresencePenalty, FrequencyPenalty: opt.FrequencyPenalty,
	}
	for _, option := range options {
		option(call)
		if c, ok := call.Metadata[constraintKey].(llm.Constraint); ok { // now, since a later option may replace the metadata
			opt.Constraint = c
		}
	}
	switch {
	case call.MinLength != 0 || call.MaxLength != 0:
		return nil, invalid("WithMinLength and WithMaxLength are not supported: use WithMaxTokens")
	case call.WebSearchOptions != nil:
		return nil, invalid("WithWebSearch is not supported")
	}
	applySampling(opt, call)
	if err := applyFormat(opt, call); err != nil {
		return nil, err
	}
	if err := applyThinking(&opt.Reasoning, llms.GetThinkingConfig(call)); err != nil {
		return nil, err
	}
	return call, applyTools(opt, call)
}

func applySampling(opt *llm.GenerateOptions, call *llms.CallOptions) {
	opt.MaxTokens, opt.Stop, opt.TopK, opt.TopP = call.MaxTokens, call.StopWords, call.TopK, call.TopP
	opt.RepeatPenalty, opt.PresencePenalty, opt.FrequencyPenalty = call.RepetitionPenalty, call.PresencePenalty, call.FrequencyPenalty
	if !math.IsNaN(call.Temperature) {
		opt.Temperature = call.Temperature
	}
	if call.Temperature == 0 && opt.SuggestedSampling {
		opt.TopK = 1 // greedy, though the model's own temperature takes the place of a 0
	}
	if call.Seed != 0 {
		opt.Seed = new(int64(call.Seed))
	}
}

// applyFormat turns on JSON mode, unless a schema already says more.
func applyFormat(opt *llm.GenerateOptions, call *llms.CallOptions) error {
	const plain, asJSON = "text/plain", "application/json"
	format := cmp.Or(call.ResponseMIMEType, plain)
	if format != plain && format != asJSON {
		return invalid("the response's MIME type is %.40q; want %s or %s", format, plain, asJSON)
	}
	if (call.JSONMode || format == asJSON) && len(opt.Constraint.Schema) == 0 {
		opt.Constraint.JSON = true
	}
	return nil
}

func applyThinking(reasoning *llm.Reasoning, config *llms.ThinkingConfig) error {
	if config == nil {
		return nil
	}
	switch level := cmp.Or(string(config.Effort), string(config.Mode)); {
	case config.Mode == llms.ThinkingModeNone || level == "none":
		*reasoning = llm.Reasoning{Off: true}
		return nil
	case level == "low" || level == "medium" || level == "high":
		reasoning.Off, reasoning.Effort = false, level
	case level == "xhigh" || level == "max":
		reasoning.Off, reasoning.Effort = false, "high"
	case level != "" && level != "auto":
		return invalid("the thinking mode or effort is %.40q; want none, auto, low, medium, high, xhigh or max", level)
	}
	if config.BudgetTokens != 0 {
		reasoning.Off, reasoning.Budget = false, config.BudgetTokens
	}
	return nil
}
