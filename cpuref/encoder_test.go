package cpuref

import (
	"math"
	"testing"
)

func TestLayerNorm(t *testing.T) {
	// The variances are 9 and 0.
	x := []float32{7, 13, 5, 5}
	near(t, "eps 16", LayerNorm(x, x, []float32{1, 10}, 16), x, -0.6, 6, 0, 0)
	if LayerNorm(x, x, []float32{1, 1, 1}, 0) == nil {
		t.Error("a weight that does not divide x was accepted")
	}
}

func TestGELU(t *testing.T) {
	// A standard normal variable is less than 1 with a chance of 0.8413447.
	x := []float32{1, -1, 0, 40, -40}
	Activate(x, GELU)
	near(t, "GELU", nil, x, 0.8413447, -0.1586553, 0, 40, 0)
}

func TestPool(t *testing.T) {
	x, out := []float32{1, -8, 5, -2, 0, -5}, make([]float32, 2)
	near(t, "mean", Pool(out, x, false), out, 2, -5)
	near(t, "max", Pool(out, x, true), out, 5, -2)
	near(t, "no rows", Pool(out, nil, true), out, 0, 0)
	if Pool(out, x[:5], false) == nil {
		t.Error("half a row was accepted")
	}
}

func TestAttendWithBias(t *testing.T) {
	// The scale does not multiply the bias, so the weights are 1/4 and 3/4.
	keys, values, out := [][]float32{{2}, {2}}, [][]float32{{4}, {8}}, make([]float32, 1)
	near(t, "ln 3", AttendWithBias(out, []float32{1}, keys, values, 5, []float32{0, float32(math.Log(3))}), out, 7)
	if AttendWithBias(out, []float32{1}, keys, values, 1, nil) == nil {
		t.Error("a short bias was accepted")
	}
}
