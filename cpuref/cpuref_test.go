package cpuref

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// The expected values here are worked from the definitions, in sizes small enough to check by eye.

var inf, nan = float32(math.Inf(1)), float32(math.NaN())

func near[T float32 | float64](t *testing.T, name string, err error, got []T, want ...T) {
	t.Helper()
	if err != nil || !slices.EqualFunc(got, want, func(g, w T) bool { return math.Abs(float64(g-w)) <= 1e-6*max(1, math.Abs(float64(w))) }) {
		t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
	}
}

func TestMatMul(t *testing.T) {
	out := make([]float32, 6)
	near(t, "2×3", MatMul(out, []float32{1, 2, 3, 4}, []float32{1, 0, 0, 1, 10, -1}, 2), out, 1, 2, 8, 3, 4, 26)
	near(t, "a sum that float32 would lose", MatMul(out[:1], []float32{1e9, 1, -1e9}, []float32{1, 1, 1}, 3), out[:1], 1)
}

func TestElementwise(t *testing.T) {
	x := []float32{1, 7, 0, 0, 3e30, -3e30}
	near(t, "RMSNorm", RMSNorm(x, x, []float32{1, 10}, 75), x, 0.1, 7, 0, 0, 1, -10)
	near(t, "Add", Add(x, x, []float32{1, 2, 3}), x, 1.1, 9, 3, 1, 3, -7)
	Scale(x, -2)
	near(t, "Scale", nil, x, -2.2, -18, -6, -2, -6, 14)
	out := make([]float32, 4)
	near(t, "Gather", Gather(out, x, []int32{2, 0}, 2), out, -6, 14, -2.2, -18)

	gate, up := []float32{1, -1, -1e5, 1e5}, []float32{1, 2, 1, 1}
	near(t, "SiLU", Gate(out, gate, up, SiLU), out, 0.7310586, -0.5378828, 0, 1e5)
	near(t, "GELUTanh", Gate(out, gate, up, GELUTanh), out, 0.8411920, -0.3176160, 0, 1e5)
}

func TestRotate(t *testing.T) {
	quarterAndHalf := []float32{math.Pi / 4, math.Pi / 2} // turns, at position 2
	for name, c := range map[string]struct {
		rope Rope
		want []float32
	}{
		"none":        {Rope{}, []float32{1, 2, 3, 4, 5}},
		"halves":      {Rope{Freqs: quarterAndHalf}, []float32{-3, -2, 1, -4, 5}},
		"interleaved": {Rope{Freqs: quarterAndHalf, Interleaved: true}, []float32{-2, 1, -3, -4, 5}},
		"scaled":      {Rope{Freqs: quarterAndHalf[:1], Scale: 2}, []float32{-4, 2, 3, 4, 5}},
	} {
		x := slices.Repeat([]float32{1, 2, 3, 4, 5}, 2)
		near(t, name, Rotate(x, 5, 2, c.rope), x, slices.Repeat(c.want, 2)...)
	}
}

func TestAttend(t *testing.T) {
	out, keys, values := make([]float32, 2), [][]float32{{0}, {1}}, [][]float32{{4, 0}, {0, 8}}
	near(t, "weights of 1 and 3", Attend(out, []float32{float32(math.Log(9))}, keys, values, 0.5), out, 1, 6)
	near(t, "scores past any exponential", Attend(out, []float32{1e30}, keys, values, 1), out, 0, 8)
	near(t, "no position", Attend(out, []float32{1}, nil, nil, 1), out, 0, 0)
}

func TestArgmax(t *testing.T) {
	for _, c := range []struct {
		want   int
		logits []float32
	}{{1, []float32{1, 3, 3}}, {0, []float32{-inf, -inf}}, {2, []float32{-inf, 5, inf}}, {-1, []float32{inf, nan}}, {-1, nil}} {
		if got := Argmax(c.logits); got != c.want {
			t.Errorf("Argmax(%v) = %d; want %d", c.logits, got, c.want)
		}
		if got := Sample(c.logits, Filter{}, 0.9); got != c.want {
			t.Errorf("greedy Sample(%v) = %d; want %d", c.logits, got, c.want)
		}
	}
}

