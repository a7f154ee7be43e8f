package weft

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// StoreKeys rounds row r of x to BF16 and stores it as row positions[r] of keys, which is BF16 and
// as wide as x. positions is I32, rows×1. Where rows name one position, the last is kept.
func (o *Ops) StoreKeys(keys, x, positions *Tensor) error {
	return o.do("StoreKeys", func(c *checker) {
		s := &op.StoreKeys{Keys: c.tensor("keys", keys, BF16, anySize, anySize)}
		s.X = c.tensor("x", x, F32, anySize, s.Keys.Cols)
		s.Positions = c.positions(positions, s.X.Rows, s.Keys.Rows)
		c.run = func(k op.Kernels) error { return k.StoreKeys(s) }
	})
}

// IndexScores rates the positions that each row may see, as the indexer of DeepSeek-V3.2 does:
//
//	scores[r][s] = Σ_j weights[r][j] × ReLU(q[r][j]·keys[s])
//
// for s up to positions[r], and -Inf after it. keys is BF16, N×dim; q is rows × heads·dim; weights
// is rows×heads and may be negative; positions is I32, rows×1; scores is rows×N. Every backend
// rounds q to BF16, so that their scores differ only by the order of their float32 sums.
func (o *Ops) IndexScores(scores, q, weights, keys, positions *Tensor) error {
	return o.do("IndexScores", func(c *checker) {
		s := &op.IndexScores{Q: c.tensor("q", q, F32, anySize, anySize), Keys: c.tensor("keys", keys, BF16, anySize, anySize)}
		s.Weights = c.tensor("weights", weights, F32, s.Q.Rows, c.sharedKeyHeads(s.Q, s.Keys))
		s.Positions = c.positions(positions, s.Q.Rows, s.Keys.Rows)
		s.Scores = c.tensor("scores", scores, F32, s.Q.Rows, s.Keys.Rows)
		c.apart("scores", scores, "q", q)
		c.apart("scores", scores, "weights", weights)
		c.run = func(k op.Kernels) error { return k.IndexScores(s) }
	})
}

// TopK selects, exactly, the min(k, positions[r]+1) best of columns 0 to positions[r] in each row
// of scores. selected is I32, rows×k, and gets them in ascending order, followed by -1s.
// positions is I32, rows×1.
//
// A tie goes to the lower column. The two zeros tie, and a NaN ranks above every number.
func (o *Ops) TopK(selected, scores, positions *Tensor) error {
	return o.do("TopK", func(c *checker) {
		t := &op.TopK{Scores: c.tensor("scores", scores, F32, anySize, anySize)}
		t.Positions = c.positions(positions, t.Scores.Rows, t.Scores.Cols)
		t.Selected = c.tensor("selected", selected, I32, t.Scores.Rows, anySize)
		c.apart("selected", selected, "positions", positions)
		c.run = func(k op.Kernels) error { return k.TopK(t) }
	})
}

// SparseAttentionOptions holds the variations of SparseAttention.
type SparseAttentionOptions struct {
	Scale float32 // multiplies q·key; 0 means 1/√dim
}

// SparseAttention lets each head of row r of q attend to the rows of keys that row r of selected
// names. All heads share the keys, and the first valueDim values of a key are also its value.
//
// keys is BF16, N×dim; q is rows × heads·dim; out is rows × heads·valueDim, with valueDim at most
// dim. selected is I32, rows×k, in any order. A -1 in it names nothing, a key named twice counts
// twice, and a row that names no key gives zeros. A GPU may round q and the softmax to BF16.
func (o *Ops) SparseAttention(out, q, keys, selected *Tensor, opt SparseAttentionOptions) error {
	return o.do("SparseAttention", func(c *checker) {
		a := &op.SparseAttention{Q: c.tensor("q", q, F32, anySize, anySize), Keys: c.tensor("keys", keys, BF16, anySize, anySize)}
		a.Heads = c.sharedKeyHeads(a.Q, a.Keys)
		a.Selected = c.tensor("selected", selected, I32, a.Q.Rows, anySize)
		a.Out = c.tensor("out", out, F32, a.Q.Rows, anySize)
		a.ValueDim = a.Out.Cols / a.Heads
		c.require(a.Out.Cols%a.Heads == 0 && a.ValueDim <= a.Keys.Cols,
			"out has %d columns; want q's %d heads of up to %d values each", a.Out.Cols, a.Heads, a.Keys.Cols)
		a.Scale = c.finite("Scale", opt.Scale, float32(1/math.Sqrt(float64(a.Keys.Cols))))
		c.apart("out", out, "q", q)
		c.guard = func() error { return checkSelected(a.Selected.I32, a.Keys.Rows) }
		c.run = func(k op.Kernels) error { return k.SparseAttention(a) }
	})
}

func (c *checker) positions(positions *Tensor, rows, limit int) op.Tensor {
	t := c.tensor("positions", positions, I32, rows, 1)
	c.indices("positions", t, limit)
	return t
}

// sharedKeyHeads returns how many heads as wide as a key a row of q holds, and never 0.
func (c *checker) sharedKeyHeads(q, keys op.Tensor) int {
	dim := max(1, keys.Cols)
	c.require(q.Cols%dim == 0, "q has %d columns; want a multiple of the %d of keys", q.Cols, dim)
	return max(1, q.Cols/dim)
}

// checkSelected is the guard of checker.indices, but for allowing -1.
func checkSelected(selected []int32, keys int) error {
	for i, s := range selected {
		if s < -1 || int(s) >= keys {
			return errorf(ErrInvalid, "SparseAttention: selected[%d] is %d; want -1 to %d", i, s, keys-1)
		}
	}
	return nil
}
