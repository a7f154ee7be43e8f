package witness

import (
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "sparse-attend", Family: FamilySparse, cases: attendSelectedCases, benches: attendSelectedBenches})
	_ = register(Witness{Name: "sparse-step", Family: FamilySparse, cases: sparseStepCases, benches: sparseStepBenches})
)

// latent is the shape of a SparseAttention.
type latent struct{ rows, heads, dim, valueDim, k, keys int }

func (s latent) String() string {
	return fmt.Sprintf("heads=%d,dim=%d:%d,k=%d/rows=%d,keys=%d", s.heads, s.dim, s.valueDim, s.k, s.rows, s.keys)
}

func (s latent) at(tier tier) testCase { return testCase{s.String(), tier, s.check} }

func attendSelectedCases() (cases []testCase) {
	add := func(tier tier, shapes ...latent) {
		for _, s := range shapes {
			cases = append(cases, s.at(tier))
		}
	}
	add(quick, latent{1, 16, 576, 512, 330, 500}, latent{5, 40, 64, 48, 170, 200}, latent{5, 3, 13, 7, 37, 50})
	add(small, latent{1, 1, 1, 1, 1, 1}, latent{1, 64, 576, 512, 100, 300}, latent{2, 128, 576, 512, 33, 40},
		latent{1, 30, 64, 56, 600, 700}, latent{2, 7, 40, 40, 131, 90}, latent{3, 2, 16, 8, 2100, 900},
		latent{1, 3, 24, 16, 4200, 90}, latent{6, 2, 8, 8, 5, 9}, latent{2, 2, 640, 600, 70, 80}, latent{2, 3, 576, 576, 20, 30})
	add(large, latent{1, 128, 576, 512, 2048, 131_072}, latent{1, 64, 576, 512, 2048, 4096}, latent{5, 64, 576, 512, 2047, 4096},
		latent{32, 128, 576, 512, 2048, 8192}, latent{70_000, 1, 32, 32, 3, 9})
	cases = append(cases, latent{5, 11, 5, 5, 9, 20}.at(small).withSmallLimits(),
		// A block goes round its ring of tiles, and through more than one window of entries.
		latent{1, 20, 24, 16, 1100, 90}.at(small).onOneSM(),
		strayAttention("", 8), strayAttention(",plain", 3),
		testCase{"far-keys", huge, func(t *trial) { checkFarKeys(t, 1<<24+100, 50, 128) }})
	return append(cases, farLatentCases()...)
}

// entries names keys in any order and with repeats. From the second row on, the rows take turns to
// have holes, a few keys at the start, no keys, and only one at the very end.
func (s latent) entries(t *trial) []int32 {
	selected := make([]int32, s.rows*s.k)
	for i := range selected {
		at := i % s.k
		if present := [...]bool{true, t.rand.IntN(3) > 0, at <= s.k/8, false, at == s.k-1}[i/s.k%5]; !present {
			selected[i] = -1
		} else if selected[i] = int32(s.keys - 1); i > 0 {
			selected[i] = int32(t.rand.IntN(s.keys))
		}
	}
	return selected
}

func (s latent) check(t *trial) {
	q, keys, selected := t.normal(s.rows*s.heads*s.dim, 1), t.keyValues(s.keys*s.dim), s.entries(t)
	if s.heads > 1 { // one head's scores overflow a plain exponential; it is exact in BF16, or rounding would pick its key
		copy(q, t.keyValues(s.dim))
		cpuref.Scale(q[:s.dim], 64)
	}
	named := make([]bool, s.keys)
	for _, position := range selected {
		if position >= 0 {
			named[position] = true
		}
	}
	for position := range named {
		if !named[position] {
			run(keys, position, s.dim)[0] = math.Float32frombits(poison)
		}
	}
	out, qs := t.output(s.rows, s.heads*s.valueDim), t.input(s.rows, s.heads*s.dim, q)
	cache, entries := t.inputOf(weft.BF16, s.keys, s.dim, keys), t.ints(s.rows, s.k, selected)
	t.run(func(o *weft.Ops) error {
		return o.SparseAttention(out.Tensor, qs, cache, entries, weft.SparseAttentionOptions{Scale: s.scale()})
	})
	s.compare(t, out.floats(), q, keys, selected)
}

// scale is not the default, so that a backend that ignored it would fail.
func (s latent) scale() float32 { return float32(1.3 / math.Sqrt(float64(s.dim))) }

