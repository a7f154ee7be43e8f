package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

var portable = loops{
	name: "portable", title: "portable Go",
	floatProduct: floatProductGo, delta: deltaGo,
	add: addGo, mix: mixGo, scaleBy: scaleByGo, sumSquares: sumSquaresGo,
	largest: largestGo, expSum: expSumGo, gate: gateGo, toHalves: toHalvesGo,
	moments: momentsGo, standardise: standardiseGo, gelu: geluGo, softmax: softmaxGo, transpose: transposeGo,
}

func floatProductGo(p *floatProduct) {
	if p.start == nil {
		addProductsGo(p)
		return
	}
	var sums [taskRows * lanes]float32
	part := *p
	part.out, part.outStride, part.panels = sums[:], lanes, 1
	for panel := range p.panels {
		for first := 0; first < p.rows; first += taskRows {
			part.x, part.w, part.rows = p.x[first*p.xStride:], p.w[panel*p.panelStride:], min(taskRows, p.rows-first)
			clear(sums[:part.rows*lanes])
			addProductsGo(&part)
			for r := range part.rows {
				addGo(p.out[(first+r)*p.outStride+panel*lanes:][:lanes], sums[r*lanes:], p.startAt(first+r, panel*lanes))
			}
		}
	}
}

// addProductsGo is a floatProduct without its start.
func addProductsGo(p *floatProduct) {
	const run = 64
	var wide [run * lanes]float32
	for panel := range p.panels {
		for k := 0; k < p.depth; k += run {
			n, from := min(run, p.depth-k), p.w[panel*p.panelStride+k*p.step:]
			w := wide[:n*lanes]
			switch {
			case p.step != lanes*floatBytes(p.dtype):
				for i := range n {
					widen(w[i*lanes:][:lanes], p.dtype, from[i*p.step:], 1)
				}
			case p.dtype == op.F32:
				w = view[float32](from)
			default:
				widen(w, p.dtype, from, 1)
			}
			for r := range p.rows {
				out, x := p.out[r*p.outStride+panel*lanes:], p.x[r*p.xStride+k:][:n]
				addEight((*[8]float32)(out), x, w)
				addEight((*[8]float32)(out[8:]), x, w[8:])
			}
		}
	}
}

// addEight is a product for half the lanes of a panel, whose sums fit in registers.
func addEight(out *[8]float32, x, w []float32) {
	s0, s1, s2, s3, s4, s5, s6, s7 := out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7]
	for k, v := range x {
		c := (*[8]float32)(w[k*lanes : k*lanes+8])
		s0, s1, s2, s3 = s0+v*c[0], s1+v*c[1], s2+v*c[2], s3+v*c[3]
		s4, s5, s6, s7 = s4+v*c[4], s5+v*c[5], s6+v*c[6], s7+v*c[7]
	}
	*out = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

func addFourDots(out *[4]float32, x []float32, w *[4][floatDepth]float32) {
	var s0, s1, s2, s3 float32
	for k := range min(len(x), floatDepth) {
		v := x[k]
		s0, s1, s2, s3 = s0+v*w[0][k], s1+v*w[1][k], s2+v*w[2][k], s3+v*w[3][k]
	}
	*out = [4]float32{out[0] + s0, out[1] + s1, out[2] + s2, out[3] + s3}
}

func deltaGo(d *deltaStep) {
	for panel := range ceilDiv(len(d.out), lanes) {
		d.onePanel(panel)
	}
}

func (d *deltaStep) onePanel(panel int) {
	first := panel * lanes
	cols, state := min(lanes, len(d.out)-first), d.state[first*len(d.key):]
	var change, out, next [lanes]float32
	copy(change[:], d.change[first:][:cols])
	for k, key := range d.key {
		values, query, nextKey := state[k*cols:][:cols], d.query[k], d.nextKey[k]
		for i, was := range values {
			v := d.kept*was + key*change[i]
			values[i], out[i], next[i] = v, out[i]+query*v, next[i]+nextKey*v
		}
	}
	copy(d.out[first:], out[:cols])
	copy(d.change[first:], next[:cols])
}

func addGo(out, a, b []float32) {
	for i := range out {
		out[i] = a[i] + b[i]
	}
}

func mixGo(out, x []float32, outFactor, xFactor float32) {
	for i := range out {
		out[i] = out[i]*outFactor + x[i]*xFactor
	}
}

func scaleByGo(out, x, weights []float32, factor float32) {
	for i := range out {
		out[i] = x[i] * factor * weights[i]
	}
}

