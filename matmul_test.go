package weft_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
)

func noise(source *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(source.NormFloat64())
	}
	return values
}

// The witnesses hold each op to this. Here the option must reach the backend, however many threads cut up the work.
func TestBatchInvariant(t *testing.T) {
	const rows, cols = 20, 520
	eachBackend(t, func(t *testing.T, plain *bench) {
		outputs, threadCounts := 601, []int{1, 3, 16}
		if plain.backend != "cpu" {
			outputs, threadCounts = 24, []int{0}
		}
		for _, threads := range threadCounts {
			dev, err := weft.Open(weft.Options{Backend: plain.backend, Threads: threads, BatchInvariant: true})
			must(t, err)
			t.Cleanup(func() { must(t, dev.Close()) })
			b, source := &bench{dev, t, plain.backend}, rand.New(rand.NewPCG(1, 2))
			x, up := b.floats(rows, noise(source, rows*cols)...), b.weight(outputs, noise(source, outputs*cols)...)
			opt := weft.MatMulOptions{Gate: b.weight(outputs, noise(source, outputs*cols)...), Activation: weft.SiLU}
			product := func(lo, hi int) []float32 {
				out := b.zeros(weft.F32, hi-lo, outputs)
				must(t, b.MatMul(out, b.slice(x, lo, hi), up, opt))
				return b.read(out)
			}
			all := product(0, rows)
			if slices.Max(all) <= 0 {
				t.Fatal("the product has no positive value")
			}
			for _, stretch := range [][2]int{{0, 1}, {rows - 1, rows}, {3, 11}, {5, 14}} {
				if lo, hi := stretch[0], stretch[1]; !slices.Equal(product(lo, hi), all[lo*outputs:hi*outputs]) {
					t.Errorf("with %d threads, rows %d to %d differ when they are alone", threads, lo, hi-1)
				}
			}
		}
	})
}

const fp8Cols, fp8Outputs = 128, 16

// fp8Picker returns a weight whose every output is column 1 of x.
func (b *bench) fp8Picker() *weft.Weight {
	b.t.Helper()
	const one = 0x38
	block := make([]byte, 4+fp8Cols)
	binary.LittleEndian.PutUint32(block, math.Float32bits(1))
	block[4+1] = one
	w, err := b.NewWeight(weft.FP8_B128, fp8Outputs, fp8Cols, slices.Repeat(block, fp8Outputs))
	must(b.t, err)
	return w
}

// Beside 448, the e4m3 nearest to 17.25 is 18.
func TestAllowFP8Products(t *testing.T) {
	const rows, exact, rounded = 130, 17.25, 18
	for _, profile := range []string{"sm_80", "hopper"} {
		t.Run(fmt.Sprint("emulating ", profile), func(t *testing.T) {
			t.Setenv("WEFT_EMULATOR_PROFILE", profile)
			eachBackend(t, func(t *testing.T, b *bench) {
				info, err := b.Info()
				must(t, err)
				if info.FP8Products && info.ComputeCapability != 90 || info.Emulated && info.FP8Products != (profile == "hopper") {
					t.Errorf("got %+v", info)
				}
				row := append([]float32{448, exact}, make([]float32, fp8Cols-2)...)
				x, out, w := b.floats(rows, slices.Repeat(row, rows)...), b.zeros(weft.F32, rows, fp8Outputs), b.fp8Picker()
				multiply := func(o *weft.Ops) error { return o.MatMul(out, x, w, weft.MatMulOptions{}) }
				earlier := b.record(multiply)

				must(t, w.AllowFP8Products())
				must(t, w.AllowFP8Products())
				must(t, multiply(&b.Ops))
				want := float32(exact)
				if info.FP8Products {
					want = rounded
				}
				near(t, b.read(out), slices.Repeat([]float32{want}, rows*fp8Outputs)...)

				must(t, earlier.Replay())
				near(t, b.read(out), slices.Repeat([]float32{exact}, rows*fp8Outputs)...)
			})
		})
	}
}

func TestAllowFP8ProductsRefuses(t *testing.T) {
	refused(t, (*weft.Weight)(nil).AllowFP8Products(), weft.ErrInvalid, "AllowFP8Products", "weight")
	refused(t, new(weft.Weight).AllowFP8Products(), weft.ErrInvalid, "AllowFP8Products", "weight")
	eachBackend(t, func(t *testing.T, b *bench) {
		refused(t, b.weight(1, 1, 2).AllowFP8Products(), weft.ErrInvalid, "F32", "FP8_B128")
		w := b.fp8Picker()
		must(t, w.Close())
		refused(t, w.AllowFP8Products(), weft.ErrClosed, "AllowFP8Products")
	})
}
