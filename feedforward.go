package weft

import "github.com/weft/weft/internal/op"

// FeedForward is Down·(activation(Gate·n) × Up·n), where n is Norm(x). Gate and Up are width×K, and Down is K×width.
type FeedForward struct {
	Norm           Norm
	Gate, Up, Down *Weight
}

// FeedForwardOptions holds the rest of a feed-forward layer.
type FeedForwardOptions struct {
	Activation Activation
	Residual   *Tensor // rows×K, added; it may be out
}

// FeedForward sets out (rows×K) to f of each row of x, and may do so in place. It is two calls of MatMul, rounded as those
// are, but quicker on a GPU for many rows. inner (rows×width) is working space, whose contents are unspecified afterwards.
func (o *Ops) FeedForward(out, inner, x *Tensor, f FeedForward, opt FeedForwardOptions) error {
	return o.do("FeedForward", func(c *checker) {
		gated := c.matMulInput(x, "Norm", f.Norm)
		rows, cols := gated.X.Rows, gated.X.Cols
		gated.Parts = []op.Projection{c.projection([3]string{"inner", "Up", ""}, Projection{Out: inner, Weight: f.Up}, x, f.Norm)}
		width := gated.Parts[0].Out.Cols
		gated.Gate = c.orderedWeight("Gate", f.Gate, width, cols).impl
		gated.Activation = c.activation("Activation", opt.Activation)
		c.heedOrders(gated, f.Gate, Projection{Weight: f.Up})
		runGated := c.run

		down := c.matMulInput(inner, "", Norm{})
		down.Parts = []op.Projection{{Out: c.tensor("out", out, F32, rows, cols), Weight: c.orderedWeight("Down", f.Down, cols, width).impl}}
		down.Residual = c.optional("Residual", opt.Residual, rows, cols)
		c.apart("inner", inner, "out", out)
		c.apart("inner", inner, "Residual", opt.Residual)
		c.apart("out", out, "the norm's Weight", f.Norm.Weight)
		c.sameOrApart("out", out, "x", x)
		c.sameOrApart("out", out, "Residual", opt.Residual)
		c.heedOrders(down, nil, Projection{Weight: f.Down})
		runDown := c.run

		inOrder := c.err == nil && f.Gate.order == nil && f.Up.order == nil && f.Down.order == nil
		c.run = func(k op.Kernels) error {
			if both, ok := k.(op.FeedForwarder); ok && inOrder {
				return both.FeedForward(gated, down)
			}
			if err := runGated(k); err != nil {
				return err
			}
			return runDown(k)
		}
	})
}
