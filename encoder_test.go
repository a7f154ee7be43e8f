package weft_test

import (
	"testing"

	"github.com/weft/weft"
)

func (c *caller) layerNorm(name string) weft.LayerNorm {
	return weft.LayerNorm{Weight: c.f32(name+".Weight", 1, 4, 0), Bias: c.f32(name+".Bias", 1, 4, optional)}
}

func (c *caller) linear(name string, outputs, inputs int) weft.Linear {
	return weft.Linear{Weight: c.weight(name+".Weight", outputs, inputs, 0), Bias: c.f32(name+".Bias", 1, outputs, optional)}
}

func callLayerNorm(c *caller, o *weft.Ops) error {
	return o.LayerNorm(c.f32("out", 2, 4, 0), c.f32("x", 2, 4, anyShape), c.layerNorm("norm"))
}

func callEncoderAttention(c *caller, o *weft.Ops) error {
	batch := handle(c, "batch", func(b *bench) *weft.Batch { return b.batch(span(0, 2, 0), span(0, 1, 0)) })
	return o.EncoderAttention(c.f32("x", 3, 4, anyCols), c.f32("work", 3, 16, 0), batch, weft.EncoderAttention{
		Norm: c.layerNorm("Norm"), Q: c.linear("Q", 4, 4), K: c.linear("K", 4, 4), V: c.linear("V", 4, 4), Out: c.linear("Out", 4, 4),
		Heads: 2, PositionBias: c.f32("PositionBias", 2, 3, optional),
	})
}

func callEncoderFeedForward(c *caller, o *weft.Ops) error {
	return o.EncoderFeedForward(c.f32("x", 2, 4, anyShape), c.f32("inner", 2, 7, anyCols), weft.EncoderFeedForward{
		Norm: c.layerNorm("Norm"), Up: c.linear("Up", 7, 4), Down: c.linear("Down", 4, 7), Activation: weft.GELU,
	})
}

func callPool(c *caller, o *weft.Ops) error {
	first, last := c.tensor("first", weft.I32, 2, 1, anyRows), c.tensor("last", weft.I32, 2, 1, 0)
	return o.Pool(c.f32("out", 2, 4, 0), c.f32("x", 5, 4, anyShape), first, last, weft.PoolOptions{})
}

func TestWrongEncoderBlocksAreNamed(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		linear := func(outputs, inputs int) weft.Linear {
			return weft.Linear{Weight: b.weight(outputs, make([]float32, outputs*inputs)...)}
		}
		norm := func(k int) weft.LayerNorm { return weft.LayerNorm{Weight: b.zeros(weft.F32, 1, k)} }
		attend := func(k, width, heads int) error {
			l := linear(width, k)
			block := weft.EncoderAttention{Norm: norm(k), Q: l, K: l, V: l, Out: linear(k, width), Heads: heads}
			return b.EncoderAttention(b.zeros(weft.F32, 1, k), b.zeros(weft.F32, 1, 4*k), b.batch(span(0, 1, 0)), block)
		}
		x, other := b.zeros(weft.F32, 1, 4), b.zeros(weft.F32, 1, 4)
		feed := func(inner *weft.Tensor, n weft.LayerNorm, a weft.Activation) error {
			return b.EncoderFeedForward(x, inner, weft.EncoderFeedForward{Norm: n, Up: linear(4, 4), Down: linear(4, 4), Activation: a})
		}
		fp8, err := b.NewCache(weft.CacheShape{Pages: 1, KVHeads: 1, HeadDim: 4, FP8: true})
		must(t, err)
		for name, err := range map[string]error{
			"Heads is 0":                 attend(4, 4, 0),
			"Heads is 3":                 attend(4, 4, 3),
			"Heads is 4":                 attend(8, 6, 4),
			"Q.Weight has 8 rows":        attend(4, 8, 2),
			"Heads is 1":                 attend(132, 132, 1),
			"x has 6 columns":            attend(6, 6, 1),
			"Activation is 0":            feed(other, norm(4), weft.SiLU),
			"inner overlaps x":           feed(x, norm(4), weft.GELU),
			"x overlaps Norm.Weight":     feed(other, weft.LayerNorm{Weight: x}, weft.GELU),
			"inner overlaps Norm.Weight": feed(other, weft.LayerNorm{Weight: other}, weft.GELU),
			"Norm.Eps is -1":             feed(other, weft.LayerNorm{Weight: norm(4).Weight, Eps: -1}, weft.GELU),
			"activation is 2":            b.Gate(x, x, x, weft.GELU),
			"out overlaps x":             b.Pool(x, x, b.ids(0), b.ids(0), weft.PoolOptions{}),
			"first[0] is -1":             b.Pool(other, x, b.ids(-1), b.ids(0), weft.PoolOptions{}),
			"last[0] is 1":               b.Pool(other, x, b.ids(0), b.ids(1), weft.PoolOptions{}),
			"cache is FP8":               b.Attention(other, x, x, x, fp8, b.batch(span(0, 1, 0)), weft.AttentionOptions{Bidirectional: true}),
		} {
			refused(t, err, weft.ErrInvalid, name)
		}
	})
}
