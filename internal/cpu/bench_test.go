package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/op"
)

// openFastest takes the set that a user would get, which WEFT_MAX_ISA may cap.
func openFastest(b *testing.B) op.Kernels {
	fastest, err := chosenLoops()
	succeed(b, err)
	return openBackend(b, fastest.name, 0)
}

func report(b *testing.B, bytes int64, multiplies int) {
	perNanosecond := float64(b.N) / float64(b.Elapsed().Nanoseconds())
	b.ReportMetric(float64(bytes)*perNanosecond, "GB/s")
	b.ReportMetric(2*float64(multiplies)*perNanosecond, "GFLOP/s")
}

// BenchmarkMatMul takes turns among weights that fill the second-level cache, or overflow the last.
func BenchmarkMatMul(b *testing.B) {
	for _, dtype := range weightTypes {
		for _, c := range []struct{ rows, outputs, bytes int }{{1, 128, 1}, {96, 64, 1}, {1, 4096, 256 << 20}, {2, 4096, 256 << 20}, {8, 4096, 256 << 20}, {128, 4096, 64 << 20}} {
			b.Run(fmt.Sprintf("%v/%dx%d", dtype, c.rows, c.outputs), func(b *testing.B) {
				const inputs = 2048
				k, s := openFastest(b), seeded(1)
				data := s.weight(dtype, c.outputs, inputs)
				weights := make([]op.Resource, ceilDiv(c.bytes, len(data.Data)))
				for i := range weights {
					weights[i] = held(b)(k.NewWeight(data))
				}
				m := &op.MatMul{X: s.tensor(c.rows, inputs), Parts: []op.Projection{{Out: poisoned(c.rows, c.outputs)}}}
				for i := 0; b.Loop(); i++ {
					m.Parts[0].Weight = weights[i%len(weights)]
					_ = k.MatMul(m)
				}
				report(b, weights[0].Bytes(), c.rows*c.outputs*inputs)
			})
		}
	}
}

func BenchmarkNewWeight(b *testing.B) {
	for _, dtype := range weightTypes {
		b.Run(dtype.String(), func(b *testing.B) {
			k, data := openFastest(b), seeded(1).weight(dtype, 8192, 2048)
			b.SetBytes(int64(len(data.Data)))
			for b.Loop() {
				w, err := k.NewWeight(data)
				succeed(b, err)
				succeed(b, w.Free())
			}
		})
	}
}

// BenchmarkAttention takes turns among the layers of a model.
func BenchmarkAttention(b *testing.B) {
	for _, c := range []struct{ rows, depth, heads, kvHeads, layers int }{{1, 4096, 9, 3, 60}, {1, 4096, 32, 8, 16}, {512, 512, 9, 3, 1}, {256, 4096, 32, 8, 1}} {
		b.Run(fmt.Sprintf("%dx%d/%d:%d", c.rows, c.depth, c.heads, c.kvHeads), func(b *testing.B) {
			const dim = 64
			k, s := openFastest(b), seeded(1)
			span := op.Span{Start: c.depth - c.rows, Rows: c.rows}
			for page := range int32(c.depth / op.PageSize) {
				span.Pages = append(span.Pages, page)
			}
			a := &op.Attention{
				Out: poisoned(c.rows, c.heads*dim), Q: s.tensor(c.rows, c.heads*dim), K: s.tensor(c.rows, c.kvHeads*dim), V: s.tensor(c.rows, c.kvHeads*dim),
				Shape: op.CacheShape{Pages: len(span.Pages), KVHeads: c.kvHeads, HeadDim: dim}, Batch: &op.Batch{Spans: []op.Span{span}},
				Rope: op.Rope{Freqs: s.tensor(1, dim/2), Scale: 1}, Scale: 0.125,
			}
			caches := make([]op.Resource, c.layers)
			for i := range caches {
				caches[i] = held(b)(k.NewCache(a.Shape))
				for at, data := 0, caches[i].(*cache).data; at < len(data); at++ {
					data[at] = byte(at) & 0x3b
				}
			}
			for i := 0; b.Loop(); i++ {
				a.Cache = caches[i%len(caches)]
				_ = k.Attention(a)
			}
			report(b, a.Cache.Bytes(), 2*len(a.Q.F32)*(c.depth-c.rows/2))
		})
	}
}

// BenchmarkEncoder runs the layers of all-MiniLM-L6-v2.
func BenchmarkEncoder(b *testing.B) {
	for _, c := range []struct{ texts, length int }{{1, 16}, {1, 128}, {1, 512}, {32, 128}} {
		b.Run(fmt.Sprintf("%dx%d", c.texts, c.length), func(b *testing.B) {
			const layers, heads, dim, width, inner = 6, 12, 32, 384, 1536
			k, x := openFastest(b), seeded(1).tensor(c.texts*c.length, width)
			var blocks [layers]block
			for i := range blocks {
				blocks[i] = randomBlock(b, k, blockCase{dtype: op.F32, heads: heads, dim: dim, inner: inner, activation: op.GELU})
			}
			a, f := blocks[0].attentionOf(x, slices.Repeat([]int{c.length}, c.texts)), blocks[0].feedForwardOf(x)
			for b.Loop() {
				for i := range blocks {
					a.Q, a.K, a.V, a.Out = blocks[i].attention.Q, blocks[i].attention.K, blocks[i].attention.V, blocks[i].attention.Out
					f.Up, f.Down = blocks[i].feedForward.Up, blocks[i].feedForward.Down
					_ = k.EncoderAttention(&a)
					_ = k.EncoderFeedForward(&f)
				}
			}
			const weights = layers * width * (4*width + 2*inner)
			report(b, 4*weights, x.Rows*(weights+layers*2*width*c.length))
		})
	}
}

func BenchmarkSample(b *testing.B) {
	for name, settings := range map[string][]float32{"greedy": {0, 0, 1, 0, 0}, "top-k": {1, 40, 0.9, 0, 0.5}, "top-p": {1, 0, 0.9, 0, 0.5}} {
		b.Run(name, func(b *testing.B) {
			k, s := openFastest(b), &op.Sample{IDs: column(0), Logits: seeded(1).tensor(1, 128256), Settings: poisoned(1, op.SampleColumns)}
			copy(s.Settings.F32, settings)
			for b.Loop() {
				_ = k.Sample(s)
			}
		})
	}
}
