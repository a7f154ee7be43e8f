package witness

import (
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "rmsnorm", Family: FamilyElementwise, cases: normCases, benches: normBenches})
	_ = register(Witness{Name: "add", Family: FamilyElementwise, cases: addCases, benches: addBenches})
	_ = register(Witness{Name: "gate", Family: FamilyElementwise, cases: gateCases})
	_ = register(Witness{Name: "rotate", Family: FamilyElementwise, cases: rotateCases})
	_ = register(Witness{Name: "embed", Family: FamilyElementwise, cases: embedCases, benches: embedBenches})
	_ = register(Witness{Name: "gather", Family: FamilyElementwise, cases: gatherCases})
	_ = register(Witness{Name: "upload", Family: FamilyTransfer, cases: uploadCases})
)

// shape is the size of a tensor, and where a case of that size runs.
type shape struct {
	rows, cols int
	tier       tier
}

func (s shape) String() string { return fmt.Sprintf("rows=%d,cols=%d", s.rows, s.cols) }

// The last is more rows than a grid's second axis can hold.
var shapes = []shape{{1, 1, small}, {3, 7, quick}, {2, 1024, small}, {9, 4099, quick}, {300, 33, small}, {512, 4096, large}, {70_000, 24, large}}

// strided makes a case in which each block of a grid that strides takes several turns.
func strided(s shape, body func(*trial, shape)) testCase {
	return testCase{s.String(), s.tier, func(t *trial) { body(t, s) }}.withSmallLimits()
}

// alias says which operand is also the output.
type alias string

const (
	apart       alias = ""
	firstIsOut  alias = ",out=first"
	secondIsOut alias = ",out=second"
)

// eachShape makes a case of each shape, going round the aliases.
func eachShape(prefix string, body func(*trial, shape, alias)) (cases []testCase) {
	for i, s := range shapes {
		for j, a := range []alias{apart, firstIsOut, secondIsOut} {
			if s.tier == quick || i%3 == j {
				cases = append(cases, testCase{prefix + s.String() + string(a), s.tier, func(t *trial) { body(t, s, a) }})
			}
		}
	}
	return cases
}

func normCases() []testCase {
	cases := eachShape("", func(t *trial, s shape, a alias) { checkNorm(t, s, s.cols, a, "") })
	for _, width := range []int{6, 8, 80, 128} {
		s := shape{5, 3 * width, quick}
		cases = append(cases, testCase{fmt.Sprintf("%v,head=%d", s, width), s.tier, func(t *trial) { checkNorm(t, s, width, firstIsOut, "") }})
	}
	for _, p := range []pattern{mixedSizes, outliers} {
		s := shape{7, 1152, small}
		cases = append(cases, testCase{s.String() + p.suffix(), s.tier, func(t *trial) { checkNorm(t, s, s.cols, apart, p) }})
	}
	plain := func(t *trial, s shape) { checkNorm(t, s, s.cols, apart, "") }
	wide := shape{2, 4100, small} // aligned, and more than a block takes at once
	return append(cases, testCase{wide.String(), wide.tier, func(t *trial) { plain(t, wide) }}, strided(shape{8, 300, quick}, plain), farRows(shape{rows: 2, cols: 256}, plain))
}

func checkNorm(t *trial, s shape, width int, a alias, p pattern) {
	out, want := t.output(s.rows, s.cols), t.activations(s.rows, s.cols, p)
	x := t.operand(out, a == firstIsOut, want)
	norm := t.norm(want, width)
	var opt weft.NormOptions
	if a == secondIsOut || s.rows%2 == 0 {
		residual := t.normal(len(want), 0.5)
		opt.Residual = t.operand(out, a == secondIsOut, residual)
		t.must(cpuref.Add(want, want, residual))
	}
	t.run(func(o *weft.Ops) error { return o.RMSNorm(out.Tensor, x, norm, opt) })
	t.compare("out", out.floats(), want, s.cols)
}

func addCases() []testCase {
	inPlace := func(t *trial, s shape) { checkAdd(t, s, firstIsOut) }
	return append(eachShape("", checkAdd), strided(shape{7, 300, quick}, inPlace), farRows(shape{rows: 2, cols: 256}, inPlace))
}

