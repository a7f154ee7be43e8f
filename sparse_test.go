package weft_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"testing"

	"github.com/weft/weft"
)

// A row at position 3 picks the two keys that its indexer rates best, and attends to those alone.
func ExampleOps_SparseAttention() {
	dev := value(weft.Open(weft.Options{}))
	defer func() { check(dev.Close()) }()
	tensor := func(dtype weft.DType, rows int, values ...float32) *weft.Tensor {
		t := value(dev.NewTensor(dtype, rows, len(values)/rows))
		check(t.WriteFloats(values))
		return t
	}
	indexKeys, keys := tensor(weft.BF16, 4, 5, 1, 9, 2), tensor(weft.BF16, 4, 10, 20, 30, 40)
	indexQ, weights, q := tensor(weft.F32, 1, 1), tensor(weft.F32, 1, 1), tensor(weft.F32, 1, 0)
	scores, out := value(dev.NewTensor(weft.F32, 1, 4)), value(dev.NewTensor(weft.F32, 1, 1))
	positions, selected := value(dev.NewTensor(weft.I32, 1, 1)), value(dev.NewTensor(weft.I32, 1, 2))
	check(positions.WriteInts([]int32{3}))

	check(dev.IndexScores(scores, indexQ, weights, indexKeys, positions))
	check(dev.TopK(selected, scores, positions))
	check(dev.SparseAttention(out, q, keys, selected, weft.SparseAttentionOptions{}))

	best, result := make([]int32, 2), make([]float32, 1)
	check(selected.ReadInts(best))
	check(out.ReadFloats(result))
	fmt.Println(best, result)
	// Output: [0 2] [20]
}

func (c *caller) keys(rows, cols int, free freedom) *weft.Tensor {
	if c.victim == "keys" && c.fault == wrongType {
		return c.own.zeros(weft.F32, rows, cols)
	}
	return c.tensor("keys", weft.BF16, rows, cols, free)
}

// TestSpoiltArgumentsAreNamed covers these too.
func init() {
	maps.Copy(calls, map[string]func(*caller, *weft.Ops) error{
		"StoreKeys": func(c *caller, o *weft.Ops) error {
			return o.StoreKeys(c.keys(5, 4, anyShape), c.f32("x", 2, 4, anyRows), c.tensor("positions", weft.I32, 2, 1, 0))
		},
		"IndexScores": func(c *caller, o *weft.Ops) error {
			return o.IndexScores(c.f32("scores", 2, 5, 0), c.f32("q", 2, 12, anyRows), c.f32("weights", 2, 3, 0),
				c.keys(5, 4, anyRows), c.tensor("positions", weft.I32, 2, 1, 0))
		},
		"TopK": func(c *caller, o *weft.Ops) error {
			return o.TopK(c.tensor("selected", weft.I32, 2, 3, anyCols), c.f32("scores", 2, 5, anyShape), c.tensor("positions", weft.I32, 2, 1, 0))
		},
		"SparseAttention": func(c *caller, o *weft.Ops) error {
			return o.SparseAttention(c.f32("out", 2, 6, 0), c.f32("q", 2, 12, anyRows), c.keys(5, 4, anyRows),
				c.tensor("selected", weft.I32, 2, 3, anyCols), weft.SparseAttentionOptions{})
		},
	})
}

func (b *bench) entries(rows int, values ...int32) *weft.Tensor {
	tensor := b.zeros(weft.I32, rows, len(values)/rows)
	must(b.t, tensor.WriteInts(values))
	return tensor
}

func TestSparseMistakesAreNamed(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		keys, x, w, out := b.zeros(weft.BF16, 3, 3), b.zeros(weft.F32, 2, 3), b.zeros(weft.F32, 2, 1), b.floats(2, 7, 7, 7, 7, 7, 7)
		at, wide, none := b.ids(0, 2), b.zeros(weft.F32, 2, 9), weft.SparseAttentionOptions{}
		launches := b.stats().Launches
		for name, err := range map[string]error{
			"positions[1] is 3":                   b.StoreKeys(keys, x, b.ids(0, 3)),
			"positions[0] is -1":                  b.IndexScores(out, x, w, keys, b.ids(-1, 0)),
			"positions[1] is 4":                   b.TopK(at, x, b.ids(0, 4)),
			"selected[3] is 3":                    b.SparseAttention(out, x, keys, b.entries(2, 0, -1, 2, 3), none),
			"selected[0] is -2":                   b.SparseAttention(out, x, keys, b.ids(-2, 0), none),
			"SparseAttention: out has 9 columns":  b.SparseAttention(wide, x, keys, at, none),
			"SparseAttention: Scale":              b.SparseAttention(out, x, keys, at, weft.SparseAttentionOptions{Scale: float32(math.NaN())}),
			"SparseAttention: out overlaps q":     b.SparseAttention(out, out, keys, at, none),
			"IndexScores: scores overlaps q":      b.IndexScores(out, out, w, keys, at),
			"IndexScores: scores overlaps weight": b.IndexScores(out, wide, out, keys, at),
			"TopK: selected overlaps positions":   b.TopK(at, x, at),
		} {
			refused(t, err, weft.ErrInvalid, name)
		}
		equal(t, []int64{b.stats().Launches}, launches)
		equal(t, b.read(out), 7, 7, 7, 7, 7, 7)
	})
}

