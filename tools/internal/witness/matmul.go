package witness

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

// fusion is a set of the things that ride with a product.
type fusion int

const (
	withNorm fusion = 1 << iota
	withBias
	withResidual
	inPlace // the residual is the output
	withGELU
	withCap
)

// part is one weight of a product, with n outputs.
type part struct {
	format
	n int
}

// product is a call of MatMul, or with several parts of Project.
type product struct {
	rows, k int
	parts   []part
	gate    format // optional
	fused   fusion
	values  pattern

	weightSize float64 // if set, the spread of the weights, which have whole blocks and at most weightPeriod rows
	lastCols   int     // if set, only so many columns are judged
}

func mul(f format, rows, k, n int) product { return product{rows: rows, k: k, parts: []part{{f, n}}} }

func (p product) with(fused fusion) product     { p.fused |= fused; return p }
func (p product) gated(gate format) product     { p.gate = gate; return p }
func (p product) on(values pattern) product     { p.values = values; return p }
func (p product) sized(weights float64) product { p.weightSize = weights; return p }
func (p product) has(fused fusion) bool         { return p.fused&fused != 0 }
func (p product) hasGate() bool                 { return p.gate != format{} }
func (p product) at(tier tier) testCase         { return testCase{p.String(), tier, p.check} }
func (p product) and(f format, n int) product {
	p.parts = append(slices.Clone(p.parts), part{f, n})
	return p
}

func (p product) String() string {
	var formats, widths []string
	for _, part := range p.parts {
		formats, widths = append(formats, part.String()), append(widths, fmt.Sprint(part.n))
	}
	name := fmt.Sprintf("%s/rows=%d,k=%d,n=%s", strings.Join(formats, ":"), p.rows, p.k, strings.Join(widths, ":"))
	if p.hasGate() {
		name += ",gate=" + p.gate.String()
	}
	for bit, word := range []string{"norm", "bias", "residual", "in-place", "gelu", "cap"} {
		if p.has(1 << bit) {
			name += "," + word
		}
	}
	if p.weightSize != 0 {
		name += fmt.Sprint(",weights=", p.weightSize)
	}
	return name + p.values.suffix()
}

// pattern is a way to make activations hard. The zero pattern is standard normal values.
type pattern string

const (
	// mixedSizes gives the rows sizes from 1e-11 to 1e7 and zero, so each needs a scale of its own.
	mixedSizes pattern = "mixed-sizes"
	// outliers puts a few values past the range of float16 among ordinary ones, as real residuals do.
	outliers pattern = "outliers"
	// spike gives each row one huge value, in a column of its own, which alone decides the row's range.
	spike pattern = "spike"
	// positive shifts the values up, so that sums over a block grow instead of cancelling.
	positive pattern = "positive"
	// eightBit values are exact in e4m3: whole numbers up to 8 and one of 448, times a power of two.
	eightBit pattern = "8-bit"
)

func (p pattern) suffix() string {
	if p == "" {
		return ""
	}
	return "," + string(p)
}

// activations returns a matrix whose rows repeat after inputPeriod.
func (t *trial) activations(rows, cols int, p pattern) []float32 {
	x, distinct := make([]float32, rows*cols), min(rows, inputPeriod)
	copy(x, t.normal(distinct*cols, 1))
	for r := range distinct {
		switch row := run(x, r, cols); p {
		case mixedSizes:
			cpuref.Scale(row, [...]float32{1e6, 1e-6, 0, 1, 1e7, 1e-3, 1e-11, 300}[r%8])
		case outliers:
			row[t.rand.IntN(cols)], row[cols-1] = 3e5, -1e5
		case spike:
			row[r*133%cols] = float32(1-r/4%2*2) * 1e6
		case eightBit:
			for i, v := range row {
				row[i] = float32(max(-8, min(math.Round(3*float64(v)), 8)))
			}
			row[r*133%cols] = 448
			cpuref.Scale(row, float32(math.Ldexp(1, r%7-3)))
		case positive:
			for i, v := range row {
				row[i] = 4000 * float32(math.Abs(float64(v)))
			}
		}
	}
	repeat(x, distinct*cols)
	return x
}

