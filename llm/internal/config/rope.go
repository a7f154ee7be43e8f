package config

import (
	"cmp"
	"fmt"
	"math"
)

// The kinds of rotary scaling, as config.json spells them.
const (
	ropeDefault = "default"
	ropeLinear  = "linear"
	ropeLlama3  = "llama3"
	ropeYaRN    = "yarn"
	ropeLong    = "longrope"
	// ropeProportional is linear scaling in which only the fastest pairs turn.
	ropeProportional = "proportional"
)

// Rope describes a rotary embedding. The tags are those of config.json.
type Rope struct {
	Kind            string  `json:"rope_type"`
	Theta           float64 `json:"rope_theta"`
	Dims            int     `json:"-"` // how many values of a head are rotated; 0 means all
	Factor          float64 `json:"factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
	Gain            float64 `json:"-"` // multiplies the rotated values, whatever the kind; 0 means 1
	HeadDim         int     `json:"-"` // of its layers; 0 means that of the Decoder
	Undivided       bool    `json:"-"` // GGUF's divisors, rope_freqs, are for the other layers alone

	// For proportional: the share of the pairs that turn; 0 means all.
	Proportion float64 `json:"-"`

	// For llama3.
	LowFreqFactor  float64 `json:"low_freq_factor"`
	HighFreqFactor float64 `json:"high_freq_factor"`

	// For longrope. It is nil if the factors are tensors of a GGUF file.
	Factors *LongFactors `json:"-"`

	// For YaRN; AttentionFactor is for longrope too.
	BetaFast        float64 `json:"beta_fast"`
	BetaSlow        float64 `json:"beta_slow"`
	AttentionFactor float64 `json:"attention_factor"`
	MScale          float64 `json:"mscale"`
	MScaleAllDim    float64 `json:"mscale_all_dim"`
	Truncate        *bool   `json:"truncate"`

	// Growth is for a family that scales its queries by position. It has no part in the rotation.
	Growth float64 `json:"llama_4_scaling_beta"`
}

func (r *Rope) check(headDim int) error {
	r.Kind, r.Dims = cmp.Or(r.Kind, ropeDefault), cmp.Or(r.Dims, headDim)
	switch r.Kind {
	case ropeDefault, ropeLinear, ropeYaRN, ropeProportional, ropeLong:
	case ropeLlama3:
		if !(0 < r.LowFreqFactor && r.LowFreqFactor <= r.HighFreqFactor) {
			return fmt.Errorf("llama3 rope scaling has low_freq_factor %v and high_freq_factor %v", r.LowFreqFactor, r.HighFreqFactor)
		}
	default:
		return Unsupported(fmt.Sprintf("rope scaling %.100q", r.Kind), "linear, llama3, longrope, proportional, yarn")
	}
	if r.Dims < 2 || r.Dims > headDim || r.Dims%2 != 0 {
		return fmt.Errorf("the rotary embedding covers %d values of a head of %d", r.Dims, headDim)
	}
	if !(r.Theta > 1) {
		return fmt.Errorf("the rope base is %v", r.Theta)
	}
	if r.Kind != ropeDefault && !(r.Factor > 0 && r.OriginalContext > 0) {
		return fmt.Errorf("%s rope scaling has factor %v and original context %v", r.Kind, r.Factor, r.OriginalContext)
	}
	if r.IsLong() {
		if err := r.checkLong(); err != nil {
			return err
		}
	}
	for _, v := range append(r.Frequencies()[:r.turningPairs()], r.Scale()) {
		if !(v > 0 && v <= math.MaxFloat32) {
			return fmt.Errorf("the rope parameters give %v as a frequency or scale", v)
		}
	}
	return nil
}

func (r *Rope) turningPairs() int { return int(cmp.Or(r.Proportion, 1) * float64(r.Dims) / 2) }

// Frequencies returns the angle by which each pair turns from one position to the next.
//
// Each step is rounded to float32 where transformers rounds it: a position multiplies any
// difference by up to 100,000. The conversions also keep the compiler from fusing steps.
func (r *Rope) Frequencies() []float32 {
	freqs := make([]float32, r.Dims/2)
	for i := range r.turningPairs() {
		period := r.period(i)
		switch freq := 1 / period; r.Kind {
		case ropeLinear, ropeProportional:
			freqs[i] = freq / float32(r.Factor)
		case ropeLlama3:
			freqs[i] = r.llama3(freq)
		case ropeYaRN:
			keep := 1 - r.yarnRamp(i)
			freqs[i] = float32(1/(float32(r.Factor)*period)*(1-keep)) + float32(freq*keep)
		default:
			freqs[i] = freq
		}
	}
	return freqs
}

// period returns the positions in which an unscaled pair turns by one radian.
func (r *Rope) period(pair int) float32 {
	exponent := float32(2*pair) / float32(r.Dims)
	return float32(math.Pow(float64(float32(r.Theta)), float64(exponent)))
}

// llama3 slows the long waves by Factor, leaves the short ones and blends those between.
func (r *Rope) llama3(freq float32) float32 {
	wavelength, factor := float32(1/freq*(2*math.Pi)), float32(r.Factor)
	switch {
	case wavelength > float32(r.OriginalContext/r.LowFreqFactor):
		return freq / factor
	case wavelength <= float32(r.OriginalContext/r.HighFreqFactor):
		return freq
	}
	turns := float32(1 / wavelength * float32(r.OriginalContext))
	keep := (turns - float32(r.LowFreqFactor)) / float32(r.HighFreqFactor-r.LowFreqFactor)
	return float32((1-keep)*freq)/factor + float32(keep*freq)
}

// yarnRamp is 0 for a pair that turns more than BetaFast times over the original context, and
// rises to 1 for one that turns fewer than BetaSlow times.
func (r *Rope) yarnRamp(pair int) float32 {
	pairAt := func(turns float64) float64 {
		return float64(r.Dims) * math.Log(r.OriginalContext/(2*math.Pi*turns)) / (2 * math.Log(r.Theta))
	}
	first, last := pairAt(cmp.Or(r.BetaFast, 32)), pairAt(cmp.Or(r.BetaSlow, 1))
	if r.Truncate == nil || *r.Truncate {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, float64(r.Dims-1))
	return min(max((float32(pair)-float32(first))/float32(cmp.Or(last-first, 0.001)), 0), 1)
}

// Scale returns what the rotated values are multiplied by.
func (r *Rope) Scale() float32 { return float32(r.scaleOfKind() * cmp.Or(r.Gain, 1)) }

func (r *Rope) scaleOfKind() float64 {
	switch {
	case r.IsLong():
		return r.longScale()
	case r.Kind != ropeYaRN:
		return 1
	case r.AttentionFactor != 0:
		return r.AttentionFactor
	case r.MScale != 0 && r.MScaleAllDim != 0:
		return r.yarnScale(r.MScale) / r.yarnScale(r.MScaleAllDim)
	}
	return r.yarnScale(1)
}

func (r *Rope) yarnScale(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(r.Factor, 1)) }
