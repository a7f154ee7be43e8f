package witness

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "sparse-store", Family: FamilySparse, cases: storeKeysCases})
	_ = register(Witness{Name: "sparse-index", Family: FamilySparse, cases: indexCases, benches: indexBenches})
	_ = register(Witness{Name: "sparse-select", Family: FamilySparse, cases: selectCases, benches: selectBenches})
)

func roundedToBF16(values []float32) []float32 {
	rounded := make([]float32, len(values))
	for i, v := range values {
		rounded[i] = cpuref.RoundBF16(v)
	}
	return rounded
}

// keyValues returns random values that BF16 holds exactly.
func (t *trial) keyValues(n int) []float32 {
	values := t.normal(n, 1)
	for i := range as[uint32](values) {
		as[uint32](values)[i] &^= 0xffff
	}
	return values
}

// positionsIn puts the first row at the last position, the third at the first, and the rest anywhere.
func (t *trial) positionsIn(rows, limit int) []int32 {
	positions := make([]int32, rows)
	for r := range positions {
		switch r {
		case 0:
			positions[r] = int32(limit - 1)
		case 2:
		default:
			positions[r] = int32(t.rand.IntN(limit))
		}
	}
	return positions
}

func storeKeysCases() (cases []testCase) {
	for _, s := range []shape{{1, 1, small}, {3, 7, quick}, {40, 576, small}, {300, 33, small}, {70_000, 24, large}} {
		cases = append(cases, testCase{s.String(), s.tier, func(t *trial) {
			// With no more keys than rows, some positions repeat and some keys are left alone.
			want, values := t.keyValues(s.rows*s.cols), t.normal(s.rows*s.cols, 1e5)
			positions := t.positionsIn(s.rows, s.rows)
			copy(run(values, s.rows-1, s.cols), []float32{1 + 0x1p-8, 1 + 0x3p-8, 2 - 0x1p-9, -0x3p-134, 3e38})
			keys := t.guarded(weft.BF16, s.rows, s.cols, as[uint32](want), true)
			x, at := t.input(s.rows, s.cols, values), t.ints(s.rows, 1, positions)
			t.run(func(o *weft.Ops) error { return o.StoreKeys(keys.Tensor, x, at) })
			for r, position := range positions {
				copy(run(want, int(position), s.cols), roundedToBF16(run(values, r, s.cols)))
			}
			t.compare("keys", keys.floats(), want, s.cols)
		}})
	}
	return append(cases, strayStoreKeys(), farStoreKeys())
}

// indexer is the shape of an IndexScores.
type indexer struct{ rows, heads, dim, keys int }

func (s indexer) String() string {
	return fmt.Sprintf("heads=%d,dim=%d/rows=%d,keys=%d", s.heads, s.dim, s.rows, s.keys)
}

func (s indexer) at(tier tier) testCase { return testCase{s.String(), tier, s.check} }

func indexCases() (cases []testCase) {
	add := func(tier tier, shapes ...indexer) {
		for _, s := range shapes {
			cases = append(cases, s.at(tier))
		}
	}
	add(quick, indexer{1, 64, 128, 700}, indexer{11, 32, 128, 300}, indexer{3, 5, 13, 77})
	add(small, indexer{1, 1, 1, 1}, indexer{1, 32, 128, 3001}, indexer{2, 64, 128, 129}, indexer{3, 33, 72, 515},
		indexer{9, 64, 128, 260}, indexer{37, 7, 8, 150}, indexer{2, 70, 16, 65}, indexer{2, 3, 136, 100})
	add(large, indexer{1, 64, 128, 131_072}, indexer{32, 32, 128, 40_001}, indexer{12, 64, 128, 70_000}, indexer{70_000, 2, 8, 9})
	cases = append(cases, indexer{3, 2, 5, 700}.at(small).withSmallLimits(),
		// A block goes round its ring of tiles.
		indexer{1, 8, 40, 1200}.at(small).onOneSM(), indexer{8, 33, 16, 700}.at(small).onOneSM(),
		testCase{"nan", quick, checkIndexNaN},
		strayIndexScores("", 8), strayIndexScores(",plain", 3))
	return append(cases, farIndexCases()...)
}

