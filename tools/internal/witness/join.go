package witness

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "join", Family: FamilyElementwise, cases: joinCases, benches: joinBenches})
	_ = register(Witness{Name: "copy", Family: FamilyElementwise, cases: copyCases, benches: copyBenches})
)

// join is the form of a Join.
type join struct {
	normed []bool // for each branch, whether it has a norm
	norm   bool
	scale  float32
}

// Gemma 4's joins: after attention, and after a feed-forward with experts beside it.
var (
	attentionJoin = join{normed: []bool{true}}
	expertsJoin   = join{normed: []bool{true, true}, norm: true, scale: 0.7}
)

func (j join) String() string {
	name := "branches"
	for _, normed := range j.normed {
		name += map[bool]string{false: "-plain", true: "-normed"}[normed]
	}
	if j.norm {
		name += ",norm"
	}
	if j.scale != 0 {
		name += fmt.Sprint(",scale=", j.scale)
	}
	return name + "/"
}

func (j join) at(s shape, a alias, p pattern) testCase {
	return testCase{fmt.Sprint(j, s) + string(a) + p.suffix(), s.tier, func(t *trial) { j.check(t, s, a, p) }}
}

func joinCases() []testCase {
	cases := eachShape(expertsJoin.String(), func(t *trial, s shape, a alias) { expertsJoin.check(t, s, a, "") })
	for i, j := range []join{
		attentionJoin, {normed: []bool{false}, scale: -1.5}, {normed: []bool{false}, norm: true}, {normed: []bool{true}, norm: true},
		{normed: []bool{false, false}}, {normed: []bool{true, false}, norm: true}, {normed: []bool{false, true}},
	} {
		cases = append(cases, j.at(shape{3, 300, quickIf(i == 0)}, firstIsOut, ""), j.at(shape{2, 4200, small}, secondIsOut, ""))
	}
	plain := func(t *trial, s shape) { expertsJoin.check(t, s, apart, "") }
	return append(cases,
		expertsJoin.at(shape{7, 1152, small}, apart, mixedSizes), expertsJoin.at(shape{7, 1152, small}, apart, outliers),
		expertsJoin.at(shape{1, 2816, small}, firstIsOut, ""), attentionJoin.at(shape{1, 5376, small}, firstIsOut, ""),
		expertsJoin.at(shape{2, 17_000, small}, secondIsOut, ""), expertsJoin.at(shape{512, 2816, large}, firstIsOut, ""),
		strided(shape{8, 300, quick}, plain), farRows(shape{rows: 2, cols: 256}, plain))
}

// check takes the residual as the first operand, and the last branch as the second.
func (j join) check(t *trial, s shape, a alias, p pattern) {
	out, want := t.output(s.rows, s.cols), make([]float32, s.rows*s.cols)
	branches := make([]weft.Branch, len(j.normed))
	for i, normed := range j.normed {
		values := t.activations(s.rows, s.cols, p)
		cpuref.Scale(values, float32(2+i))
		branches[i].X = t.operand(out, a == secondIsOut && i == len(branches)-1, values)
		if normed {
			branches[i].Norm = t.norm(values, s.cols)
		}
		t.must(cpuref.Add(want, want, values))
	}
	opt := weft.JoinOptions{Scale: j.scale}
	if j.norm {
		opt.Norm = t.norm(want, s.cols)
	}
	values := t.normal(len(want), 0.5)
	residual := t.operand(out, a == firstIsOut, values)
	t.must(cpuref.Add(want, want, values))
	if j.scale != 0 {
		cpuref.Scale(want, j.scale)
	}
	t.run(func(o *weft.Ops) error { return o.Join(out.Tensor, residual, opt, branches...) })
	t.typical = 0.5
	t.compare("out", out.floats(), want, s.cols)
}

func (j join) bench(rows, cols int) benchmark {
	b := streamBench(rows, cols, 3, func(t *trial) func(*weft.Ops, *weft.Tensor, *weft.Tensor) error {
		norm := func(wanted bool) weft.Norm {
			if !wanted {
				return weft.Norm{}
			}
			return weft.Norm{Weight: t.plain(1, cols, t.normWeight(cols)), Eps: normEps}
		}
		opt, branches := weft.JoinOptions{Norm: norm(j.norm), Scale: j.scale}, make([]weft.Branch, len(j.normed))
		for i, normed := range j.normed {
			branches[i].Norm = norm(normed)
		}
		return func(o *weft.Ops, out, x *weft.Tensor) error {
			for i := range branches {
				branches[i].X = x
			}
			return o.Join(out, out, opt, branches...)
		}
	})
	b.name = j.String() + b.name
	return b
}

func joinBenches() []benchmark {
	return []benchmark{attentionJoin.bench(1, 2816), expertsJoin.bench(1, 2816), expertsJoin.bench(4096, 2816)}
}

// copyCase copies s.cols columns that have so many others before and after them.
func copyCase(s shape, before, after int) testCase {
	name := fmt.Sprintf("%v,before=%d,after=%d", s, before, after)
	return testCase{name, s.tier, func(t *trial) { checkCopy(t, s, before, after) }}
}

func copyCases() (cases []testCase) {
	for _, s := range shapes {
		cases = append(cases, copyCase(s, 0, 0), copyCase(s, 3, 2))
	}
	inside := func(t *trial, s shape) { checkCopy(t, s, 4, 8) }
	return append(cases,
		copyCase(shape{5, 256, quick}, 512, 256), copyCase(shape{1, 70_001, small}, 0, 0), copyCase(shape{3, 30_000, small}, 4, 0),
		copyCase(shape{1, 3 << 20, large}, 0, 0), strided(shape{3, 2100, quick}, inside), farRows(shape{rows: 2, cols: 256}, inside))
}

func checkCopy(t *trial, s shape, before, after int) {
	width := before + s.cols + after
	values := t.normal(s.rows*width, 1)
	out, x := t.output(s.rows, s.cols), t.input(s.rows, width, values)
	columns, want := make([]int32, s.cols), make([]float32, s.rows*s.cols)
	for i := range columns {
		columns[i] = int32(before + i)
	}
	for r := range s.rows {
		t.must(cpuref.Gather(run(want, r, s.cols), run(values, r, width), columns, 1))
	}
	t.run(func(o *weft.Ops) error { return o.Copy(out.Tensor, x, weft.CopyOptions{FirstCol: before}) })
	t.compare("out", out.floats(), want, s.cols)
}

func copyBench(rows, cols int) benchmark {
	return streamBench(rows, cols, 2, func(*trial) func(*weft.Ops, *weft.Tensor, *weft.Tensor) error {
		return func(o *weft.Ops, out, x *weft.Tensor) error { return o.Copy(out, x, weft.CopyOptions{}) }
	})
}

// The longer row is the state of a delta net layer.
func copyBenches() []benchmark { return []benchmark{copyBench(1, 256), copyBench(1, 48*128*128)} }
