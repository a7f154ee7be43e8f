package config

import (
	"cmp"
	"fmt"
	"math"
)

// LongFactors are the divisors of LongRoPE, one for each rotated pair. Every position of a sequence takes the short ones
// while the sequence is within the original context, and the long ones once it is longer.
type LongFactors struct {
	Short []float32 `json:"short_factor"`
	Long  []float32 `json:"long_factor"`
}

// IsLong reports whether the embedding is LongRoPE.
func (r *Rope) IsLong() bool { return r.Kind == ropeLong }

// LongFrequencies is Frequencies for one of LongRoPE's lists of factors.
func (r *Rope) LongFrequencies(factors []float32) ([]float32, error) {
	if len(factors) != r.Dims/2 {
		return nil, fmt.Errorf("longrope has %d factors for %d rotated pairs", len(factors), r.Dims/2)
	}
	freqs := make([]float32, len(factors))
	for i, factor := range factors {
		freqs[i] = 1 / float32(factor*r.period(i))
		if !(freqs[i] > 0 && freqs[i] <= math.MaxFloat32) {
			return nil, fmt.Errorf("longrope has the factor %v", factor)
		}
	}
	return freqs, nil
}

// checkLong checks the factors too, unless they are tensors of a GGUF file.
func (r *Rope) checkLong() error {
	if !(r.OriginalContext >= 2 && r.OriginalContext <= MaxContext) {
		return fmt.Errorf("longrope has the original context %v", r.OriginalContext)
	}
	if r.Factors == nil {
		return nil
	}
	_, shortErr := r.LongFrequencies(r.Factors.Short)
	_, longErr := r.LongFrequencies(r.Factors.Long)
	return cmp.Or(shortErr, longErr)
}

// longScale applies to short sequences as it does to long ones.
func (r *Rope) longScale() float64 {
	return cmp.Or(r.AttentionFactor, math.Sqrt(1+math.Log(max(r.Factor, 1))/math.Log(r.OriginalContext)))
}

// ReadYaRNAsLong takes the type yarn for longrope, which the first Phi-3 files meant by it.
func (k *Keys) ReadYaRNAsLong() {
	if r := cmp.Or(k.RopeScaling, k.RopeParameters); r != nil && cmp.Or(r.Kind, r.OldKind) == ropeYaRN {
		r.Kind = ropeLong
	}
}