func checkAdd(t *trial, s shape, a alias) {
	out, want, other := t.output(s.rows, s.cols), t.normal(s.rows*s.cols, 1e5), t.normal(s.rows*s.cols, 1e4)
	first, second := t.operand(out, a == firstIsOut, want), t.operand(out, a == secondIsOut, other)
	t.must(cpuref.Add(want, want, other))
	t.run(func(o *weft.Ops) error { return o.Add(out.Tensor, first, second) })
	t.compare("out", out.floats(), want, s.cols)
}

func gateCases() []testCase {
	with := func(activation weft.Activation) func(*trial, shape, alias) {
		return func(t *trial, s shape, a alias) { checkGate(t, s, a, activation) }
	}
	return append(eachShape("silu/", with(weft.SiLU)), eachShape("gelu/", with(weft.GELUTanh))...)
}

func checkGate(t *trial, s shape, a alias, activation weft.Activation) {
	function := cpuref.SiLU
	if activation == weft.GELUTanh {
		function = cpuref.GELUTanh
	}
	out, want, up := t.output(s.rows, s.cols), t.normal(s.rows*s.cols, 3), t.normal(s.rows*s.cols, 1)
	if s.rows > 1 {
		// An exponential of these overflows; the activation does not.
		copy(want, []float32{0, -100, 100, -1e5, 1e5, -1e15, 1e15})
	}
	first, second := t.operand(out, a == firstIsOut, want), t.operand(out, a == secondIsOut, up)
	t.must(cpuref.Gate(want, want, up, function))
	t.run(func(o *weft.Ops) error { return o.Gate(out.Tensor, first, second, activation) })
	t.typical = 1
	t.compare("out", out.floats(), want, s.cols)
}

// ropeKind is a rotary embedding. The zero kind is none.
type ropeKind string

const (
	halves      ropeKind = "rope"
	interleaved ropeKind = "rope-interleaved"
	partial     ropeKind = "rope-partial-scaled"
	quarter     ropeKind = "rope-quarter"      // of a head, as in Qwen3.5
	mostlyStill ropeKind = "rope-mostly-still" // three quarters of the pairs have a frequency of 0, as in Gemma 4
)

// rope returns the same embedding for the device and for cpuref.
func (t *trial) rope(kind ropeKind, headDim int) (weft.Rope, cpuref.Rope) {
	if kind == "" {
		return weft.Rope{}, cpuref.Rope{}
	}
	r := cpuref.Rope{Freqs: make([]float32, headDim/2), Interleaved: kind == interleaved}
	switch kind {
	case partial:
		r.Freqs, r.Scale = r.Freqs[:headDim/4+1], 1.2
	case quarter:
		r.Freqs = r.Freqs[:headDim/8]
	}
	for i := range r.Freqs {
		r.Freqs[i] = float32(math.Pow(500_000, -float64(i)/float64(len(r.Freqs))))
	}
	if kind == mostlyStill {
		clear(r.Freqs[len(r.Freqs)/4:])
	}
	return weft.Rope{Freqs: t.input(1, len(r.Freqs), r.Freqs), Interleaved: r.Interleaved, Scale: r.Scale}, r
}

func rotateCases() (cases []testCase) {
	add := func(s shape, headDim int, kind ropeKind) {
		cases = append(cases, testCase{fmt.Sprintf("%v,head=%d,%s", s, headDim, kind), s.tier, func(t *trial) { checkRotate(t, s, headDim, kind) }})
	}
	for _, kind := range []ropeKind{halves, interleaved, partial} {
		for _, headDim := range []int{7, 64, 80, 576} {
			add(shape{6, 3 * headDim, quickIf(headDim == 80)}, headDim, kind)
		}
	}
	add(shape{70_000, 16, large}, 8, halves)
	oneHead := func(t *trial, s shape) { checkRotate(t, s, s.cols, halves) }
	return append(cases, strided(shape{7, 600, quick}, oneHead), farRows(shape{rows: 2, cols: 512}, oneHead))
}

func checkRotate(t *trial, s shape, headDim int, kind ropeKind) {
	want, positions := t.normal(s.rows*s.cols, 1), t.indices(s.rows, 1<<20)
	x, at := t.inout(s.rows, s.cols, want), t.ints(s.rows, 1, positions)
	rope, reference := t.rope(kind, headDim)
	for r, position := range positions {
		t.must(cpuref.Rotate(run(want, r, s.cols), headDim, int(position), reference))
	}
	t.run(func(o *weft.Ops) error { return o.Rotate(x.Tensor, at, headDim, rope) })
	t.compare("x", x.floats(), want, s.cols)
}

