package witness

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "adjust", Family: FamilyArgmax, cases: adjustCases, benches: adjustBenches})
	_ = register(Witness{Name: "logprobs", Family: FamilyArgmax, cases: logprobsCases, benches: logprobsBenches})
)

// compareWithInfinities is compare where cpuref has values that are not finite, which must be matched in kind.
func (t *trial) compareWithInfinities(name string, got, want []float32, cols int) {
	got, want = slices.Clone(got), slices.Clone(want)
	for i, w := range want {
		bothNaN := math.IsNaN(float64(w)) && math.IsNaN(float64(got[i])) && math.Float32bits(got[i]) != poison
		if bothNaN || math.IsInf(float64(w), 0) && got[i] == w {
			got[i], want[i] = 1, 1
		}
	}
	t.compare(name, got, want, cols)
}

// adjustment says what an Adjust is given.
type adjustment struct {
	edits          int // the most in a row
	masks, inPlace bool
}

func (a adjustment) String() string {
	return fmt.Sprintf("edits=%d,masks=%t,in-place=%t", a.edits, a.masks, a.inPlace)
}

func adjustCases() (cases []testCase) {
	for _, c := range []struct {
		shape
		adjustment
	}{
		{shape{4, 1, small}, adjustment{1, true, false}},
		{shape{7, 33, quick}, adjustment{33, true, true}},
		{shape{5, 4097, quick}, adjustment{1500, true, false}},
		{shape{5, 8192, small}, adjustment{8192, false, true}},
		{shape{4, 4500, small}, adjustment{0, true, true}},
		{shape{2, 300, small}, adjustment{0, false, false}},
		{shape{64, 128256, large}, adjustment{3000, true, true}},
		{shape{9, 262_147, large}, adjustment{262_147, true, false}},
		{shape{70_000, 9, large}, adjustment{3, true, true}},
	} {
		cases = append(cases, testCase{fmt.Sprintf("%v,%v", c.shape, c.adjustment), c.tier, func(t *trial) {
			checkAdjust(t, c.shape, c.adjustment)
		}})
	}
	farCopy := farRows(shape{rows: 3, cols: 1024}, func(t *trial, s shape) { checkAdjust(t, s, adjustment{}) })
	return append(cases, farCopy, strayCase("", checkStrayAdjust))
}

// randomEdits makes a row's edits, and applies them to want.
func (t *trial) randomEdits(want []float32, count int) (edits []float32) {
	for _, col := range t.rand.Perm(len(want))[:count] {
		bias := [...]float32{0, 6 * (t.rand.Float32() - 0.5), 0, -infinity, 5}[t.rand.IntN(5)]
		repeat, penalty := 0.5+t.rand.Float32(), 2*t.rand.Float32()
		want[col] = cpuref.Penalize(want[col], bias, repeat, penalty)
		edits = append(edits, float32(col), bias, repeat, penalty)
	}
	return edits
}

func (t *trial) randomMasks(count, cols int) []int32 {
	masks := make([]int32, count*((cols+31)/32))
	for i := range masks {
		masks[i] = [...]int32{int32(t.rand.Uint32()), int32(t.rand.Uint32()), 0, -1}[t.rand.IntN(4)]
	}
	return masks
}

