package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// scalingKeys are those under rope.scaling that are understood. Any other is refused.
var scalingKeys = []string{
	"type", "factor", "original_context_length", "attn_factor", "alpha",
	"yarn_attn_factor", "yarn_log_multiplier", "yarn_beta_fast", "yarn_beta_slow", "yarn_truncate",
	"finetuned",       // says how the model was trained
	"yarn_ext_factor", // config.json's extrapolation_factor, which neither transformers nor llama.cpp applies to our families
}

// rope reads the rotary embedding, given the model's context.
func (f *GGUF) rope(context int) Rope {
	f.checkScalingKeys()
	r := Rope{
		Kind:            optional(f, f.file.String, "rope.scaling.type", ropeLinear),
		Theta:           f.Float("rope.freq_base", 1e4),
		Dims:            f.Int("rope.dimension_count", 0),
		Factor:          f.Float("rope.scaling.factor", f.Float("rope.scale_linear", 0)),
		OriginalContext: f.Float("rope.scaling.original_context_length", float64(context)),
		Gain:            f.Float("rope.scaling.attn_factor", 1),
	}
	if _, ok := f.file.Tensor("rope_factors_long.weight"); ok {
		r.Kind, r.Factor = ropeLong, 1 // attn_factor is the whole scale
	} else if r.Kind == ropeLong {
		f.Fail(Unsupported("longrope without the tensor rope_factors_long.weight", ""))
	}
	if r.Kind == "none" || r.Kind == ropeLinear && r.Factor == 0 {
		r.Kind = ropeDefault
	}
	if r.Kind == ropeYaRN {
		r.BetaFast = f.Float("rope.scaling.yarn_beta_fast", 0)
		r.BetaSlow = f.Float("rope.scaling.yarn_beta_slow", 0)
		r.Truncate = new(f.Bool("rope.scaling.yarn_truncate", true))
		r.MScale = 1 // the file has no key for it
		r.MScaleAllDim = f.Float("rope.scaling.yarn_log_multiplier", 0)
		r.AttentionFactor = f.attentionFactor(r)
	}
	return r
}

// WindowRope returns an unscaled rotary embedding for the layers with a window, in a family where they have their own.
// theta is its base, unless the file gives one.
func (f *GGUF) WindowRope(full Rope, theta float64) Rope {
	return Rope{
		Theta: f.Float("rope.freq_base_swa", theta), Dims: f.Int("rope.dimension_count_swa", full.Dims),
		Gain: full.Gain, Undivided: true,
	}
}

func (f *GGUF) checkScalingKeys() {
	for _, key := range f.file.Keys() {
		if name, ok := strings.CutPrefix(key, f.fullKey("rope.scaling.")); ok && !slices.Contains(scalingKeys, name) {
			f.Fail(Unsupported(fmt.Sprintf("the key %.100q", key), ""))
		}
	}
	if f.Float("rope.scaling.alpha", 0) != 0 {
		f.Fail(Unsupported("NTK scaling by "+f.fullKey("rope.scaling.alpha"), ""))
	}
}

// attentionFactor returns what config.json had as attention_factor, or 0 if it had none.
//
// llama.cpp's converter writes either of two settings as yarn_attn_factor. transformers takes attention_factor in place
// of YaRN's usual scale, and does not read attn_factor. Only the value tells them apart: models give attn_factor in
// order to cancel the usual scale in engines that multiply by it, so it is that scale's reciprocal.
func (f *GGUF) attentionFactor(r Rope) float64 {
	const key = "rope.scaling.yarn_attn_factor"
	factor := f.Float(key, 0)
	cancels := func(r Rope) bool { return math.Abs(factor*r.yarnScale(1)-1) < 1e-3 }
	// DeepSeek-R1-0528-Qwen3-8B has a factor of 4. Models made from it keep its attn_factor when they change that.
	if cancels(r) || cancels(Rope{Factor: 4}) {
		return 0
	}
	if usual := r.yarnScale(1); math.Abs(cmp.Or(factor, usual)/usual-1) > 1e-3 {
		f.Doubts = append(f.Doubts, fmt.Sprintf("%s is %.4g, and is taken for config.json's attention_factor; "+
			"if that file had attn_factor instead, convert the model again without it", f.fullKey(key), factor))
	}
	return factor
}
