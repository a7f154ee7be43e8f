package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/internal/ref"
)

type blockCase struct {
	dtype             op.DType
	heads, dim, inner int
	reach             int // of the position bias, if there is one
	activation        op.Activation
	unbiased          bool
}

// A block is the weights of a layer.
type block struct {
	attention   op.EncoderAttention
	feedForward op.EncoderFeedForward
	inner       int
}

func randomBlock(t testing.TB, k op.Kernels, c blockCase) block {
	s, width := seeded(11), c.heads*c.dim
	bias := func(cols int) op.Tensor {
		if c.unbiased {
			return op.Tensor{}
		}
		return s.tensor(1, cols)
	}
	linear := func(outputs, inputs int) op.Linear {
		return op.Linear{Weight: held(t)(k.NewWeight(s.weight(c.dtype, outputs, inputs))), Bias: bias(outputs)}
	}
	norm := op.CentredNorm{Weight: s.tensor(1, width), Bias: bias(width), Eps: 1e-12}
	b := block{inner: c.inner}
	b.attention = op.EncoderAttention{
		Norm: norm, Heads: c.heads,
		Q: linear(width, width), K: linear(width, width), V: linear(width, width), Out: linear(width, width),
	}
	if c.reach > 0 {
		b.attention.PositionBias = s.tensor(c.heads, 2*c.reach+1)
	}
	b.feedForward = op.EncoderFeedForward{Norm: norm, Up: linear(c.inner, width), Down: linear(width, c.inner), Activation: c.activation}
	return b
}

func (b *block) attentionOf(x op.Tensor, lengths []int) op.EncoderAttention {
	a := b.attention
	a.X, a.Work, a.Batch = x, poisoned(x.Rows, 4*x.Cols), &op.Batch{}
	for _, rows := range lengths {
		a.Batch.Spans = append(a.Batch.Spans, op.Span{Rows: rows})
	}
	return a
}

func (b *block) feedForwardOf(x op.Tensor) op.EncoderFeedForward {
	f := b.feedForward
	f.X, f.Inner = x, poisoned(x.Rows, b.inner)
	return f
}

// run returns what a layer makes of some texts, whose rows begin x.
func (c blockCase) run(t *testing.T, k op.Kernels, x []float32, lengths ...int) []float32 {
	rows := 0
	for _, length := range lengths {
		rows += length
	}
	b, stream := randomBlock(t, k, c), shaped(slices.Clone(x), rows, c.heads*c.dim)
	succeed(t, bind(k.EncoderAttention, b.attentionOf(stream, lengths))())
	succeed(t, bind(k.EncoderFeedForward, b.feedForwardOf(stream))())
	return stream.F32
}

func TestEncoderLayer(t *testing.T) {
	lengths := []int{1, 16, 7, leastTaskQueries + 35, 33}
	for _, c := range []blockCase{
		{dtype: op.F32, heads: 2, dim: 32, inner: floatDepth + 40, activation: op.GELU},
		{dtype: op.F32, heads: 3, dim: 7, inner: 45, reach: 5, activation: op.GELUTanh},
		{dtype: op.F32, heads: 1, dim: 1, inner: 1, activation: op.GELU},
		{dtype: op.F16, heads: 1, dim: op.MaxEncoderHeadDim, inner: 13, reach: 200, activation: op.GELU, unbiased: true},
		{dtype: op.BF16, heads: 4, dim: 24, inner: 64, activation: op.GELU},
	} {
		x := seeded(12).tensor(200, c.heads*c.dim).F32
		want := c.run(t, ref.New(), x, lengths...)
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachImplementation(t, func(t *testing.T, name string) {
				near(t, "the layer", c.run(t, openBackend(t, name, 3), x, lengths...), want, 2e-6)
			})
		})
	}
}

// The norm's small weights keep the scores moderate, which would otherwise magnify the rounding of the inputs.
func TestEncoderLayerInEachFormat(t *testing.T) {
	const rows, width = leastDigitRows + 1, 256
	run := func(t *testing.T, k op.Kernels, dtype op.DType) []float32 {
		b := randomBlock(t, k, blockCase{dtype: dtype, heads: 4, dim: width / 4, inner: width, activation: op.GELU, unbiased: true})
		multiply(b.attention.Norm.Weight.F32, 1e-4)
		x := seeded(15).tensor(rows, width)
		succeed(t, bind(k.EncoderAttention, b.attentionOf(x, []int{rows - 2, 2}))())
		succeed(t, bind(k.EncoderFeedForward, b.feedForwardOf(x))())
		return x.F32
	}
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		near(t, "the layer", run(t, openBackend(t, name, 2), dtype), run(t, ref.New(), dtype), 4*matMulLimit(dtype))
	})
}