// checkIndexNaN requires that the ReLU lets a NaN through, with tensor cores and without.
func checkIndexNaN(t *trial) {
	for _, dim := range []int{8, 3} {
		values := t.keyValues(3 * dim)
		values[0] = notANumber
		if t.target.RealGPU() || t.target.Info.Backend != "cuda" { // the emulator keeps a NaN's sign, which a GPU drops
			values[0] = -notANumber
		}
		scores, q, w := t.output(1, 3), t.input(1, dim, t.normal(dim, 1)), t.input(1, 1, []float32{1})
		keys, at := t.inputOf(weft.BF16, 3, dim, values), t.ints(1, 1, []int32{2})
		t.must(t.dev.IndexScores(scores.Tensor, q, w, keys, at))
		got := t.read(scores.Tensor)
		t.require(math.IsNaN(float64(got[0])) && got[1] >= 0 && got[2] >= 0, "keys of %d, the first with a NaN: got scores %v", dim, got)
	}
}

func (s indexer) check(t *trial) {
	q, w := t.normal(s.rows*s.heads*s.dim, 1), t.normal(s.rows*s.heads, 1)
	keys, positions := t.keyValues(s.keys*s.dim), t.positionsIn(s.rows, s.keys)
	if s.rows > 1 {
		cpuref.Scale(run(q, s.rows-1, s.heads*s.dim), 0x1p20) // past the range of float16
		cpuref.Scale(run(w, s.rows-1, s.heads), 0x1p-20)
	}
	scores, qs, ws := t.output(s.rows, s.keys), t.input(s.rows, s.heads*s.dim, q), t.input(s.rows, s.heads, w)
	cache, at := t.inputOf(weft.BF16, s.keys, s.dim, keys), t.ints(s.rows, 1, positions)
	t.run(func(o *weft.Ops) error { return o.IndexScores(scores.Tensor, qs, ws, cache, at) })
	s.compare(t, scores.floats(), q, w, keys, positions)
}

// compare requires -Inf past each row's position, and cpuref's scores up to it.
func (s indexer) compare(t *trial, scores, q, w, keys []float32, positions []int32) {
	const piece = 4096
	got, want, pieces := slices.Clone(scores), make([]float32, len(scores)), (s.keys+piece-1)/piece
	t.parallel(s.rows*pieces, func(i int) {
		r, lo := i/pieces, i%pieces*piece
		if hi := min(lo+piece, int(positions[r])+1); lo < hi {
			t.must(cpuref.IndexScores(run(want, r, s.keys)[lo:hi], roundedToBF16(run(q, r, s.heads*s.dim)), run(w, r, s.heads), keys[lo*s.dim:hi*s.dim]))
		}
	})
	for r, position := range positions {
		unseen := run(got, r, s.keys)[position+1:]
		if i := slices.IndexFunc(unseen, func(v float32) bool { return v != -infinity }); i >= 0 {
			t.fail("scores: row %d is at position %d, but column %d is %s", r, position, int(position)+1+i, describe(unseen[i]))
		}
		clear(unseen)
	}
	t.typical = math.Sqrt(float64(s.heads*s.dim)) / 4
	t.compare("scores", got, want, s.keys)
	t.typical = 0
}