// coarse reports whether the backend may use its less exact arithmetic.
func (p product) coarse(target *Target) bool {
	uses := func(is func(weft.DType) bool) bool {
		return is(p.gate.dtype) || slices.ContainsFunc(p.parts, func(part part) bool { return is(part.dtype) })
	}
	if target.Info.Backend != "cuda" {
		return uses(quantised)
	}
	return target.mayExpand(p.rows) || uses(func(dtype weft.DType) bool { return dtype == weft.BF16 })
}

func (p product) activation() (weft.Activation, func(float64) float64) {
	if p.has(withGELU) {
		return weft.GELUTanh, cpuref.GELUTanh
	}
	return weft.SiLU, cpuref.SiLU
}

const normEps = 1e-5

// norm returns a random norm over width values, and applies it to x in place.
func (t *trial) norm(x []float32, width int) weft.Norm {
	weight := t.normWeight(width)
	t.must(cpuref.RMSNorm(x, x, weight, normEps))
	return weft.Norm{Weight: t.input(1, width, weight), Eps: normEps}
}

func (p product) check(t *trial) {
	t.setCoarse(p.coarse(t.target))
	values := t.activations(p.rows, p.k, p.values)
	x := t.input(p.rows, p.k, values)
	var opt weft.MatMulOptions
	if p.has(withNorm) {
		opt.Norm = t.norm(values, p.k)
	}

	projections, outs, wants := make([]weft.Projection, len(p.parts)), make([]*buffer, len(p.parts)), make([][]float32, len(p.parts))
	for i, part := range p.parts {
		m := t.matrix(part.format, part.n, p.k)
		if p.weightSize != 0 {
			m.data = t.storedAs(part.format, part.n*p.k, p.weightSize)
		}
		outs[i], wants[i] = t.output(p.rows, part.n), t.times(values, m)
		projections[i] = weft.Projection{Out: outs[i].Tensor, Weight: t.upload(m)}
		if p.has(withBias) {
			bias := t.normal(part.n, 0.5)
			projections[i].Bias = t.input(1, part.n, bias)
			t.must(cpuref.Add(wants[i], wants[i], bias))
		}
	}
	if p.hasGate() {
		m := t.matrix(p.gate, p.parts[0].n, p.k)
		activation, function := p.activation()
		opt.Gate, opt.Activation = t.upload(m), activation
		gate, n := t.times(values, m), m.rows
		t.parallel(p.rows, func(r int) { t.must(cpuref.Gate(run(wants[0], r, n), run(gate, r, n), run(wants[0], r, n), function)) })
	}
	if p.has(withResidual) {
		residual := t.normal(len(wants[0]), 0.5)
		opt.Residual = t.operand(outs[0], p.has(inPlace), residual)
		t.must(cpuref.Add(wants[0], wants[0], residual))
	}
	if p.has(withCap) {
		opt.Cap = 1.5
		cpuref.Cap(wants[0], opt.Cap)
	}

	t.run(func(o *weft.Ops) error { return multiply(o, x, projections, opt) })
	for i, part := range p.parts {
		if t.typical = 0; part.n < 16 {
			t.typical = 1
		}
		for r := 0; p.lastCols > 0 && r < p.rows; r++ {
			copy(run(outs[i].floats(), r, part.n), run(wants[i], r, part.n)[:part.n-p.lastCols])
		}
		t.compare(fmt.Sprintf("out %d", i), outs[i].floats(), wants[i], part.n)
	}
}

func multiply(o *weft.Ops, x *weft.Tensor, parts []weft.Projection, opt weft.MatMulOptions) error {
	if len(parts) > 1 {
		return o.Project(x, opt.Norm, parts...)
	}
	opt.Bias = parts[0].Bias
	return o.MatMul(parts[0].Out, x, parts[0].Weight, opt)
}