// The whole batch is large enough for two workers to take turns alone, and five share each step of it.
func TestEncoderBitsIgnoreThreadsAndBatch(t *testing.T) {
	lengths := slices.Repeat([]int{40, 3, 1, 61, 17}, 5)
	for _, dtype := range []op.DType{op.F32, op.BF16, op.Q4_1} {
		c := blockCase{dtype: dtype, heads: 2, dim: 16, inner: 64, reach: 9, activation: op.GELU}
		const width = 32
		x := seeded(13).tensor(610, width).F32
		x[41*width] = nan // it must stay in the second text
		t.Run(dtype.String(), func(t *testing.T) {
			eachImplementation(t, func(t *testing.T, name string) {
				k := openBackend(t, name, 2)
				all := c.run(t, k, x, lengths...)
				if k.(*kernels).solos.row != 610 {
					t.Fatal("the workers did not take turns")
				}
				shared := c.run(t, openBackend(t, name, 5), x, lengths...)
				alone, at := openBackend(t, name, 1), 0
				for i, length := range lengths {
					got := all[at:][:length*width]
					if spoilt := slices.ContainsFunc(got, isNaN); spoilt != (i == 1) {
						t.Fatalf("text %d: NaN is %v", i, spoilt)
					} else if !spoilt {
						identical(t, fmt.Sprint("text ", i, " with five threads"), shared[at:], got)
						identical(t, fmt.Sprint("text ", i, " alone"), c.run(t, alone, x[at:at+len(got)], length), got)
					}
					at += len(got)
				}
			})
		})
	}
}

func TestLayerNormAndPool(t *testing.T) {
	run := func(t *testing.T, k op.Kernels, width int) [][]float32 {
		s := seeded(14)
		x, norm := s.tensor(2*poolRun+9, width), op.CentredNorm{Weight: s.tensor(1, width), Bias: s.tensor(1, width), Eps: 1e-5}
		first, last := column(0, 3, 5, 9), column(int32(x.Rows-1), 3, 4, 20)
		means, peaks, normed := poisoned(4, width), poisoned(4, width), poisoned(x.Rows, width)
		succeed(t, k.Pool(&op.Pool{Out: means, X: x, First: first, Last: last}))
		succeed(t, k.Pool(&op.Pool{Out: peaks, X: x, First: first, Last: last, Max: true}))
		multiply(row(&x, 0), 1e30)
		multiply(row(&x, 1), 1e-30)
		copy(row(&x, 2), slices.Repeat([]float32{12345.678}, width))
		succeed(t, k.LayerNorm(&op.LayerNorm{Out: normed, X: x, Norm: norm}))
		succeed(t, k.LayerNorm(&op.LayerNorm{Out: x, X: x, Norm: op.CentredNorm{Weight: norm.Weight, Eps: 0.5}}))
		return [][]float32{means.F32, peaks.F32, normed.F32, x.F32}
	}
	eachImplementation(t, func(t *testing.T, name string) {
		k := openBackend(t, name, 2)
		for _, width := range []int{1, 7, 8, 24, 45, 384} {
			want := run(t, ref.New(), width)
			for i, got := range run(t, k, width) {
				near(t, fmt.Sprintf("op %d at width %d", i, width), got, want[i], 1e-6)
			}
		}
	})
}

func TestGELUOverItsRange(t *testing.T) {
	x := []float32{0, inf, nan, 1e30, -1e30, -40, 40, 1e-30}
	special := len(x)
	for v := float32(-12); v < 12; v += 0.00137 {
		x = append(x, v)
	}
	for _, l := range hostLoops {
		got := make([]float32, len(x))
		l.gelu(got, x)
		if !isNaN(got[2]) || !slices.Equal(slices.Concat(got[:2], got[3:special]), []float32{0, inf, 1e30, 0, 0, 40, 5e-31}) {
			t.Errorf("%s: %v became %v", l.name, x[:special], got[:special])
		}
		for i := special; i < len(x); i++ {
			// The first term is for rounding the result.
			if want := cpuref.GELU(float64(x[i])); !(math.Abs(float64(got[i])-want) <= 6e-8*math.Abs(want)+1e-7) {
				t.Fatalf("%s: %v became %v, want %v", l.name, x[i], got[i], want)
			}
		}
	}
}

func TestSoftmaxOverItsRange(t *testing.T) {
	for _, l := range hostLoops {
		for _, n := range []int{lanes, 5 * lanes, 64 * lanes} {
			scores, total := make([]float32, n), 0.0
			for i := range scores {
				scores[i] = 1000 - 30*float32(n-1-i)/float32(n)
			}
			scores[0], scores[1] = -inf, 800
			for _, score := range scores {
				total += math.Exp2(float64(score))
			}
			got := slices.Clone(scores)
			l.softmax(got)
			for i, score := range scores {
				near(t, fmt.Sprint(l.name, " at ", score), got[i:], []float32{float32(math.Exp2(float64(score)) / total)}, 2e-6)
			}
			scores[n/2] = nan
			if l.softmax(scores); !isNaN(scores[n-1]) {
				t.Errorf("%s lost a NaN among %d", l.name, n)
			}
		}
	}
}
