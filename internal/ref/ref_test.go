package ref

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/op"
)

// The witnesses check the values of every op. These tests cover what they cannot see.

func TestParallel(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		var sum atomic.Int64
		err := Parallel(n, func(i int) error { sum.Add(int64(i + 1)); return nil })
		if err != nil || sum.Load() != int64(n*(n+1)/2) {
			t.Errorf("%d calls summed to %d, %v", n, sum.Load(), err)
		}
	}
	last := errors.New("the last call")
	if err := Parallel(100, func(i int) error { return map[int]error{99: last}[i] }); !errors.Is(err, last) {
		t.Errorf("got %v", err)
	}
}

func TestAttentionIsTheSameInAnyChunks(t *testing.T) {
	const positions, width = 70, 8
	source, x := rand.New(rand.NewPCG(1, 1)), make([]float32, positions*width)
	for i := range x {
		x[i] = source.Float32()
	}
	attend := func(chunk int, pages ...int32) []float32 {
		shape, out := op.CacheShape{Pages: 1 << 20, KVHeads: 2, HeadDim: width / 2}, make([]float32, len(x))
		resource, err := kernels{}.NewCache(shape)
		for start := 0; start < positions && err == nil; start += chunk {
			rows := func(values []float32) op.Tensor {
				return op.Tensor{Type: op.F32, Rows: chunk, Cols: width, F32: run(values, start/chunk, chunk*width)}
			}
			batch := &op.Batch{Spans: []op.Span{{Start: start, Rows: chunk, Pages: pages}}}
			err = kernels{}.Attention(&op.Attention{Out: rows(out), Q: rows(x), K: rows(x), V: rows(x), Cache: resource, Shape: shape, Batch: batch, Scale: 1})
		}
		if err != nil {
			t.Fatal(err)
		}
		if held := len(resource.(*cache).pages); held != len(pages) {
			t.Errorf("the cache holds %d pages; %d were used", held, len(pages))
		}
		return out
	}
	whole := attend(positions, 0, 1)
	if !slices.Equal(whole, attend(1, 999_999, 5)) || !slices.Equal(whole, attend(7, 3, 2)) {
		t.Error("the bits depend on the batch or on the pages")
	}
}

func TestAttentionLeavesPagesBeforeTheWindowAlone(t *testing.T) {
	shape := op.CacheShape{Pages: 3, KVHeads: 1, HeadDim: 1}
	one := func() op.Tensor { return op.Tensor{Type: op.F32, Rows: 1, Cols: 1, F32: []float32{1}} }
	// The row is the first of the third page, so a longer window reaches into the first.
	for window, wantFirstPage := range map[int]bool{op.PageSize + 1: false, op.PageSize + 2: true, 0: true} {
		c := &cache{shape: shape, pages: map[int32][]float32{}}
		batch := &op.Batch{Spans: []op.Span{{Start: 2 * op.PageSize, Rows: 1, Pages: []int32{0, 1, 2}}}}
		a := &op.Attention{Out: one(), Q: one(), K: one(), V: one(), Cache: c, Shape: shape, Batch: batch, Scale: 1, Window: window}
		if err := (kernels{}).Attention(a); err != nil {
			t.Fatal(err)
		}
		if _, used := c.pages[0]; used != wantFirstPage {
			t.Errorf("with a window of %d, the first page was used: %v", window, used)
		}
	}
}
