package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/internal/ref"
)

type attentionCase struct {
	positions, heads, kvHeads, dim, window int
	fp8, bidirectional                     bool
}

// run feeds two sequences in steps of the given rows, and returns the output of the first and
// then of the second. spoil may change the inputs first.
func (c attentionCase) run(t *testing.T, k op.Kernels, step int, spoil func(q, k, v *op.Tensor)) op.Tensor {
	s, pages := seeded(6), ceilDiv(c.positions, op.PageSize)
	q, keys, values := s.tensor(2*c.positions, c.heads*c.dim), s.tensor(2*c.positions, c.kvHeads*c.dim), s.tensor(2*c.positions, c.kvHeads*c.dim)
	if spoil != nil {
		spoil(&q, &keys, &values)
	}
	a := &op.Attention{Shape: op.CacheShape{Pages: 2 * pages, KVHeads: c.kvHeads, HeadDim: c.dim, FP8: c.fp8}, Scale: 0.2, Window: c.window, Bidirectional: c.bidirectional}
	a.Cache = held(t)(k.NewCache(a.Shape))
	if c.dim > 4 {
		a.QNorm, a.KNorm = op.Norm{Weight: s.tensor(1, c.dim), Eps: 1e-6}, op.Norm{Weight: s.tensor(1, c.dim), Eps: 1e-6}
		a.Rope = op.Rope{Freqs: s.tensor(1, c.dim/2-c.kvHeads+1), Interleaved: c.heads%2 == 0, Scale: 1.1}
	}
	var table []int32
	for _, page := range s.Perm(2 * pages) {
		table = append(table, int32(page))
	}
	out := poisoned(q.Rows, q.Cols)
	for start := 0; start < c.positions; start += step {
		rows := min(step, c.positions-start)
		part := func(t op.Tensor, sequence int) []float32 {
			return t.F32[(sequence*c.positions+start)*t.Cols:][:rows*t.Cols]
		}
		both := func(t op.Tensor) op.Tensor {
			return op.Tensor{Type: op.F32, Rows: 2 * rows, Cols: t.Cols, F32: slices.Concat(part(t, 0), part(t, 1))}
		}
		used := ceilDiv(start+rows, op.PageSize)
		a.Batch = &op.Batch{Spans: []op.Span{c.span(start, rows, table[:used]), c.span(start, rows, table[pages:][:used])}}
		a.Out, a.Q, a.K, a.V = both(out), both(q), both(keys), both(values)
		succeed(t, k.Attention(a))
		copy(part(out, 1), a.Out.F32[copy(part(out, 0), a.Out.F32):])
	}
	return out
}

// span replaces the pages that lie wholly before the window with one that it would panic to read.
func (c attentionCase) span(start, rows int, pages []int32) op.Span {
	pages = slices.Clone(pages)
	for i := 0; c.window > 0 && (i+1)*op.PageSize <= start+1-c.window; i++ {
		pages[i] = -1
	}
	return op.Span{Start: start, Rows: rows, Pages: pages}
}

func TestAttention(t *testing.T) {
	for _, c := range []attentionCase{
		{300, 3, 1, 64, 0, false, false}, {600, 4, 2, 8, 0, false, false}, {600, 2, 1, 20, 70, false, false}, {70, 1, 1, 256, 0, false, false},
		{70, 28, 1, 17, 3, false, false}, {270, 2, 2, 1, 1, false, false}, {70, 10, 2, 80, 0, false, false},
		{300, 2, 1, 20, 70, true, false}, {70, 4, 2, 80, 0, true, false},
	} {
		want := c.run(t, ref.New(), c.positions, nil)
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachImplementation(t, func(t *testing.T, name string) {
				got := c.run(t, openBackend(t, name, 1), c.positions, nil)
				near(t, "at once", got.F32, want.F32, 2e-3)
				identical(t, "in steps of 37", c.run(t, openBackend(t, name, 2), 37, nil).F32, got.F32)
				identical(t, "row by row", c.run(t, openBackend(t, name, 3), 1, nil).F32, got.F32)
			})
		})
	}
}

// With 28 heads to a key head, a run is one row, and five threads share a short text out by segment.
func TestBidirectionalAttention(t *testing.T) {
	for _, c := range []attentionCase{
		{300, 2, 1, 8, 0, false, true}, {300, 2, 2, 20, 70, false, true}, {9, 28, 1, 8, 3, false, true}, {70, 2, 1, 20, 1, false, true},
	} {
		for _, step := range []int{c.positions, 37} {
			want := c.run(t, ref.New(), step, nil)
			t.Run(fmt.Sprint(c, step), func(t *testing.T) {
				eachImplementation(t, func(t *testing.T, name string) {
					got := c.run(t, openBackend(t, name, 1), step, nil)
					near(t, "one thread", got.F32, want.F32, 2e-3)
					identical(t, "five threads", c.run(t, openBackend(t, name, 5), step, nil).F32, got.F32)
				})
			})
		}
	}
}

func TestAttentionNaNReachesOnlyTheRowsThatSeeIt(t *testing.T) {
	t.Run("float16", attentionCase{40, 2, 1, 4, 5, false, false}.checkNaN)
	t.Run("FP8", attentionCase{40, 2, 1, 4, 5, true, false}.checkNaN)
}

func (c attentionCase) checkNaN(t *testing.T) {
	eachImplementation(t, func(t *testing.T, name string) {
		out := c.run(t, openBackend(t, name, 2), c.positions, func(q, k, v *op.Tensor) {
			row(q, 2)[0], row(k, 10)[1], row(v, 20)[2] = nan, nan, nan
			row(k, 30)[0], row(v, 31)[0] = 1e9, -inf // clamped
		})
		for r := range out.Rows {
			want := r == 2 || r >= 10 && r < 15 || r >= 20 && r < 25
			if got := slices.ContainsFunc(row(&out, r), func(v float32) bool { return isNaN(v - v*1) }); got != want {
				t.Errorf("row %d is %v", r, row(&out, r))
			}
		}
	})
}