func checkAdjust(t *trial, s shape, a adjustment) {
	const maskCount = 3
	values, words := t.normal(s.rows*s.cols, 3), (s.cols+31)/32
	want, masks := slices.Clone(values), t.randomMasks(maskCount, s.cols)
	var edits []float32
	var ends, maskRows []int32
	for r := range s.rows {
		row := run(want, r, s.cols)
		edits = append(edits, t.randomEdits(row, [...]int{a.edits, (a.edits + 1) / 2, 0}[r%3])...)
		if r%3 == 1 {
			for _, noColumn := range []float32{-1, float32(s.cols), notANumber} {
				edits = append(edits, noColumn, 9, 1, 0)
			}
		}
		ends = append(ends, int32(len(edits)/4))
		maskRows = append(maskRows, [...]int32{maskCount - 1, -1, 1, 0}[r%4])
		if a.masks && maskRows[r] >= 0 {
			cpuref.Mask(row, run(masks, int(maskRows[r]), words))
		}
	}

	var opt weft.AdjustOptions
	if a.edits > 0 {
		opt.Edits, opt.EditEnds = t.input(len(edits)/4, 4, edits), t.ints(s.rows, 1, ends)
	}
	if a.masks {
		opt.Masks, opt.MaskRows = t.ints(maskCount, words, masks), t.ints(s.rows, 1, maskRows)
	}
	out := t.output(s.rows, s.cols)
	logits := t.operand(out, a.inPlace, values)
	t.regrouping.narrow = func(lo, hi int) { opt.Edits, opt.EditEnds = t.editsOfRows(edits, ends, lo, hi) }
	t.run(func(o *weft.Ops) error { return o.Adjust(out.Tensor, logits, opt) })
	t.compareWithInfinities("out", out.floats(), want, s.cols)
}

// editsOfRows returns the edits from those of row lo on, and the ends of the rows from lo to hi among them.
func (t *trial) editsOfRows(edits []float32, ends []int32, lo, hi int) (list, listEnds *weft.Tensor) {
	var first int32
	if lo > 0 {
		first = ends[lo-1]
	}
	var own []int32
	for _, end := range ends[lo:hi] {
		own = append(own, end-first)
	}
	listEnds = t.tensor(weft.I32, hi-lo, 1)
	t.must(listEnds.WriteInts(own))
	rest := slices.Concat(edits[4*first:], make([]float32, 4)) // a tensor cannot be empty
	return t.plain(len(rest)/4, 4, rest), listEnds
}

// checkStrayAdjust has the strays name masks and end edits. The second row's mask is then none, and it has all the edits.
func checkStrayAdjust(t *trial, strayIDs *weft.Tensor) {
	const cols = 32
	rows := len(strays)
	values := t.normal(rows*cols, 3)
	want, masks := slices.Clone(values), t.randomMasks(strayLimit, cols)
	edits := t.randomEdits(run(want, 1, cols), strayLimit-1)
	cpuref.Mask(run(want, 2, cols), masks[strayLimit-1:])
	opt := weft.AdjustOptions{
		Edits: t.input(strayLimit-1, 4, edits), EditEnds: strayIDs, Masks: t.ints(strayLimit, 1, masks), MaskRows: strayIDs,
	}
	out, logits := t.output(rows, cols), t.input(rows, cols, values)
	if t.runsOnStrays(func(o *weft.Ops) error { return o.Adjust(out.Tensor, logits, opt) }) {
		t.compareWithInfinities("out", out.floats(), want, cols)
	}
}

func logprobsCases() (cases []testCase) {
	add := func(s shape, top int, p pattern) {
		cases = append(cases, testCase{fmt.Sprintf("%v,top=%d%s", s, top, p.suffix()), s.tier, func(t *trial) { checkLogprobs(t, s, top, p) }})
	}
	add(shape{3, 1, small}, 1, "")
	add(shape{5, 7, small}, 7, "")
	add(shape{5, 1025, quick}, 5, "")
	add(shape{4, 256, small}, 0, "")
	add(shape{2, 32001, small}, 20, "")
	add(shape{1, 140_001, small}, 9, "")
	add(shape{64, 128256, large}, 20, "")
	add(shape{5, 262_147, large}, 1024, "")
	add(shape{70_000, 9, large}, 2, "")
	for _, p := range []pattern{ties, masked, shifted, clustered, hardOnes} {
		add(shape{len(hardRows), 777, quickIf(p == hardOnes)}, 40, p)
		add(shape{len(hardRows), 151_936, large}, 100, p)
	}
	far := farRows(shape{rows: 3, cols: 1024}, func(t *trial, s shape) { checkLogprobs(t, s, 2, "") })
	return append(cases, far, strayCase("", checkStrayLogprobs))
}

