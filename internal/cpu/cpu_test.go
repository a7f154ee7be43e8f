package cpu

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

func TestThreadsFollowGOMAXPROCS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	for threads, want := range map[int]string{0: ", 3 threads", 1: ", 1 thread", 7: ", 7 threads"} {
		if got := openBackend(t, "portable", threads).Name(); got != "portable Go"+want {
			t.Errorf("with threads %d the name is %q", threads, got)
		}
	}
}

func TestRefusedMemoryIsAnError(t *testing.T) {
	if math.MaxInt == math.MaxInt32 {
		t.Skip("needs 64-bit sizes")
	}
	_, err := openBackend(t, "portable", 1).NewCache(op.CacheShape{Pages: 1 << 30, KVHeads: 4096, HeadDim: 256})
	if !errors.Is(err, op.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}

func TestFreeingAWeightLeavesItsNeighbours(t *testing.T) {
	k, s := openBackend(t, "portable", 1), seeded(1)
	data, x := s.weight(op.Q8_0, 48, 608), s.tensor(1, 608)
	want := matMulOf(t, openBackend(t, "portable", 1), x, data)
	for range 2 { // the second round finds its slab gone
		var weights [3]op.Resource
		for i := range weights {
			var err error
			weights[i], err = k.NewWeight(data)
			succeed(t, err)
		}
		slab := weights[0].(*weight).slab
		succeed(t, weights[1].Free())
		for _, w := range []op.Resource{weights[0], weights[2]} {
			out := poisoned(1, data.Rows)
			succeed(t, k.MatMul(&op.MatMul{X: x, Parts: []op.Projection{{Out: out, Weight: w}}}))
			identical(t, "neighbour", out.F32, want.F32)
			succeed(t, w.Free())
		}
		if slab.data != nil {
			t.Error("the slab outlived its weights")
		}
	}
}

func TestWeightsStayCloseToTheirFileSize(t *testing.T) {
	k := openBackend(t, "portable", 1)
	for _, dtype := range weightTypes {
		data := seeded(1).weight(dtype, 32, 512)
		size, file := held(t)(k.NewWeight(data)).Bytes(), len(data.Data)+len(data.Zeros)+len(data.Scales)
		if float64(size) > 1.04*float64(file) {
			t.Errorf("%v takes %d bytes for %d in the file", dtype, size, file)
		}
	}
}

func TestNoAllocationOnceWarm(t *testing.T) {
	eachImplementation(t, func(t *testing.T, name string) {
		for _, rows := range []int{1, 5, 17} {
			k, s := openBackend(t, name, 2), seeded(1)
			fresh := func() op.Tensor { return s.tensor(rows, 256) }
			weight := func(dtype op.DType) op.Resource { return held(t)(k.NewWeight(s.weight(dtype, 256, 256))) }
			x, out, ids := fresh(), fresh(), column(make([]int32, rows)...)
			norm, rope := op.Norm{Weight: s.tensor(1, 256)}, op.Rope{Freqs: s.tensor(1, 32), Scale: 1}
			shape, settings := op.CacheShape{Pages: 5, KVHeads: 4, HeadDim: 64}, poisoned(rows, op.SampleColumns)
			for r := range rows {
				copy(row(&settings, r), []float32{1, 40, 0.9, 0.01, 0.5})
			}
			block := randomBlock(t, k, blockCase{dtype: op.F32, heads: 4, dim: 64, inner: 64, reach: 2, activation: op.GELU})
			steps := []func() error{
				bind(k.EncoderAttention, block.attentionOf(fresh(), []int{rows})),
				bind(k.EncoderFeedForward, block.feedForwardOf(fresh())),
				bind(k.LayerNorm, op.LayerNorm{Out: out, X: x, Norm: op.CentredNorm{Weight: norm.Weight}}),
				bind(k.Pool, op.Pool{Out: out, X: x, First: ids, Last: ids}),
				bind(k.Embed, op.Embed{Out: out, IDs: ids, Table: weight(op.Q6_K), Scale: 1}),
				bind(k.MatMul, op.MatMul{X: x, Norm: norm, Parts: []op.Projection{{Out: out, Weight: weight(op.Q4_K)}}, Gate: weight(op.BF16)}),
				bind(k.Attention, op.Attention{
					Out: out, Q: x, K: x, V: x, Cache: held(t)(k.NewCache(shape)), Shape: shape, Rope: rope, Scale: 1,
					Batch: &op.Batch{Spans: []op.Span{{Start: 300, Rows: rows, Pages: []int32{0, 1, 2, 3, 4}}}},
				}),
				bind(k.Experts, *randomMixture(t, k, mixtureCase{rows: rows, experts: 4, active: 2, width: 32, cols: 256, dtype: op.Q8_0, shared: 32})),
				bind(k.RMSNorm, op.RMSNorm{Out: out, X: x, Norm: norm}),
				bind(k.Join, op.Join{Out: out, Residual: x, Branches: []op.Branch{{X: x, Norm: norm}}, Scale: 2}),
				bind(k.Copy, op.Copy{Out: out, X: x}),
				bind(k.Add, op.Add{Out: out, A: x, B: x}),
				bind(k.Gate, op.Gate{Out: out, Gate: x, Up: x}),
				bind(k.Gather, op.Gather{Out: out, X: x, Rows: ids}),
				bind(k.Rotate, op.Rotate{X: out, Positions: ids, HeadDim: 64, Rope: rope}),
				bind(k.Sample, op.Sample{IDs: column(make([]int32, rows)...), Logits: x, Settings: settings}),
			}
			for i, step := range steps {
				// The mean is rounded down, which forgives a helper for warming up late.
				if n := testing.AllocsPerRun(30, func() { succeed(t, step()) }); n != 0 {
					t.Errorf("step %d with %d rows allocates %v times", i, rows, n)
				}
			}
		}
	})
}

func bind[T any](kernel func(*T) error, args T) func() error {
	return func() error { return kernel(&args) }
}

func TestHalves(t *testing.T) {
	values, want := []float32{inf, -inf, 65520, -1e30, 1e-30}, []uint16{0x7bff, 0xfbff, 0x7bff, 0xfbff, 0}
	for h := range uint16(0x7bff) {
		low, high := float16.FromHalf(h), float16.FromHalf(h+1)
		middle := (low + high) / 2
		values = append(values, -low, middle, math.Nextafter32(middle, 0), math.Nextafter32(middle, inf))
		want = append(want, h|0x8000, h+h&1, h, h+1)
	}
	for _, l := range hostLoops {
		got := make([]uint16, len(values))
		l.toHalves(got, values)
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("%s: %v became %#x, want %#x", l.name, values[i], got[i], want[i])
			}
		}
	}
}

func TestExpOverItsRange(t *testing.T) {
	x := []float32{0, -inf, -1e30, -88, nan}
	for v := float32(expFloor); v < 88; v += 0.0137 {
		x = append(x, v)
	}
	for _, l := range hostLoops {
		got := make([]float32, len(x))
		l.expSum(got, x, 0, 1)
		if special := fmt.Sprint(got[:5]); special != "[1 0 0 0 NaN]" {
			t.Errorf("%s: %s", l.name, special)
		}
		for i := 5; i < len(x); i++ {
			near(t, fmt.Sprint(l.name, " at ", x[i]), got[i:], []float32{float32(math.Exp(float64(x[i])))}, 4e-7)
		}
	}
}
