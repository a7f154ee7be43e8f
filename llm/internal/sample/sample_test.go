package sample

import (
	"slices"
	"testing"

	"github.com/weft/weft/cpuref"
)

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
	p.AppendEdits(nil, tokens[:4], 3)
	logits := []float32{4, -4, 4, -4, 4, 4}
	for edit := range slices.Chunk(p.AppendEdits(nil, tokens, 3), EditValues) {
		logits[int(edit[0])] = cpuref.Penalize(logits[int(edit[0])], edit[1], edit[2], edit[3])
	}
	if !slices.Equal(logits, []float32{2, -8, 1, -8.75, 7, 4}) {
		t.Errorf("got %v", logits)
	}
	if (&Penalties{Repeat: 1}).Active() || !p.Active() {
		t.Error("Active is wrong")
	}
}

func TestOnlyARepeatPenaltyEditsThePromptsTokens(t *testing.T) {
	p := Penalties{Presence: 1.5}
	if got := p.AppendEdits(nil, []int32{7, 8, 9, 9}, 2); !slices.Equal(got, []float32{9, 0, 1, 1.5}) {
		t.Errorf("got %v", got)
	}
}