func (s latent) compare(t *trial, out, q, keys []float32, selected []int32) {
	want := make([]float32, len(out))
	t.parallel(s.rows*s.heads, func(h int) {
		t.must(cpuref.AttendSelected(run(want, h, s.valueDim), run(q, h, s.dim), keys, s.dim, run(selected, h/s.heads, s.k), s.scale()))
	})
	t.compareRows("out", out, want, s.valueDim, func(h int) string { return fmt.Sprintf("row %d, head %d", h/s.heads, h%s.heads) })
}

// checkFarKeys stores, scores and attends to keys that lie more than 2³¹ values into their tensor.
func checkFarKeys(t *trial, count, used, dim int) {
	const heads = 8
	values, q, w := t.keyValues(used*dim), t.keyValues(heads*dim), t.normal(heads, 1)
	near, far := make([]int32, used), make([]int32, used)
	for i := range near {
		near[i], far[i] = int32(i), int32(count-used+i)
	}
	keys, scores, out := t.tensor(weft.BF16, count, dim), t.tensor(weft.F32, 1, count), t.output(1, heads*dim)
	attend, qs := latent{1, heads, dim, dim, used, used}, t.input(1, heads*dim, q)
	x, places, ws := t.input(used, dim, values), t.ints(used, 1, far), t.input(1, heads, w)
	last, selected := t.ints(1, 1, far[used-1:]), t.ints(1, used, far)
	t.run(func(o *weft.Ops) error {
		t.must(o.StoreKeys(keys, x, places))
		t.must(o.IndexScores(scores, qs, ws, keys, last))
		return o.SparseAttention(out.Tensor, qs, keys, selected, weft.SparseAttentionOptions{Scale: attend.scale()})
	})
	indexer{1, heads, dim, used}.compare(t, t.read(scores)[count-used:], q, w, values, near[used-1:])
	attend.compare(t, out.floats(), q, values, near)
}

func sparseStepCases() (cases []testCase) {
	add := func(tier tier, indexHeads, indexDim int, s latent) {
		index := indexer{s.rows, indexHeads, indexDim, s.keys}
		cases = append(cases, testCase{s.String(), tier, func(t *trial) { checkSparseStep(t, index, s) }})
	}
	add(quick, 8, 32, latent{1, 16, 72, 64, 96, 8500})
	add(small, 32, 128, latent{6, 20, 576, 512, 40, 200})
	add(large, 64, 128, latent{1, 128, 576, 512, 2048, 131_072})
	add(large, 32, 128, latent{32, 64, 576, 512, 2048, 20_000})
	return cases
}

// checkSparseStep runs the four ops back to back, as a layer does. Each is judged on what the one
// before it gave, since a rounding in a score may rightly change the selection.
func checkSparseStep(t *trial, index indexer, s latent) {
	positions := make([]int32, s.rows)
	for r := range positions {
		positions[r] = int32((s.keys - 1) * (r + 1) / s.rows)
	}
	at := t.ints(s.rows, 1, positions)
	cache := func(dim int) (keys *buffer, x *weft.Tensor) {
		return t.guarded(weft.BF16, s.keys, dim, as[uint32](t.keyValues(s.keys*dim)), true), t.input(s.rows, dim, t.normal(s.rows*dim, 1))
	}
	indexKeys, newIndexKeys := cache(index.dim)
	keys, newKeys := cache(s.dim)
	iq, w, q := t.normal(s.rows*index.heads*index.dim, 1), t.normal(s.rows*index.heads, 1), t.normal(s.rows*s.heads*s.dim, 1)
	iqs, ws, qs := t.input(s.rows, index.heads*index.dim, iq), t.input(s.rows, index.heads, w), t.input(s.rows, s.heads*s.dim, q)
	scores, selected, out := t.output(s.rows, s.keys), t.intOutput(s.rows, s.k), t.output(s.rows, s.heads*s.valueDim)
	t.run(func(o *weft.Ops) error {
		t.must(o.StoreKeys(keys.Tensor, newKeys, at))
		t.must(o.StoreKeys(indexKeys.Tensor, newIndexKeys, at))
		t.must(o.IndexScores(scores.Tensor, iqs, ws, indexKeys.Tensor, at))
		t.must(o.TopK(selected.Tensor, scores.Tensor, at))
		return o.SparseAttention(out.Tensor, qs, keys.Tensor, selected.Tensor, weft.SparseAttentionOptions{Scale: s.scale()})
	})
	index.compare(t, scores.floats(), iq, w, indexKeys.floats(), positions)
	selection{s.rows, s.keys, s.k}.compare(t, selected.ints(), scores.floats(), positions)
	s.compare(t, out.floats(), q, keys.floats(), selected.ints())
}
