package weft

import "github.com/weft/weft/internal/op"

// AdjustOptions says how [Ops.Adjust] changes each row of logits. Edits goes with EditEnds and Masks with MaskRows, and
// either pair may be nil.
type AdjustOptions struct {
	// Edits has a row of four values for each logit that is changed: its column, a bias, a repeat factor and a penalty.
	// The bias is added; a positive result is divided by the factor and any other multiplied; the penalty is taken off.
	// A column that does not exist is ignored, and one that a row of logits has twice gets an unspecified value.
	Edits *Tensor
	// EditEnds is I32, rows×1. Row r has the edits from EditEnds[r-1], or 0, up to EditEnds[r].
	EditEnds *Tensor
	// Masks is I32, with a bit for each column: bit c%32 of value c/32. Where it is 0, the logit becomes -Inf.
	Masks *Tensor
	// MaskRows is I32, rows×1: the row of Masks for each row of logits, or -1 for none.
	MaskRows *Tensor
}

// Adjust applies biases, penalties and masks to logits of up to 2²⁴ columns. out may be logits.
func (o *Ops) Adjust(out, logits *Tensor, opt AdjustOptions) error {
	return o.do("Adjust", func(c *checker) {
		const mostCols = 1 << 24 // so that a float32 holds any column
		a := &op.Adjust{Logits: c.tensor("logits", logits, F32, anySize, anySize)}
		rows, cols := a.Logits.Rows, a.Logits.Cols
		c.require(cols <= mostCols, "logits has %d columns; the limit is %d", cols, mostCols)
		a.Out = c.tensor("out", out, F32, rows, cols)
		c.sameOrApart("out", out, "logits", logits)
		if opt.Edits != nil || opt.EditEnds != nil {
			a.Edits = c.tensor("Edits", opt.Edits, F32, anySize, op.EditColumns)
			a.EditEnds = c.tensor("EditEnds", opt.EditEnds, I32, rows, 1)
			c.apart("out", out, "Edits", opt.Edits)
			c.indices("EditEnds", a.EditEnds, a.Edits.Rows+1)
		}
		if opt.Masks != nil || opt.MaskRows != nil {
			a.Masks = c.tensor("Masks", opt.Masks, I32, anySize, (cols+31)/32)
			a.MaskRows = c.tensor("MaskRows", opt.MaskRows, I32, rows, 1)
			c.indicesFrom("MaskRows", a.MaskRows, -1, a.Masks.Rows)
		}
		c.run = func(k op.Kernels) error { return k.Adjust(a) }
	})
}

// LogprobsOptions is the optional part of [Ops.Logprobs].
type LogprobsOptions struct {
	// Top is I32, rows×n, for the n likeliest columns of each row: the best first, and the lower first on a tie.
	// n is at most 1,024, and at most the number of columns.
	Top *Tensor
}

// Logprobs sets out[r][0] to the logarithm of softmax(logits[r]) at column ids[r], or to NaN if that is -1. ids is I32,
// rows×1. out has one more column for each of Top's, with its log-probability.
//
// A row whose largest logit is infinite, or that holds a NaN, gives NaN throughout, and -1 in Top.
func (o *Ops) Logprobs(out, logits, ids *Tensor, opt LogprobsOptions) error {
	return o.do("Logprobs", func(c *checker) {
		const mostTop = 1024
		l := &op.Logprobs{Logits: c.tensor("logits", logits, F32, anySize, anySize)}
		rows, cols := l.Logits.Rows, l.Logits.Cols
		l.IDs = c.tensor("ids", ids, I32, rows, 1)
		if opt.Top != nil {
			l.Top = c.tensor("Top", opt.Top, I32, rows, anySize)
			c.require(l.Top.Cols <= min(cols, mostTop), "Top has %d columns; want at most %d", l.Top.Cols, min(cols, mostTop))
			c.apart("Top", opt.Top, "ids", ids)
		}
		l.Out = c.tensor("out", out, F32, rows, 1+l.Top.Cols)
		c.apart("out", out, "logits", logits)
		c.indicesFrom("ids", l.IDs, -1, cols)
		c.run = func(k op.Kernels) error { return k.Logprobs(l) }
	})
}
