package httpapi

import (
	"cmp"
	"math"

	"github.com/weft/weft/llm"
)

const maxBias = 100

// ParseSampling takes the members that say how tokens are drawn. Every format spells them alike, or has them as extensions.
func (x *Exchange) ParseSampling(f Fields) llm.GenerateOptions {
	var absent llm.Sampling
	if x.Options.SuggestedSampling {
		absent = x.Model.Info().Sampling
	}
	o := llm.GenerateOptions{
		Temperature:      f.Number("temperature", cmp.Or(absent.Temperature, 1), 0, 2),
		TopP:             f.Number("top_p", cmp.Or(absent.TopP, 1), 0, 1),
		TopK:             max(0, f.Integer("top_k", absent.TopK, -1, math.MaxInt32)), // -1 is vLLM's "all"
		MinP:             f.Number("min_p", absent.MinP, 0, 1),
		PresencePenalty:  f.Number("presence_penalty", 0, -2, 2),
		FrequencyPenalty: f.Number("frequency_penalty", 0, -2, 2),
		RepeatPenalty:    f.Number("repetition_penalty", f.Number("repeat_penalty", absent.RepeatPenalty, 0, 10), 0, 10),
	}
	if o.TopP == 0 {
		o.Temperature = 0 // the smallest nucleus is the best token, whereas llm reads 0 as "off"
	}
	f.Take("seed", "a 64-bit integer", &o.Seed)
	f.Take("logit_bias", "an object from token ids to numbers", &o.LogitBias)
	for id, bias := range o.LogitBias {
		if math.Abs(bias) > maxBias {
			f.Reject("invalid_value", "logit_bias", "must be from -%d to %d, not %v for token %d", maxBias, maxBias, bias, id)
		}
	}
	return o
}
