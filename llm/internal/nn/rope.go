package nn

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// GGUF stores scalings as a divisor for each pair: one list for llama3, and two for LongRoPE.
var (
	ropeDivisors     = checkpoint.Name{GGUF: "rope_freqs"}
	ropeShortFactors = checkpoint.Name{GGUF: "rope_factors_short"}
	ropeLongFactors  = checkpoint.Name{GGUF: "rope_factors_long"}
)

// rotation is a rotary embedding on the device.
type rotation struct {
	freqs     *weft.Tensor
	longFreqs *weft.Tensor // for the long sequences of LongRoPE
}

// setRope gives attention a rotary embedding, which the layers that ask for the same one share.
func (b *Builder) setRope(opt *weft.AttentionOptions, r config.Rope) {
	made, ok := b.ropes[r]
	switch {
	case ok:
	case r.IsLong():
		made = b.longRotation(r)
	default:
		made = b.plainRotation(r)
	}
	b.ropes[r] = made
	opt.Rope = weft.Rope{Freqs: made.freqs, Interleaved: b.Config.Interleaved, Scale: r.Scale()}
	opt.LongFreqs = made.longFreqs
}

func (b *Builder) plainRotation(r config.Rope) rotation {
	freqs := r.Frequencies()
	var divisors []float32
	if !r.Undivided {
		divisors = b.OptionalFloats(ropeDivisors, "weight", len(freqs))
	}
	for i, divisor := range divisors {
		if !(divisor > 0) {
			b.Fail(fmt.Errorf("tensor rope_freqs.weight holds %v", divisor))
		}
		freqs[i] /= divisor
	}
	return rotation{freqs: b.Vector(freqs)}
}

func (b *Builder) longRotation(r config.Rope) rotation {
	if known := b.needs.ShortContext; known != 0 && known != int(r.OriginalContext) {
		b.Fail(config.Unsupported("longrope with an original context that differs from layer to layer", ""))
	}
	b.needs.ShortContext = int(r.OriginalContext)
	factors := r.Factors
	if factors == nil {
		factors = &config.LongFactors{
			Short: b.Floats(ropeShortFactors, "weight", r.Dims/2),
			Long:  b.Floats(ropeLongFactors, "weight", r.Dims/2),
		}
	}
	upload := func(factors []float32) *weft.Tensor {
		if factors == nil { // a survey reads no values
			return nil
		}
		freqs, err := r.LongFrequencies(factors)
		b.Fail(err)
		return b.Vector(freqs)
	}
	return rotation{freqs: upload(factors.Short), longFreqs: upload(factors.Long)}
}
