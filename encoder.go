package weft

import "github.com/weft/weft/internal/op"

// LayerNorm is a layer normalisation of whole rows: (x − mean) / √(variance + Eps) × Weight + Bias.
type LayerNorm struct {
	Weight *Tensor // one row
	Bias   *Tensor // one row, optional
	Eps    float32
}

// layerNorm checks a norm whose result goes to out.
func (c *checker) layerNorm(argument string, n LayerNorm, out named, width int) op.CentredNorm {
	checked := op.CentredNorm{
		Weight: c.tensor(argument+".Weight", n.Weight, F32, 1, width),
		Bias:   c.optional(argument+".Bias", n.Bias, 1, width),
		Eps:    c.notNegative(argument+".Eps", n.Eps),
	}
	c.apartFromAll(out.name, out.tensor, []named{{argument + ".Weight", n.Weight}, {argument + ".Bias", n.Bias}})
	return checked
}

// LayerNorm sets each row of out to the norm of that row of x. out may be x.
func (o *Ops) LayerNorm(out, x *Tensor, norm LayerNorm) error {
	return o.do("LayerNorm", func(c *checker) {
		n := &op.LayerNorm{X: c.tensor("x", x, F32, anySize, anySize)}
		n.Out = c.tensor("out", out, F32, n.X.Rows, n.X.Cols)
		n.Norm = c.layerNorm("norm", norm, named{"out", out}, n.X.Cols)
		c.sameOrApart("out", out, "x", x)
		c.run = func(k op.Kernels) error { return k.LayerNorm(n) }
	})
}

// Linear is x·Weightᵀ + Bias.
type Linear struct {
	Weight *Weight
	Bias   *Tensor // one row, optional
}

func (c *checker) linear(argument string, l Linear, outputs, inputs int) op.Linear {
	return op.Linear{
		Weight: c.weight(argument+".Weight", l.Weight, outputs, inputs).impl,
		Bias:   c.optional(argument+".Bias", l.Bias, 1, outputs),
	}
}

// block checks the width of a block's stream x, and that it and the working space are apart from each other and the rest.
func (c *checker) block(x *Tensor, work named, norm LayerNorm, others ...named) {
	if c.err != nil {
		return
	}
	c.require(x.data.Cols%4 == 0, "x has %d columns; want a multiple of 4", x.data.Cols)
	c.apartFromAll("x", x, others)
	c.apartFromAll(work.name, work.tensor, append(others, named{"x", x}, named{"Norm.Weight", norm.Weight}, named{"Norm.Bias", norm.Bias}))
}

// EncoderAttention is the attention block of an encoder such as BERT.
//
// Such a model normalises after each block. Here a block starts with the norm that came before it, which for the first is
// that of the embeddings, and a [Ops.LayerNorm] follows the last.
//
// The width K of both blocks is a multiple of 4. Inside them a GPU keeps weights and values in float16, clamped to its
// range; x and all sums are float32. On every backend, a row's bits depend on its own text alone.
type EncoderAttention struct {
	Norm LayerNorm
	// Q, K and V are width×K, and Out is K×width. The width is K, or less for a rank of a group that has some of the heads.
	Q, K, V, Out Linear
	Heads        int // that share out the width, with up to 128 values each
	// PositionBias is optional: Heads × (2·reach + 1). Column reach + d is added to the score of a key that lies d rows
	// after its query, with d clamped to ±reach.
	PositionBias *Tensor
}

