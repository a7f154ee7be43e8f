package cpuref

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRoundCachedValue(t *testing.T) {
	for _, c := range []struct{ given, want []float32 }{
		{[]float32{1, 1.0625, 1.1875, -1.9, 0}, []float32{1, 1, 1.25, -1.875, 0}}, // ties go to the even code
		{[]float32{1, 0x1p-16, 0x1p-18}, []float32{1, 0x1p-16, 0}},                // the scale is 2⁻⁷
		{[]float32{1e9, -inf, 100}, []float32{57344, -57344, 96}},
	} {
		RoundCachedValue(c.given)
		if !slices.Equal(c.given, c.want) {
			t.Errorf("got %v, want %v", c.given, c.want)
		}
	}
}

func TestRoundCachedKey(t *testing.T) {
	// One value alone is mixed into 64 of an eighth of its size. 127 of 1 and 127 of 56 are such eighths.
	exact, clamped, zeros := []float32{0, 8 * 127, 0}, []float32{1e9}, []float32{0, 0}
	for _, key := range [][]float32{exact, clamped, zeros} {
		RoundCachedKey(key)
	}
	near(t, "a key that fits", nil, exact, 0, 8*127, 0)
	near(t, "a huge key", nil, clamped, 8*127*56)
	near(t, "zeros", nil, zeros, 0, 0)
}

// Without the mixing, the steps would be 100/127, and the error 0.23.
func TestAnOutlierCostsTheRestOfACachedKeyLittle(t *testing.T) {
	random, key := rand.New(rand.NewPCG(1, 2)), make([]float32, 128)
	for i := range key {
		key[i] = float32(random.NormFloat64())
	}
	key[70] = 100
	kept := slices.Clone(key)
	RoundCachedKey(kept)
	var squares float64
	for i := range key {
		squares += math.Pow(float64(kept[i]-key[i]), 2)
	}
	if rms := math.Sqrt(squares / 128); !(rms > 0.02 && rms < 0.05) {
		t.Errorf("the error is %g, want about 0.035", rms)
	}
}