// TestSparseNaNIsNotLost follows a NaN in a key, at a width for the tensor cores and at one that is not.
func TestSparseNaNIsNotLost(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		for _, dim := range []int{8, 3} {
			values := make([]float32, 3*dim)
			values[0], values[2*dim-1] = 1, float32(math.NaN())
			keys, q, at := b.zeros(weft.BF16, 3, dim), b.floats(1, values[:dim]...), b.ids(2)
			scores, selected, out := b.zeros(weft.F32, 1, 3), b.ids(0), b.zeros(weft.F32, 1, dim)
			must(t, b.StoreKeys(keys, b.floats(3, values...), b.ids(0, 1, 2)))
			must(t, b.IndexScores(scores, q, b.floats(1, 2), keys, at))
			must(t, b.TopK(selected, scores, at))
			must(t, b.SparseAttention(out, q, keys, selected, weft.SparseAttentionOptions{}))
			if got := fmt.Sprint(b.read(scores), b.readIDs(selected), b.read(out)[0]); got != "[2 NaN 0] [1] NaN" {
				t.Errorf("keys of %d: got %s", dim, got)
			}
		}
	})
}

// TestSparsePositionFromAnOp gives the ops a position that a GPU's host cannot have checked.
func TestSparsePositionFromAnOp(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		for _, dim := range []int{8, 3} {
			keys, q, at := b.zeros(weft.BF16, 2, dim), b.zeros(weft.F32, 1, dim), b.ids(0)
			scores, selected, out := b.zeros(weft.F32, 1, 2), b.ids(0), b.zeros(weft.F32, 1, dim)
			must(t, b.Argmax(at, b.floats(1, 0, 0, 1)))
			errs := []error{
				b.StoreKeys(keys, q, at), b.IndexScores(scores, q, b.floats(1, 1), keys, at),
				b.TopK(selected, scores, at), b.SparseAttention(out, q, keys, at, weft.SparseAttentionOptions{}),
			}
			if b.backend != "cuda" {
				for _, err := range errs {
					refused(t, err, weft.ErrInvalid, "[0] is 2")
				}
				continue
			}
			must(t, errors.Join(errs...))
			if got := fmt.Sprint(b.read(scores), b.readIDs(selected), b.read(out)[0]); got != "[NaN NaN] [-1] NaN" {
				t.Errorf("keys of %d: got %s", dim, got)
			}
		}
	})
}

// TestSparseStepFollowsItsPosition replays one recording while the context grows past k.
func TestSparseStepFollowsItsPosition(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		keys, x, at, one, zero := b.zeros(weft.BF16, 4, 1), b.floats(1, 0), b.ids(0), b.floats(1, 1), b.floats(1, 0)
		scores, selected, out := b.zeros(weft.F32, 1, 4), b.zeros(weft.I32, 1, 2), b.floats(1, 0)
		step := b.record(func(o *weft.Ops) error {
			return errors.Join(o.StoreKeys(keys, x, at), o.IndexScores(scores, one, one, keys, at), o.TopK(selected, scores, at),
				o.SparseAttention(out, zero, keys, selected, weft.SparseAttentionOptions{}))
		})
		for position, want := range []struct{ key, meanOfBestTwo float32 }{{4, 4}, {2, 3}, {8, 6}, {1, 6}} {
			must(t, errors.Join(x.WriteFloats([]float32{want.key}), at.WriteInts([]int32{int32(position)}), step.Replay()))
			near(t, b.read(out), want.meanOfBestTwo)
		}
		if b.backend != "ref" {
			equal(t, []float64{testing.AllocsPerRun(5, func() { must(t, step.Replay()) })}, 0)
		}
		must(t, at.WriteInts([]int32{4}))
		refused(t, step.Replay(), weft.ErrInvalid, "positions[0] is 4")
	})
}