// EncoderAttention sets x (rows×K) to n + Out(attention(Q(n), K(n), V(n))), where n is Norm(x). Each span of batch is a
// text, whose rows all see each other. Its Start and its pages are not read, and nothing is cached.
//
// work (rows×4K) is working space, whose contents are unspecified afterwards.
func (o *Ops) EncoderAttention(x, work *Tensor, batch *Batch, block EncoderAttention) error {
	return o.do("EncoderAttention", func(c *checker) {
		if !c.batch("batch", batch, anyPage) {
			return
		}
		a := &op.EncoderAttention{X: c.tensor("x", x, F32, batch.shape.rows, anySize), Batch: &batch.data, Heads: block.Heads}
		cols := a.X.Cols
		a.Work = c.tensor("work", work, F32, a.X.Rows, 4*cols)
		a.Norm = c.layerNorm("Norm", block.Norm, named{"x", x}, cols)
		width := c.weight("Q.Weight", block.Q.Weight, anySize, cols).rows
		c.require(width <= cols, "Q.Weight has %d rows; want at most the %d columns of x", width, cols)
		a.Q = c.linear("Q", block.Q, width, cols)
		a.K = c.linear("K", block.K, width, cols)
		a.V = c.linear("V", block.V, width, cols)
		a.Out = c.linear("Out", block.Out, cols, width)
		c.require(a.Heads >= 1 && a.Heads <= maxHeads && width%a.Heads == 0 && width/a.Heads <= op.MaxEncoderHeadDim,
			"Heads is %d; want up to %d that divide the %d rows of Q.Weight into heads of at most %d", a.Heads, maxHeads, width, op.MaxEncoderHeadDim)
		a.PositionBias = c.optional("PositionBias", block.PositionBias, a.Heads, anySize)
		c.require(block.PositionBias == nil || a.PositionBias.Cols%2 == 1, "PositionBias has %d columns; want an odd number", a.PositionBias.Cols)
		c.block(x, named{"work", work}, block.Norm, named{"Q.Bias", block.Q.Bias}, named{"K.Bias", block.K.Bias},
			named{"V.Bias", block.V.Bias}, named{"Out.Bias", block.Out.Bias}, named{"PositionBias", block.PositionBias})
		c.run = func(k op.Kernels) error { return k.EncoderAttention(a) }
	})
}

// EncoderFeedForward is the feed-forward block of an encoder, which has no gate. See [EncoderAttention] for its norm.
type EncoderFeedForward struct {
	Norm       LayerNorm
	Up, Down   Linear     // width×K and K×width
	Activation Activation // GELU or GELUTanh
}

// EncoderFeedForward sets x (rows×K) to n + Down(Activation(Up(n))), where n is Norm(x).
// inner (rows×width) is working space, whose contents are unspecified afterwards.
func (o *Ops) EncoderFeedForward(x, inner *Tensor, block EncoderFeedForward) error {
	return o.do("EncoderFeedForward", func(c *checker) {
		f := &op.EncoderFeedForward{X: c.tensor("x", x, F32, anySize, anySize), Activation: op.Activation(block.Activation)}
		f.Inner = c.tensor("inner", inner, F32, f.X.Rows, anySize)
		f.Norm = c.layerNorm("Norm", block.Norm, named{"x", x}, f.X.Cols)
		f.Up = c.linear("Up", block.Up, f.Inner.Cols, f.X.Cols)
		f.Down = c.linear("Down", block.Down, f.X.Cols, f.Inner.Cols)
		c.require(block.Activation == GELU || block.Activation == GELUTanh, "Activation is %d; want GELU or GELUTanh", block.Activation)
		c.block(x, named{"inner", inner}, block.Norm, named{"Up.Bias", block.Up.Bias}, named{"Down.Bias", block.Down.Bias})
		c.run = func(k op.Kernels) error { return k.EncoderFeedForward(f) }
	})
}

// PoolOptions says how Pool makes one row of many.
type PoolOptions struct {
	Max bool // takes the largest value of each column, in place of the mean
}

// Pool sets row i of out to the mean of rows first[i] to last[i] of x, or to zeros if last[i] is less than first[i].
// first and last are I32, one column, and are checked as Embed checks ids.
func (o *Ops) Pool(out, x, first, last *Tensor, opt PoolOptions) error {
	return o.do("Pool", func(c *checker) {
		p := &op.Pool{X: c.tensor("x", x, F32, anySize, anySize), First: c.tensor("first", first, I32, anySize, 1), Max: opt.Max}
		p.Last = c.tensor("last", last, I32, p.First.Rows, 1)
		p.Out = c.tensor("out", out, F32, p.First.Rows, p.X.Cols)
		c.apart("out", out, "x", x)
		c.indices("first", p.First, p.X.Rows)
		c.indices("last", p.Last, p.X.Rows)
		c.run = func(k op.Kernels) error { return k.Pool(p) }
	})
}
