package witness

import (
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "layer-norm", Family: FamilyEncoder, cases: layerNormCases})
	_ = register(Witness{Name: "pool", Family: FamilyEncoder, cases: poolCases})
)

func layerNormCases() (cases []testCase) {
	for i, s := range shapes {
		b := encoderBlock{texts: []int{s.rows}, k: s.cols, bare: i%3 == 2}
		cases = append(cases, testCase{s.String(), s.tier, func(t *trial) { b.checkNorm(t, i%2 == 1) }})
	}
	for _, p := range []pattern{mixedSizes, outliers, farFromZero} {
		b := encoderBlock{texts: []int{9}, k: 384, values: p}
		cases = append(cases, testCase{"rows=9,cols=384" + p.suffix(), small, func(t *trial) { b.checkNorm(t, false) }})
	}
	last := encoderBlock{texts: []int{4}, k: 256}
	return append(cases, farRows(shape{rows: 4, cols: last.k}, func(t *trial, _ shape) { last.checkNorm(t, false) }))
}

func (b encoderBlock) checkNorm(t *trial, inPlace bool) {
	out, values := t.output(b.rows(), b.k), t.offCentre(b.rows(), b.k, b.values)
	x := t.operand(out, inPlace, values)
	norm, want := b.norm(t, values)
	t.run(func(o *weft.Ops) error { return o.LayerNorm(out.Tensor, x, norm) })
	t.compare("out", out.floats(), want, b.k)
}

func poolCases() (cases []testCase) {
	for _, opt := range []weft.PoolOptions{{}, {Max: true}} {
		for _, s := range []shape{{1, 1, small}, {70, 7, quick}, {9, 260, small}, {3000, 768, large}} {
			name := fmt.Sprintf("%v,max=%v", s, opt.Max)
			cases = append(cases, testCase{name, s.tier, func(t *trial) { checkPool(t, s, opt) }})
		}
	}
	return append(cases, strided(shape{20, 130, quick}, func(t *trial, s shape) { checkPool(t, s, weft.PoolOptions{}) }),
		testCase{"nan-in-max", small, checkPoolKeepsNaN}, strayPool("first"), strayPool("last"), farPool())
}

// checkPool takes all the rows, the first, the last, none, and some runs between them.
func checkPool(t *trial, s shape, opt weft.PoolOptions) {
	end := int32(s.rows - 1)
	first, last := []int32{0, 0, end, end, min(1, end)}, []int32{end, 0, end, 0, 0}
	for range 4 {
		a, b := t.rand.Int32N(end+1), t.rand.Int32N(end+1)
		first, last = append(first, min(a, b)), append(last, max(a, b))
	}
	values, want := t.offCentre(s.rows, s.cols, ""), make([]float32, len(first)*s.cols)
	for i, from := range first {
		t.must(cpuref.Pool(run(want, i, s.cols), values[int(from)*s.cols:int(max(from, last[i]+1))*s.cols], opt.Max))
	}
	out, x := t.output(len(first), s.cols), t.input(s.rows, s.cols, values)
	firsts, lasts := t.ints(len(first), 1, first), t.ints(len(last), 1, last)
	t.typical = 1
	t.run(func(o *weft.Ops) error { return o.Pool(out.Tensor, x, firsts, lasts, opt) })
	t.compare("out", out.floats(), want, s.cols)
}

// checkPoolKeepsNaN gives each column a NaN in another row.
func checkPoolKeepsNaN(t *trial) {
	const size = 20
	values := t.normal(size*size, 1)
	for i := range size {
		values[i*size+i] = notANumber
	}
	out, x := t.inout(1, size, make([]float32, size)), t.input(size, size, values)
	first, last := t.ints(1, 1, []int32{0}), t.ints(1, 1, []int32{size - 1})
	t.run(func(o *weft.Ops) error { return o.Pool(out.Tensor, x, first, last, weft.PoolOptions{Max: true}) })
	for col, v := range out.floats() {
		t.require(math.IsNaN(float64(v)), "column %d holds a NaN, but its maximum is %v", col, v)
	}
}

// strayPool has strays for one end of the runs.
func strayPool(end string) testCase {
	return strayCase(","+end, func(t *trial, ids *weft.Tensor) {
		const cols = 12
		out, x := t.output(len(strays), cols), t.plain(strayLimit, cols, t.normal(strayLimit*cols, 1))
		first, last := ids, t.ints(len(strays), 1, []int32{1, strayLimit - 1, strayLimit - 1})
		if end == "last" {
			first, last = last, first
		}
		if t.runsOnStrays(func(o *weft.Ops) error { return o.Pool(out.Tensor, x, first, last, weft.PoolOptions{}) }) {
			t.requireStrayRows(out)
		}
	})
}

// farPool takes the last row of a tensor.
func farPool() testCase {
	const rows, cols = 1<<22 + 2, 1024
	return testCase{"far/source", far, func(t *trial) {
		x, want := t.tensor(weft.F32, rows, cols), t.normal(cols, 1)
		t.must(t.slice(x, rows-1, rows).WriteFloats(want))
		out, at := t.output(1, cols), t.ints(1, 1, []int32{rows - 1})
		t.run(func(o *weft.Ops) error { return o.Pool(out.Tensor, x, at, at, weft.PoolOptions{}) })
		t.compare("out", out.floats(), want, cols)
	}}
}