// sumSquaresGo works in float64, where no square of a float32 overflows or vanishes.
func sumSquaresGo(x []float32) (sum float64) {
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return sum
}

// largestGo returns the maximum, which is NaN if any value is.
func largestGo(x []float32) float32 {
	best := float32(math.Inf(-1))
	for _, v := range x {
		if v > best || isNaN(v) {
			best = v
		}
	}
	return best
}

// expSumGo sets out to exp((x − shift) × factor) and returns its sum.
func expSumGo(out, x []float32, shift, factor float32) float32 {
	var sum float64
	for i := range out {
		out[i] = exp((x[i] - shift) * factor)
		sum += float64(out[i])
	}
	return float32(sum)
}

// gateGo multiplies up by g × sigmoid(linear×g + cubic×g³), which covers both activations.
func gateGo(out, gate, up []float32, linear, cubic float32) {
	for i := range out {
		g := gate[i]
		out[i] = g / (1 + exp(-g*(linear+cubic*g*g))) * up[i]
	}
}

func toHalvesGo(out []uint16, x []float32) {
	for i := range out {
		out[i] = float16.ToHalf(x[i])
	}
}

// momentsGo returns the sum of x − origin, and that of its squares.
func momentsGo(x []float32, origin float32) (sum, squares float64) {
	for _, v := range x {
		d := float64(v) - float64(origin)
		sum, squares = sum+d, squares+d*d
	}
	return sum, squares
}

func standardiseGo(out, x, weights, bias []float32, mean, factor float32) {
	for i := range out {
		out[i] = (x[i]-mean)*factor*weights[i] + bias[i]
	}
}

func geluGo(out, x []float32) {
	for i := range out {
		out[i] = x[i] * float32(math.Erfc(float64(x[i])*(-1/math.Sqrt2))/2)
	}
}

// softmaxGo sets each score to 2^score, over the sum of those. They are a multiple of lanes.
func softmaxGo(scores []float32) {
	multiply(scores, 1/expSumGo(scores, scores, largestGo(scores), math.Ln2))
}

// transposeGo fills a panel with up to 16 rows of x times a factor, and with zeros in the other lanes.
func transposeGo(panel, x []float32, rows, stride int, factor float32) {
	if rows < lanes {
		clear(panel)
	}
	for r := range rows {
		for k, v := range x[r*stride:][:len(panel)/lanes] {
			panel[k*lanes+r] = v * factor
		}
	}
}

// expFloor is where exp is cut off to 0. Subnormal results would slow the sums that they go into.
const expFloor = -87

func exp(x float32) float32 {
	if x < expFloor {
		return 0
	}
	return float32(math.Exp(float64(x)))
}

func isNaN(v float32) bool { return math.IsNaN(float64(v)) }

// ones turns a loop that multiplies by each value of a list into one that does not.
var ones = slices.Repeat([]float32{1}, stripCols)

// zeros is the start of a floatProduct that has nothing to add.
var zeros [taskCols]float32

func (l *loops) multiply(x []float32, factor float32) {
	for part := range slices.Chunk(x, len(ones)) {
		l.scaleBy(part, part, ones, factor)
	}
}

func (l *loops) activate(out, gate, up []float32, a op.Activation) {
	if a == op.SiLU {
		l.gate(out, gate, up, 1, 0)
		return
	}
	const linear = 2 * math.Sqrt2 / math.SqrtPi // (1 + tanh u) / 2 is sigmoid(2u)
	l.gate(out, gate, up, linear, linear*0.044715)
}

// activateAlone takes at most taskCols values through GELU or GELUTanh, in place.
func (l *loops) activateAlone(x []float32, a op.Activation) {
	if a == op.GELU {
		l.gelu(x, x)
	} else {
		l.activate(x, x, ones, a)
	}
}

// normalise applies n to x, which is as wide as its weight.
func (l *loops) normalise(out, x []float32, n *op.Norm) {
	l.scaleBy(out, x, n.Weight.F32, l.normFactor(x, n.Eps))
}

// normalised returns x itself if n is off, and otherwise scratch, set to x normalised.
func (l *loops) normalised(scratch, x []float32, n *op.Norm) []float32 {
	if !n.Weight.Present() {
		return x
	}
	l.normalise(scratch, x, n)
	return scratch
}

func (l *loops) normFactor(x []float32, eps float32) float32 {
	return float32(1 / math.Sqrt(l.sumSquares(x)/float64(len(x))+float64(eps)))
}