func checkLogprobs(t *trial, s shape, n int, p pattern) {
	values, ids := t.logits(s, p), make([]int32, s.rows)
	for r := range ids {
		ids[r] = [...]int32{t.rand.Int32N(int32(s.cols)), int32(s.cols - 1), 0, -1}[r%4]
	}
	want, wantTop := make([]float32, s.rows*(1+n)), make([]int32, s.rows*n)
	t.parallel(s.rows, func(r int) {
		logprobs, top := cpuref.Logprobs(run(values, r, s.cols), ids[r], n)
		copy(run(want, r, 1+n), logprobs)
		copy(run(wantTop, r, n), top)
	})

	var opt weft.LogprobsOptions
	var top *buffer
	if n > 0 {
		top = t.intOutput(s.rows, n)
		opt.Top = top.Tensor
	}
	out, logits, idTensor := t.output(s.rows, 1+n), t.input(s.rows, s.cols, values), t.ints(s.rows, 1, ids)
	t.run(func(o *weft.Ops) error { return o.Logprobs(out.Tensor, logits, idTensor, opt) })
	t.typical = 1 // a near certainty's log-probability is 0, give or take the rounding of a sum near 1
	t.compareWithInfinities("out", out.floats(), want, 1+n)
	if n > 0 {
		t.compareInts("top", top.ints(), wantTop)
	}
}

func checkStrayLogprobs(t *trial, ids *weft.Tensor) {
	rows := len(strays)
	out, logits := t.output(rows, 1), t.input(rows, strayLimit, t.normal(rows*strayLimit, 3))
	if t.runsOnStrays(func(o *weft.Ops) error { return o.Logprobs(out.Tensor, logits, ids, weft.LogprobsOptions{}) }) {
		t.requireStrayRows(out)
	}
}

func adjustBenches() (benches []benchmark) {
	const editsEach = 256
	cols := llama8B.vocab
	for _, rows := range []int{1, 64} {
		benches = append(benches, benchmark{fmt.Sprintf("rows=%d,cols=%d", rows, cols), func(t *trial) workload {
			values := t.normal(rows*cols, 3)
			logits, out := t.plain(rows, cols, values), t.tensor(weft.F32, rows, cols)
			var edits []float32
			var ends, maskRows []int32
			for r := range rows {
				edits = append(edits, t.randomEdits(run(values, r, cols), editsEach)...)
				ends, maskRows = append(ends, int32(len(edits)/4)), append(maskRows, int32(r))
			}
			opt := weft.AdjustOptions{
				Edits: t.plain(len(edits)/4, 4, edits), EditEnds: t.ints(rows, 1, ends),
				Masks: t.ints(rows, (cols+31)/32, t.randomMasks(rows, cols)), MaskRows: t.ints(rows, 1, maskRows),
			}
			return workload{bytes: 8 * int64(rows*cols), call: func(o *weft.Ops, _ int) error { return o.Adjust(out, logits, opt) }}
		}})
	}
	return benches
}

func logprobsBenches() (benches []benchmark) {
	cols := llama8B.vocab
	for _, b := range []struct{ rows, top int }{{1, 5}, {1, 20}, {64, 5}} {
		benches = append(benches, benchmark{fmt.Sprintf("rows=%d,cols=%d,top=%d", b.rows, cols, b.top), func(t *trial) workload {
			logits, ids := t.plain(b.rows, cols, t.normal(b.rows*cols, 3)), t.tensor(weft.I32, b.rows, 1)
			out, opt := t.tensor(weft.F32, b.rows, 1+b.top), weft.LogprobsOptions{Top: t.tensor(weft.I32, b.rows, b.top)}
			return workload{bytes: 4 * int64(b.rows*cols), call: func(o *weft.Ops, _ int) error { return o.Logprobs(out, logits, ids, opt) }}
		}})
	}
	return benches
}
