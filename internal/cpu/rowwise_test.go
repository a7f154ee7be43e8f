package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/internal/ref"
)

func TestRowwiseOps(t *testing.T) {
	run := func(t *testing.T, k op.Kernels, width int) [][]float32 {
		s := seeded(7)
		fresh := func() op.Tensor { return s.tensor(3, 2*width) }
		norm := op.Norm{Weight: s.tensor(1, width), Eps: 1e-5}
		a, b, c, d, e, f, g := fresh(), fresh(), fresh(), fresh(), fresh(), fresh(), fresh()
		multiply(a.F32, 1e30)
		multiply(e.F32, 60)
		succeed(t, k.RMSNorm(&op.RMSNorm{Out: a, X: a, Norm: norm}))
		succeed(t, k.RMSNorm(&op.RMSNorm{Out: b, X: fresh(), Norm: norm, Residual: b}))
		succeed(t, k.Add(&op.Add{Out: c, A: c, B: fresh()}))
		succeed(t, k.Gate(&op.Gate{Out: d, Gate: fresh(), Up: d, Activation: op.GELUTanh}))
		succeed(t, k.Gate(&op.Gate{Out: e, Gate: e, Up: fresh(), Activation: op.SiLU}))
		succeed(t, k.Gather(&op.Gather{Out: f, X: fresh(), Rows: column(2, 0, 2)}))
		rope := op.Rope{Freqs: s.tensor(1, width), Interleaved: width%2 == 0, Scale: 0.9}
		succeed(t, k.Rotate(&op.Rotate{X: g, Positions: column(0, 5, 131071), HeadDim: 2 * width, Rope: rope}))
		return [][]float32{a.F32, b.F32, c.F32, d.F32, e.F32, f.F32, g.F32}
	}
	eachImplementation(t, func(t *testing.T, name string) {
		k := openBackend(t, name, 2)
		for _, width := range []int{1, 3, 4, 8, 13, 32, 45, 2500} {
			want := run(t, ref.New(), width)
			for i, got := range run(t, k, width) {
				near(t, fmt.Sprintf("op %d at width %d", i, width), got, want[i], 1e-6)
			}
		}
	})
}

func pick(t *testing.T, k op.Kernels, logits, settings op.Tensor) []int32 {
	ids := column(make([]int32, logits.Rows)...)
	succeed(t, k.Sample(&op.Sample{IDs: ids, Logits: logits, Settings: settings}))
	return ids.I32
}

func TestArgmax(t *testing.T) {
	logits := seeded(8).tensor(6, 2*scanRun+5)
	row(&logits, 0)[1500], row(&logits, 0)[1501], row(&logits, 0)[2050] = 9, 9, 9
	row(&logits, 1)[0], row(&logits, 1)[2052] = inf, nan
	row(&logits, 2)[3], row(&logits, 2)[11] = nan, 9
	row(&logits, 3)[2052] = inf
	copy(row(&logits, 4), slices.Repeat([]float32{-inf}, logits.Cols))
	row(&logits, 5)[1023] = 9
	eachImplementation(t, func(t *testing.T, name string) {
		got, want := pick(t, openBackend(t, name, 2), logits, op.Tensor{}), []int32{1500, -1, -1, 2052, 0, 1023}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestSample(t *testing.T) {
	s := seeded(9)
	logits, settings := s.tensor(200, 1100), s.tensor(200, op.SampleColumns)
	oneOf := func(values ...float32) float32 { return values[s.IntN(len(values))] }
	for r := range logits.Rows {
		multiply(row(&logits, r), 3)
		for i := 0; r%2 == 0 && i < logits.Cols; i++ {
			row(&logits, r)[i] = oneOf(-inf, float32(int(row(&logits, r)[i]))) // many ties
		}
		copy(row(&settings, r), []float32{oneOf(0, 1e-44, 0.7, 1, 30), oneOf(0, 0, 1, 40, 900, 5000), oneOf(1, 1e-9, 0.5, 0.95), oneOf(0, 0, 0.05, 1), s.Float32()})
	}
	want := pick(t, ref.New(), logits, settings)
	eachImplementation(t, func(t *testing.T, name string) {
		for r, got := range pick(t, openBackend(t, name, 2), logits, settings) {
			if got != want[r] {
				t.Errorf("row %d with %v: got %d, want %d", r, row(&settings, r), got, want[r])
			}
		}
	})
}