func TestProbabilities(t *testing.T) {
	var logits []float32
	for _, mass := range []float64{2, 4, 1, 1, 0} {
		logits = append(logits, float32(math.Log(mass)))
	}
	for name, c := range map[string]struct {
		filter Filter
		masses []float64
	}{
		"plain":                    {Filter{Temperature: 1}, []float64{2, 4, 1, 1, 0}},
		"cold":                     {Filter{Temperature: 0.5}, []float64{4, 16, 1, 1, 0}},
		"top-k":                    {Filter{Temperature: 1, TopK: 2}, []float64{2, 4, 0, 0, 0}},
		"top-k on a tie":           {Filter{Temperature: 1, TopK: 3}, []float64{2, 4, 1, 1, 0}},
		"top-p":                    {Filter{Temperature: 1, TopP: 0.6}, []float64{2, 4, 0, 0, 0}},
		"top-p on a tie":           {Filter{Temperature: 1, TopP: 0.8}, []float64{2, 4, 1, 1, 0}},
		"top-p of what top-k left": {Filter{Temperature: 1, TopK: 2, TopP: 0.6}, []float64{0, 4, 0, 0, 0}},
		"min-p":                    {Filter{Temperature: 1, MinP: 0.3}, []float64{2, 4, 0, 0, 0}},
		"min-p after temperature":  {Filter{Temperature: 0.5, MinP: 0.3}, []float64{0, 4, 0, 0, 0}},
	} {
		var total float64
		for _, mass := range c.masses {
			total += mass
		}
		for i := range c.masses {
			c.masses[i] /= total
		}
		near(t, name, nil, Probabilities(logits, c.filter), c.masses...)
	}
	near(t, "an infinite best", nil, Probabilities([]float32{0, inf, inf}, Filter{Temperature: 1}), 0, 1, 0)
}

func TestSample(t *testing.T) {
	for uniform, want := range map[float32]int{0: 1, 0.49: 1, 0.5: 3, 1 - 0x1p-24: 3} {
		if got := Sample([]float32{-inf, 0, -inf, 0, -inf}, Filter{Temperature: 1}, uniform); got != want {
			t.Errorf("at %v got %d; want %d", uniform, got, want)
		}
	}
}

func TestWrongLengthsAreErrors(t *testing.T) {
	out, two, three := []float32{7, 7}, make([]float32, 2), make([]float32, 3)
	awq := AWQ{Rows: 8, Cols: 2, Group: 2, QWeight: make([]byte, 8), QZeros: make([]byte, 4)}
	for says, err := range map[string]error{
		`Decode: dtype is "IQ1_S"`: Decode(out, "IQ1_S", nil),
		"data 7 bytes":             Decode(out, "F32", make([]byte, 7)),
		"Q8_0 stores 32 in 34":     Decode(out, "Q8_0", nil),
		"DecodeRow: Rows (0)":      AWQ{}.DecodeRow(out, 0),
		"DecodeRow: row is 8":      awq.DecodeRow(out, 8),
		"have 8, 4 and 0 bytes":    awq.DecodeRow(out, 0),
		"MatMul: k is 0":           MatMul(out, two, two, 0),
		"MatMul: k is 2":           MatMul(out, two, three, 2),
		"MatMul: out has 2":        MatMul(out, two, two, 2),
		"weight's 3":               RMSNorm(out, two, three, 0),
		"b's 0":                    Add(out, two, nil),
		"have 2, 2 and 3":          Gate(out, two, three, SiLU),
		"Gate: activation":         Gate(out, two, two, nil),
		"Gather: out has 2":        Gather(out, two, []int32{0}, 1),
		"Gather: rows[1] is 2":     Gather(out, two, []int32{0, 2}, 1),
		"Rotate: headDim is 2":     Rotate(out, 2, 0, Rope{Freqs: two}),
		"Attend: keys has 1":       Attend(out, two, [][]float32{two}, nil, 1),
		"Attend: keys[1] has 3":    Attend(out, two, [][]float32{two, three}, [][]float32{two, two}, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v; want %q", err, says)
		}
	}
	near(t, "out", nil, out, 7, 7)
}
