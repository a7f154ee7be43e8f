package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

func TestPickFollowsTheOracle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	oneOf := func(values ...float32) float32 { return values[random.IntN(len(values))] }
	var p Picker
	for trial := range 5000 {
		logits, grain := make([]float32, 1+random.IntN(300)), oneOf(1, 1000) // a coarse grain makes ties
		for i := range logits {
			logits[i] = float32(math.Round(3*random.NormFloat64()*float64(grain))) / grain
		}
		inf := float32(math.Inf(1))
		logits[random.IntN(len(logits))] = oneOf(0, 0, 0, 0, 0, -inf, -inf, inf, inf-inf)
		d := weft.Draw{
			Temperature: oneOf(0, 0.01, 0.7, 5), TopK: int(oneOf(0, 1, 7, 1000)), TopP: oneOf(0, 1e-9, 0.63, 0.97, 1),
			MinP: oneOf(0, 0.05, 1), Uniform: oneOf(0, 1-0x1p-24, random.Float32(), random.Float32()),
		}
		want := cpuref.Sample(logits, cpuref.Filter{Temperature: d.Temperature, TopK: d.TopK, TopP: d.TopP, MinP: d.MinP}, d.Uniform)
		if got := p.Pick(logits, d); int(got) != want {
			t.Fatalf("trial %d, %+v: got %d, want %d", trial, d, got, want)
		}
	}
}

func TestUniformIsEvenOverSeedsAndPositions(t *testing.T) {
	var pairs [10][10]int
	for seed := range uint64(300) {
		for n := range 300 {
			pairs[int(10*Uniform(seed, n+1))][int(10*Uniform(seed+1, n))]++
		}
	}
	for _, row := range pairs {
		if slices.Min(row[:]) < 780 || slices.Max(row[:]) > 1020 { // 900, within four standard deviations
			t.Fatalf("got the counts %v", pairs)
		}
	}
}

func TestPenalties(t *testing.T) {
	p := Penalties{Repeat: 2, Presence: 0.5, Frequency: 0.25, Bias: map[int32]float32{4: 3}}
	tokens := []int32{0, 1, 2, 2, 3, 2} // the first three are the prompt
	p.Apply(make([]float32, 6), tokens[:4], 3)
	logits := []float32{4, -4, 4, -4, 4, 4}
	if p.Apply(logits, tokens, 3); !slices.Equal(logits, []float32{2, -8, 1, -8.75, 7, 4}) {
		t.Errorf("got %v", logits)
	}
	if (&Penalties{Repeat: 1}).Active() || !p.Active() {
		t.Error("Active is wrong")
	}
}

func TestTop(t *testing.T) {
	logits := []float32{1, 1000, 3, 1000, 2}
	got := Top(logits, 3, LogSumExp(logits))
	for i, want := range []Scored{{1, -math.Ln2}, {3, -math.Ln2}, {2, -997 - math.Ln2}} {
		if got[i].ID != want.ID || math.Abs(got[i].Logprob-want.Logprob) > 1e-9 {
			t.Errorf("entry %d is %v, want %v", i, got[i], want)
		}
	}
	if n := len(Top(logits, 9, 0)); n != len(logits) {
		t.Errorf("got %d entries of %d", n, len(logits))
	}
}