// scorePatterns each rewrite column i of a row of random scores.
var scorePatterns = []func(i int, v float32) float32{
	func(_ int, v float32) float32 { return v },
	func(_ int, v float32) float32 { return float32(math.Round(float64(v))) }, // ties, and both zeros
	func(_ int, v float32) float32 { return -100 + v },
	func(_ int, v float32) float32 { return float32(math.Copysign(0, float64(v))) },
	// Only the last bits differ, on both sides of the edge of a digit.
	func(_ int, v float32) float32 { return math.Float32frombits(0x40000000 + uint32(int32(v*700))) },
	func(i int, _ float32) float32 { return float32(i) },
	func(i int, _ float32) float32 { return float32(-i / 3) },
	func(int, float32) float32 { return -infinity },
	func(i int, v float32) float32 {
		return [...]float32{v, infinity, -infinity, notANumber, v * 1e-44, -notANumber, math.MaxFloat32}[i%7]
	},
	func(_ int, v float32) float32 { return v * 1e-43 },
}

// selection is the shape of a TopK.
type selection struct{ rows, cols, k int }

func (s selection) String() string { return fmt.Sprintf("k=%d/rows=%d,cols=%d", s.k, s.rows, s.cols) }

func selectCases() (cases []testCase) {
	add := func(tier tier, shapes ...selection) {
		for _, s := range shapes {
			cases = append(cases, testCase{s.String(), tier, func(t *trial) { s.check(t, scorePatterns) }})
		}
	}
	n := len(scorePatterns)
	add(quick, selection{n, 700, 64}, selection{3, 9001, 2048})
	add(small, selection{1, 1, 1}, selection{n, 5, 9}, selection{2 * n, 2049, 2048}, selection{n, 2048, 2048},
		selection{n, 5000, 1}, selection{2 * n, 6500, 3000}, selection{1, 40_000, 2048}, selection{2, 9000, 9500},
		selection{n, 20_000, 2048})
	add(large, selection{32, 131_072, 2048}, selection{n, 300_001, 2048}, selection{600, 10_000, 2048}, selection{70_000, 9, 4})
	cases = append(cases, testCase{"misleading-sample", small, checkMisleadingSample}, strayTopK())
	// A row alone is shared out among blocks even on the smallest GPU.
	for i := range scorePatterns {
		s := selection{1, 12_289, 4500}
		cases = append(cases, testCase{fmt.Sprintf("%v,pattern=%d", s, i), small, func(t *trial) { s.check(t, scorePatterns[i:][:1]) }})
	}
	return append(cases, farSelectCases()...)
}

// checkMisleadingSample puts the best scores exactly where the CUDA filter samples, so that too few pass its bar.
func checkMisleadingSample(t *trial) {
	selection{1, 20_000, 2048}.check(t, []func(int, float32) float32{func(i int, v float32) float32 {
		if uint32(i%128) == uint32(i/128)*0x9e3779b9>>25 {
			return v + 100
		}
		return v
	}})
}

func (s selection) check(t *trial, patterns []func(int, float32) float32) {
	values, positions := t.normal(s.rows*s.cols, 1), t.positionsIn(s.rows, s.cols)
	for r := range positions {
		if r < len(patterns) && s.rows >= len(patterns) { // each pattern gets one long row
			positions[r] = int32(s.cols - 1 - r%min(3, s.cols))
		}
		row := run(values, r, s.cols)
		for i, v := range row {
			if row[i] = patterns[r%len(patterns)](i, v); i > int(positions[r]) {
				row[i] = notANumber // it would win, if it were looked at
			}
		}
	}
	selected, scores, at := t.intOutput(s.rows, s.k), t.input(s.rows, s.cols, values), t.ints(s.rows, 1, positions)
	t.run(func(o *weft.Ops) error { return o.TopK(selected.Tensor, scores, at) })
	s.compare(t, selected.ints(), values, positions)
}

func (s selection) compare(t *trial, selected []int32, scores []float32, positions []int32) {
	want := make([]int32, s.rows*s.k)
	t.parallel(s.rows, func(r int) { cpuref.TopK(run(want, r, s.k), run(scores, r, s.cols)[:positions[r]+1]) })
	t.compareInts("selected", selected, want)
}
