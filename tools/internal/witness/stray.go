package witness

import (
	"errors"
	"math"
	"slices"

	"github.com/weft/weft"
)

// An index that an op computed may be out of range. The host refuses the op that uses it. A GPU cannot,
// so there its row must come out as NaN, or as nothing, and touch no other memory.

// strayLimit is the size of whatever the strays index.
const strayLimit = 16

// strays are an index that is too low, one that is just too high, and the last that is in range.
var strays = []int32{-1, strayLimit, strayLimit - 1}

// computedStrays has an Argmax write the strays.
func (t *trial) computedStrays() *weft.Tensor {
	const cols = strayLimit + 1
	logits, ids := make([]float32, len(strays)*cols), t.tensor(weft.I32, len(strays), 1)
	for r, id := range strays {
		if id < 0 {
			logits[r*cols] = notANumber
		} else {
			logits[r*cols+int(id)] = 1
		}
	}
	t.must(t.dev.Argmax(ids, t.plain(len(strays), cols, logits)))
	return ids
}

// runsOnStrays runs ops on a GPU and returns true. Elsewhere it requires that they are refused.
func (t *trial) runsOnStrays(ops func(*weft.Ops) error) bool {
	if t.target.Info.Backend == "cuda" {
		t.run(ops)
		return true
	}
	err := ops(&t.dev.Ops)
	t.require(errors.Is(err, weft.ErrInvalid), "an index out of range gave %v", err)
	return false
}

// requireStrayRows requires that the ops wrote NaN to all of out but its last row, which they leave finite.
func (t *trial) requireStrayRows(out *buffer) {
	last := (out.rows - 1) * out.cols
	wrong := slices.IndexFunc(out.floats()[:last], func(v float32) bool { return !math.IsNaN(float64(v)) || math.Float32bits(v) == poison })
	t.require(wrong < 0, "row %d has an index out of range, but column %d was not set to NaN", wrong/out.cols, wrong%out.cols)
	t.requireFinite("the row that is in range", out.floats()[last:], out.cols)
}

func strayCase(name string, body func(t *trial, ids *weft.Tensor)) testCase {
	return testCase{"stray-index" + name, quick, func(t *trial) { body(t, t.computedStrays()) }}
}

func strayGather() testCase {
	return strayCase("", func(t *trial, ids *weft.Tensor) {
		const cols = 300
		out, x := t.output(len(strays), cols), t.plain(strayLimit, cols, t.normal(strayLimit*cols, 1))
		if t.runsOnStrays(func(o *weft.Ops) error { return o.Gather(out.Tensor, x, ids) }) {
			t.requireStrayRows(out)
		}
	})
}

func strayEmbed() testCase {
	return strayCase("", func(t *trial, ids *weft.Tensor) {
		const cols = 544
		out, table := t.output(len(strays), cols), t.upload(t.matrix(q80, strayLimit, cols))
		if t.runsOnStrays(func(o *weft.Ops) error { return o.Embed(out.Tensor, ids, table, weft.EmbedOptions{}) }) {
			t.requireStrayRows(out)
		}
	})
}

func strayStoreKeys() testCase {
	return strayCase("", func(t *trial, ids *weft.Tensor) {
		const cols = 8
		want, values := t.keyValues(strayLimit*cols), t.keyValues(len(strays)*cols)
		keys, x := t.guarded(weft.BF16, strayLimit, cols, as[uint32](want), true), t.input(len(strays), cols, values)
		if t.runsOnStrays(func(o *weft.Ops) error { return o.StoreKeys(keys.Tensor, x, ids) }) {
			copy(run(want, strayLimit-1, cols), run(values, len(strays)-1, cols))
			t.compare("keys", keys.floats(), want, cols)
		}
	})
}

func strayIndexScores(name string, dim int) testCase {
	return strayCase(name, func(t *trial, ids *weft.Tensor) {
		rows := len(strays)
		out, keys := t.output(rows, strayLimit), t.inputOf(weft.BF16, strayLimit, dim, t.keyValues(strayLimit*dim))
		q, w := t.input(rows, dim, t.normal(rows*dim, 1)), t.input(rows, 1, t.normal(rows, 1))
		if t.runsOnStrays(func(o *weft.Ops) error { return o.IndexScores(out.Tensor, q, w, keys, ids) }) {
			t.requireStrayRows(out)
		}
	})
}

func strayTopK() testCase {
	return strayCase("", func(t *trial, ids *weft.Tensor) {
		rows := len(strays)
		out, scores := t.intOutput(rows, 2), t.input(rows, strayLimit, make([]float32, rows*strayLimit))
		if t.runsOnStrays(func(o *weft.Ops) error { return o.TopK(out.Tensor, scores, ids) }) {
			t.compareInts("selected", out.ints(), []int32{-1, -1, -1, -1, 0, 1})
		}
	})
}

// strayAttention leaves out the stray of -1, which there means no key.
func strayAttention(name string, dim int) testCase {
	return strayCase(name, func(t *trial, ids *weft.Tensor) {
		rows, selected := len(strays)-1, t.slice(ids, 1, len(strays))
		out, q := t.output(rows, dim), t.input(rows, dim, t.normal(rows*dim, 1))
		keys := t.inputOf(weft.BF16, strayLimit, dim, t.keyValues(strayLimit*dim))
		if t.runsOnStrays(func(o *weft.Ops) error {
			return o.SparseAttention(out.Tensor, q, keys, selected, weft.SparseAttentionOptions{})
		}) {
			t.requireStrayRows(out)
		}
	})
}