// indices returns n values below limit, the last and the first among them.
func (t *trial) indices(n, limit int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = t.rand.Int32N(int32(limit))
	}
	copy(values, []int32{int32(limit - 1), 0})
	return values
}

func embedCase(f format, tableRows int, s shape, scale float32) testCase {
	name := fmt.Sprintf("%v/%v,table=%d,scale=%v", f, s, tableRows, scale)
	return testCase{name, s.tier, func(t *trial) { checkEmbed(t, f, tableRows, s, scale) }}
}

func embedCases() (cases []testCase) {
	for _, dtype := range weightTypes {
		cases = append(cases, embedCase(of(dtype), 37, shape{24, awkward(dtype, 512), quick}, 0))
	}
	cases = append(cases, formatCases()...)
	return append(cases,
		embedCase(awq(64), 40, shape{24, 320, quick}, 0), embedCase(q80, 3, shape{2, 2208, small}, 33.9),
		embedCase(f16, 3, shape{2, 40, small}, 33.9), strayEmbed(),
		// These rows are longer than their blocks take at once.
		embedCase(q80, 16, shape{5, 16672, small}, 0), embedCase(f16, 3, shape{2, 16500, small}, 0),
		embedCase(q6K, 128256, shape{512, 2048, large}, 0), embedCase(f16, 300, shape{70_000, 24, large}, 0),
		embedCase(q80, 262_200, shape{9, 8192, huge}, 0),
		farRows(shape{rows: 2, cols: 1024}, func(t *trial, s shape) { checkEmbed(t, f16, 3, s, 0) }))
}

// uploadCases look rows up in weights that go to the device in several pieces.
func uploadCases() []testCase {
	return []testCase{
		embedCase(q4K, 70, shape{40, 1024, quick}, 0).withSmallLimits(), embedCase(f16, 70, shape{40, 100, quick}, 0).withSmallLimits(),
		embedCase(awq(64), 72, shape{24, 768, small}, 0).withSmallLimits(), embedCase(q80, 32001, shape{1, 32, small}, 33.9),
		farTable(f16, 1<<21+16, 1024, 1), farTable(q80, 1<<21+1, 1024, 2),
	}
}

func checkEmbed(t *trial, f format, tableRows int, s shape, scale float32) {
	m, ids := t.matrix(f, tableRows, s.cols), t.indices(s.rows, tableRows)
	out, at, table := t.output(s.rows, s.cols), t.ints(s.rows, 1, ids), t.upload(m)
	for i := range ids {
		ids[i] %= weightPeriod
	}
	want := make([]float32, s.rows*s.cols)
	t.must(cpuref.Gather(want, t.decoded(m), ids, s.cols))
	if scale != 0 {
		cpuref.Scale(want, scale)
	}
	t.run(func(o *weft.Ops) error { return o.Embed(out.Tensor, at, table, weft.EmbedOptions{Scale: scale}) })
	t.compare("out", out.floats(), want, s.cols)
}

func gatherCases() (cases []testCase) {
	for _, s := range shapes {
		cases = append(cases, testCase{s.String(), s.tier, func(t *trial) { checkGather(t, s) }})
	}
	return append(cases, testCase{"ids", quick, checkGatherOfIDs}, strayGather(), testCase{"past-2^31-values-after-add", huge, checkHugeTensor},
		farRows(shape{rows: 2, cols: 1024}, checkGather), farGather())
}

// checkGatherOfIDs moves integers, among them some whose bits would be NaNs or subnormal as floats.
func checkGatherOfIDs(t *trial) {
	out := t.intOutput(4, 2)
	x, at := t.ints(3, 2, []int32{1, -1, 0x7f800001, 128255, 0, -77}), t.ints(4, 1, []int32{2, 0, 1, 0})
	t.run(func(o *weft.Ops) error { return o.Gather(out.Tensor, x, at) })
	t.compareInts("out", out.ints(), []int32{0, -77, 1, -1, 0x7f800001, 128255, 1, -1})
}

func checkGather(t *trial, s shape) {
	const from = 11
	values, rows, want := t.normal(from*s.cols, 1), t.indices(s.rows, from), make([]float32, s.rows*s.cols)
	out, x, at := t.output(s.rows, s.cols), t.input(from, s.cols, values), t.ints(s.rows, 1, rows)
	t.must(cpuref.Gather(want, values, rows, s.cols))
	t.run(func(o *weft.Ops) error { return o.Gather(out.Tensor, x, at) })
	t.compare("out", out.floats(), want, s.cols)
}
