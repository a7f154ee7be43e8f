package weft

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// Rope is a rotary position embedding. The zero Rope does nothing.
type Rope struct {
	// Freqs is 1×F. At position p, pair i of a head turns by the float32 product p × Freqs[i].
	// Values past the first 2F of a head are left alone.
	Freqs *Tensor
	// Interleaved pairs value 2i with 2i+1, as llama GGUF files expect, instead of i with i+F.
	Interleaved bool
	// Scale multiplies the rotated values, as YaRN asks. 0 means 1.
	Scale float32
}

func (c *checker) rope(argument string, r Rope, headDim int) op.Rope {
	freqs := c.optional(argument+".Freqs", r.Freqs, 1, anySize)
	c.require(2*freqs.Cols <= headDim, "%s.Freqs has %d values; a head of %d has %d pairs", argument, freqs.Cols, headDim, headDim/2)
	return op.Rope{Freqs: freqs, Interleaved: r.Interleaved, Scale: c.finite(argument+".Scale", r.Scale, 1)}
}

// Rotate applies rope in place to each head of x, row r at positions[r]. positions is I32, rows×1.
// Attention does this itself; Rotate serves the ops that do not.
func (o *Ops) Rotate(x, positions *Tensor, headDim int, rope Rope) error {
	return o.do("Rotate", func(c *checker) {
		r := &op.Rotate{X: c.tensor("x", x, F32, anySize, anySize), HeadDim: headDim}
		r.Positions = c.tensor("positions", positions, I32, r.X.Rows, 1)
		c.require(headDim > 0 && r.X.Cols%headDim == 0, "headDim is %d, which does not divide the %d columns of x", headDim, r.X.Cols)
		c.require(rope.Freqs != nil, "rope.Freqs is nil")
		r.Rope = c.rope("rope", rope, headDim)
		c.apart("x", x, "rope.Freqs", rope.Freqs)
		c.run = func(k op.Kernels) error { return k.Rotate(r) }
	})
}

// AttentionOptions holds the variations of Attention, in the order that they apply.
type AttentionOptions struct {
	QNorm, KNorm Norm    // normalise each head of q and of k
	Rope         Rope    // rotates each head of q and k
	Scale        float32 // multiplies q·k; 0 means 1/√HeadDim
	Window       int     // a row sees only this many positions, its own included; 0 means all
}

// Attention stores k and v in cache at the positions that batch gives their rows, then lets each
// row of q attend to its sequence up to its own position.
//
// k and v are rows × KVHeads·HeadDim; q and out are rows × heads·HeadDim, where heads is a
// multiple of KVHeads and consecutive heads share a key. q, k and v are left as they were.
func (o *Ops) Attention(out, q, k, v *Tensor, cache *Cache, batch *Batch, opt AttentionOptions) error {
	return o.do("Attention", func(c *checker) {
		if !c.use("cache", cache.resource()) || !c.use("batch", batch.resource()) {
			return
		}
		c.require(batch.shape.rows > 0, "batch is empty: call Set first")
		rows, headDim := batch.shape.rows, cache.shape.HeadDim
		kvCols := cache.shape.KVHeads * headDim
		a := &op.Attention{
			Q: c.tensor("q", q, F32, rows, anySize), K: c.tensor("k", k, F32, rows, kvCols), V: c.tensor("v", v, F32, rows, kvCols),
			Cache: cache.impl, Shape: cache.shape, Batch: &batch.data,
			QNorm: c.norm("QNorm", opt.QNorm, headDim), KNorm: c.norm("KNorm", opt.KNorm, headDim),
			Rope:  c.rope("Rope", opt.Rope, headDim),
			Scale: c.finite("Scale", opt.Scale, float32(1/math.Sqrt(float64(headDim)))), Window: min(opt.Window, maxDim),
		}
		c.require(a.Q.Cols%kvCols == 0 && a.Q.Cols <= maxHeads*headDim,
			"q has %d columns; want a multiple of the cache's %d heads of %d, up to %d heads", a.Q.Cols, cache.shape.KVHeads, headDim, maxHeads)
		c.require(opt.Window >= 0, "Window is %d", opt.Window)
		a.Out = c.tensor("out", out, F32, rows, a.Q.Cols)
		c.apart("out", out, "q", q)
		c.apart("out", out, "k", k)
		c.apart("out", out, "v", v)
		c.apart("out", out, "QNorm.Weight", opt.QNorm.Weight)
		c.apart("out", out, "KNorm.Weight", opt.KNorm.Weight)
		c.apart("out", out, "Rope.Freqs", opt.Rope.Freqs)
		c.guard, c.guardsBatch = attentionGuard(batch, cache.shape.Pages), true
		c.run = func(k op.Kernels) error { return k.Attention(a) }
	})
}

func attentionGuard(batch *Batch, pages int) func() error {
	was := batch.shape
	return func() error {
		if now := batch.shape; now != was {
			return errorf(ErrInvalid, "Attention: batch has %d spans (%d of one row) and %d rows, but was recorded with %d (%d) and %d",
				now.spans, now.singles, now.rows, was.spans, was.singles, was.rows)
		}
		if int(batch.lastPage) >= pages {
			return errorf(ErrInvalid, "Attention: batch names page %d, but cache has %d pages", batch.lastPage, pages)
		}
		return nil
	}
}
