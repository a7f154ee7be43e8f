package witness

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var _ = register(Witness{Name: "feed-forward", Family: FamilyPrefill, cases: feedForwardCases, benches: feedForwardBenches})

// denseLayer is a call of FeedForward. It has the weights and the traits of a mixture's shared expert.
type denseLayer struct{ mixture }

func dense(rows, k int, f feedForward, traits trait, values pattern) denseLayer {
	return denseLayer{mixture{rows: rows, k: k, routed: f, traits: traits, values: values}}
}

func (l denseLayer) at(tier tier) testCase {
	return testCase{fmt.Sprintf("%v/rows=%d,k=%d%s", l.routed, l.rows, l.k, l.suffix()), tier, l.check}
}

func (l denseLayer) check(t *trial) {
	t.setCoarse(l.coarse(t.target) || t.target.mayExpand(l.rows))
	values := t.activations(l.rows, l.k, l.values)
	host, weights := l.upload(t, l.routed, 0, values)
	want := l.eachDistinctRow(t, func(sums []float32, row int) { host.add(t, sums, row, 0, 1) })

	var opt weft.FeedForwardOptions
	if l.has(geluGated) {
		opt.Activation = weft.GELUTanh
	}
	var out *buffer
	var x *weft.Tensor
	if l.has(addedToX) {
		out = t.inout(l.rows, l.k, values)
		x, opt.Residual = out.Tensor, out.Tensor
		t.must(cpuref.Add(want, want, values))
	} else {
		out, x = t.output(l.rows, l.k), t.input(l.rows, l.k, values)
	}
	inner := t.tensor(weft.F32, l.rows, l.routed.width)
	t.run(func(o *weft.Ops) error { return o.FeedForward(out.Tensor, inner, x, weights, opt) })
	t.compare("out", out.floats(), want, l.k)
}

// On Hopper, many rows of quantised weights whose width is whole chunks keep their inner values in float16.
func feedForwardCases() []testCase {
	mixed := feedForward{256, q4K, q4K, q6K}
	return []testCase{
		dense(1, 256, mixed, withNorms|addedToX, "").at(quick), dense(5, 41, allOf(f16, 19), geluGated, "").at(small),
		dense(20, 64, feedForward{96, bf16, q80, f32}, withNorms, "").at(small),
		dense(20, 64, feedForward{64, q80, q80, awq(32).inOrder(1)}, addedToX, "").at(small),
		dense(20, 64, feedForward{256, awq(32).inOrder(1), q80, q80}, withNorms, "").at(small),

		dense(19, 256, mixed, withNorms|addedToX, "").at(quick),
		dense(140, 256, mixed, withNorms|geluGated, outliers).at(small),
		dense(40, 96, feedForward{512, fp8, fp8, f16}, 0, mixedSizes).at(small),
		dense(300, 64, allOf(q80, 512), 0, positive).at(small).onOneSM(),
		dense(70, 64, allOf(q80, 256), withNorms, "").at(small).withSmallLimits(),

		dense(128, 4096, feedForward{14336, q4K, q4K, q6K}, withNorms|addedToX, "").at(large),
		dense(1100, 2048, allOf(q4K, 8192), withNorms, outliers).at(large),
	}
}

func feedForwardBenches() (benches []benchmark) {
	for _, rows := range []int{128, 512, 4096} {
		l := dense(rows, 4096, allOf(q4K, 14336), 0, "")
		benches = append(benches, benchmark{fmt.Sprint("llama-8b/Q4_K/rows=", rows), l.workload})
	}
	return benches
}

func (l denseLayer) workload(t *trial) workload {
	work := workload{bytes: l.routed.bytes(l.k), flops: 6 * int64(l.rows) * int64(l.k) * int64(l.routed.width), copies: 1}
	_, weights := l.upload(t, l.routed, 0, nil)
	x, out := t.noise(weft.F32, l.rows, l.k), t.tensor(weft.F32, l.rows, l.k)
	inner := t.tensor(weft.F32, l.rows, l.routed.width)
	work.call = func(o *weft.Ops, _ int) error {
		return o.FeedForward(out, inner, x, weights, weft.FeedForwardOptions{})
	}
	return work
}
