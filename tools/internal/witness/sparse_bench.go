package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

// The sizes that DeepSeek-V3.2 and GLM-5 share. tools/bench/sparse_peer.py times the same in PyTorch.
const (
	sparseContext, sparseK                    = 131_072, 2048
	sparseIndexDim, sparseDim, sparseValueDim = 128, 576, 512
)

// sparseLayer is a benchmark's shape: its rows are the last positions of the context.
type sparseLayer struct{ indexHeads, heads, rows int }

func sparseBenches(setup func(sparseLayer, *trial) workload) (benches []benchmark) {
	for _, rows := range []int{1, 32} {
		for _, model := range []struct {
			name  string
			layer sparseLayer
		}{{"DeepSeek-V3.2", sparseLayer{64, 128, rows}}, {"GLM-5", sparseLayer{32, 64, rows}}} {
			benches = append(benches, benchmark{fmt.Sprintf("%s/rows=%d", model.name, rows), func(t *trial) workload { return setup(model.layer, t) }})
		}
	}
	return benches
}

func indexBenches() []benchmark {
	return sparseBenches(func(l sparseLayer, t *trial) workload { return l.index(t, t.tensor(weft.F32, l.rows, sparseContext)) })
}

// selectBenches leaves the scores in cache, where IndexScores leaves them.
func selectBenches() []benchmark {
	all := sparseBenches(func(l sparseLayer, t *trial) workload {
		scores, selected, positions := t.noise(weft.F32, l.rows, sparseContext), t.tensor(weft.I32, l.rows, sparseK), l.positions(t)
		return workload{bytes: int64(l.rows) * sparseContext * 4, call: func(o *weft.Ops, _ int) error { return o.TopK(selected, scores, positions) }}
	})
	return []benchmark{{"rows=1", all[0].setup}, {"rows=32", all[2].setup}} // the model makes no difference
}

func attendSelectedBenches() []benchmark {
	return sparseBenches(func(l sparseLayer, t *trial) workload {
		selections := make([]*weft.Tensor, t.copies(int64(l.rows)*sparseK*sparseDim*2))
		for i := range selections {
			selections[i] = l.randomSelection(t)
		}
		return l.attend(t, selections)
	})
}

// sparseStepBenches gives each call another query, so that the keys that it selects have left the cache too.
func sparseStepBenches() []benchmark {
	return sparseBenches(func(l sparseLayer, t *trial) workload {
		scores, selected, positions := t.tensor(weft.F32, l.rows, sparseContext), t.tensor(weft.I32, l.rows, sparseK), l.positions(t)
		index, attend := l.index(t, scores), l.attend(t, []*weft.Tensor{selected})
		return workload{index.bytes + attend.bytes, index.flops + attend.flops, index.copies, func(o *weft.Ops, copy int) error {
			t.must(index.call(o, copy))
			t.must(o.TopK(selected, scores, positions))
			return attend.call(o, 0)
		}}
	})
}

func (l sparseLayer) positions(t *trial) *weft.Tensor {
	positions := make([]int32, l.rows)
	for r := range positions {
		positions[r] = int32(sparseContext - l.rows + r)
	}
	return t.ints(l.rows, 1, positions)
}

func (l sparseLayer) randomSelection(t *trial) *weft.Tensor {
	entries := make([]int32, l.rows*sparseK)
	for i := range entries {
		entries[i] = int32(t.rand.IntN(sparseContext))
	}
	for row := range slices.Chunk(entries, sparseK) {
		slices.Sort(row)
	}
	// Not t.ints: its poisoned guards are out of range, so the host would scan the indices before every replay.
	selected := t.tensor(weft.I32, l.rows, sparseK)
	t.must(selected.WriteInts(entries))
	return selected
}

// distinctKeys is noise whose rows do not repeat, since equal keys would tie.
func (t *trial) distinctKeys(rows, dim int) *weft.Tensor {
	keys := t.tensor(weft.BF16, rows, dim)
	t.must(keys.WriteFloats(t.normal(rows*dim, 1)))
	return keys
}

func (l sparseLayer) index(t *trial, scores *weft.Tensor) workload {
	const bytes = sparseContext * sparseIndexDim * 2
	keys := make([]*weft.Tensor, t.copies(bytes))
	for i := range keys {
		keys[i] = t.distinctKeys(sparseContext, sparseIndexDim)
	}
	q := make([]*weft.Tensor, max(len(keys), t.copies(int64(l.rows)*sparseK*sparseDim*2)))
	for i := range q {
		q[i] = t.noise(weft.F32, l.rows, l.indexHeads*sparseIndexDim)
	}
	weights, positions := t.noise(weft.F32, l.rows, l.indexHeads), l.positions(t)
	return workload{bytes, int64(l.rows*l.indexHeads) * bytes, len(q), func(o *weft.Ops, copy int) error {
		return o.IndexScores(scores, q[copy], weights, keys[copy%len(keys)], positions)
	}}
}

func (l sparseLayer) attend(t *trial, selections []*weft.Tensor) workload {
	keys, q := t.noise(weft.BF16, sparseContext, sparseDim), t.noise(weft.F32, l.rows, l.heads*sparseDim)
	out, entries := t.tensor(weft.F32, l.rows, l.heads*sparseValueDim), int64(l.rows)*sparseK
	return workload{entries * sparseDim * 2, 2 * entries * int64(l.heads) * (sparseDim + sparseValueDim), len(selections), func(o *weft.Ops, copy int) error {
		return o.SparseAttention(out, q, keys, selections[copy], weft.SparseAttentionOptions{})
	}}
}
