//go:build (amd64 || arm64) && !purego

package cpu

import (
	"github.com/weft/weft/internal/op"
)

// Both architectures define the assembly functions declared here. Assembly cannot be preempted,
// so a call covers one tile or one row, and it checks no bounds, so its caller does.

const (
	floatTileRows = 6
	floatRowWidth = 4 // panels
	vector        = 8 // the elementwise loops take a multiple of this many values
)

func assemblyLoops() []*loops {
	if !assemblyRuns() {
		return nil
	}
	return []*loops{{
		name: assemblyName, title: assemblyTitle,
		floatProduct: floatProductAsm, integer: &integerLoops{quantise: quantise, tile: integerTile, formats: assemblyFormats},
		add: addAsm, mix: mixAsm, scaleBy: scaleByAsm, sumSquares: sumSquaresAsm,
		largest: largestAsm, expSum: expSumAsm, gate: gateAsm, toHalves: toHalvesAsm,
	}}
}

// relax tells the processor that the caller is polling.
func relax()

func floatProductAsm(p *floatProduct) {
	_, size := p.dtype.Block()
	_ = p.out[(p.rows-1)*p.outStride+p.panels*lanes-1]
	_ = p.x[(p.rows-1)*p.xStride+p.depth-1]
	_ = p.w[(p.panels-1)*p.panelStride+(p.depth-1)*p.step+lanes*size-1]
	// Without a next, each panel prefetches itself. With one, the panels read through it in turn.
	ahead, aheadStride := address(p.w)+streamAhead, p.panelStride
	if len(p.next) > 0 {
		ahead, aheadStride = address(p.next), p.depth*lanes*size
	}
	panel := 0
	for ; p.rows == 1 && panel+floatRowWidth <= p.panels; panel += floatRowWidth {
		floatRow(p, &p.out[panel*lanes], &p.w[panel*p.panelStride], ahead-address(p.w))
	}
	for r := 0; r < p.rows; {
		rows := min(p.rows-r, floatTileRows)
		if left := p.rows - r; left > rows && left < floatTileRows+4 {
			rows = 4 // a tile of under four rows waits for its own sums
		}
		for i := panel; i < p.panels; i++ {
			floatTile(p, &p.out[r*p.outStride+i*lanes], &p.x[r*p.xStride], &p.w[i*p.panelStride], rows, ahead+uintptr(i*aheadStride))
		}
		r += rows
	}
}

// floatTile is floatProductGo for one panel and up to six rows. It prefetches as many bytes as it
// reads of w, from the address ahead on.
//
//go:noescape
func floatTile(p *floatProduct, out, x *float32, w *byte, rows int, ahead uintptr)

// floatRow is floatTile for four panels and one row. Its ahead is a distance from each read.
//
//go:noescape
func floatRow(p *floatProduct, out *float32, w *byte, ahead uintptr)

// The integer loops are described at integerLoops.

//go:noescape
func quantise(out *inputBlock, totals, halfTotals, x *float32, blocks int)

//go:noescape
func integerTile(t *tile)

var assemblyFormats = map[op.DType]*formatLoops{
	op.Q8_0: {dot: dotQ80, expand: expandQ80},
	op.Q4_0: {dot: dotQ40, expand: expandQ40},
	op.Q4_1: {dot: dotQ41, expand: expandQ41},
	op.Q5_0: {dot: dotQ50, expand: expandQ50},
	op.Q5_1: {dot: dotQ51, expand: expandQ51},
	op.Q2_K: {dot: dotQ2K, expand: expandQ2K},
	op.Q3_K: {dot: dotQ3K, expand: expandQ3K},
	op.Q4_K: {dot: dotQ4K, expand: expandQ4K},
	op.Q5_K: {dot: dotQ5K, expand: expandQ5K},
	op.Q6_K: {dot: dotQ6K, expand: expandQ6K},
	op.AWQ:  {dot: dotAWQ, expand: expandAWQ},

	op.MXFP4:  {dot: dotMXFP4, expand: expandMXFP4},
	op.IQ4_NL: {dot: dotIQ4NL, expand: expandIQ4NL},
	op.IQ4_XS: {dot: dotIQ4XS, expand: expandIQ4XS},
}

func dotQ80(s *stretch)
func dotQ40(s *stretch)
func dotQ41(s *stretch)
func dotQ50(s *stretch)
func dotQ51(s *stretch)
func dotQ2K(s *stretch)
func dotQ3K(s *stretch)
func dotQ4K(s *stretch)
func dotQ5K(s *stretch)
func dotQ6K(s *stretch)
func dotAWQ(s *stretch)
func dotMXFP4(s *stretch)
func dotIQ4NL(s *stretch)
func dotIQ4XS(s *stretch)

func expandQ80(s *stretch)
func expandQ40(s *stretch)
func expandQ41(s *stretch)
func expandQ50(s *stretch)
func expandQ51(s *stretch)
func expandQ2K(s *stretch)
func expandQ3K(s *stretch)
func expandQ4K(s *stretch)
func expandQ5K(s *stretch)
func expandQ6K(s *stretch)
func expandAWQ(s *stretch)
func expandMXFP4(s *stretch)
func expandIQ4NL(s *stretch)
func expandIQ4XS(s *stretch)

// Each xVectors is xGo for whole vectors, and xAsm leaves the rest to xGo.

//go:noescape
func addVectors(out, a, b []float32)

//go:noescape
func mixVectors(out, x []float32, outFactor, xFactor float32)

//go:noescape
func scaleByVectors(out, x, weights []float32, factor float32)

//go:noescape
func sumSquaresVectors(x []float32) float64

//go:noescape
func largestVectors(x []float32) float32

//go:noescape
func expSumVectors(out, x []float32, shift, factor float32) float32

//go:noescape
func gateVectors(out, gate, up []float32, linear, cubic float32)

//go:noescape
func toHalvesVectors(out []uint16, x []float32)

func addAsm(out, a, b []float32) {
	n := len(out) &^ (vector - 1)
	addVectors(out[:n], a[:n], b[:n])
	addGo(out[n:], a[n:], b[n:])
}

func mixAsm(out, x []float32, outFactor, xFactor float32) {
	n := len(out) &^ (vector - 1)
	mixVectors(out[:n], x[:n], outFactor, xFactor)
	mixGo(out[n:], x[n:], outFactor, xFactor)
}

func scaleByAsm(out, x, weights []float32, factor float32) {
	n := len(out) &^ (vector - 1)
	scaleByVectors(out[:n], x[:n], weights[:n], factor)
	scaleByGo(out[n:], x[n:], weights[n:], factor)
}

func sumSquaresAsm(x []float32) float64 {
	n := len(x) &^ (vector - 1)
	return sumSquaresVectors(x[:n]) + sumSquaresGo(x[n:])
}

func largestAsm(x []float32) float32 {
	n := len(x) &^ (vector - 1)
	return max(largestVectors(x[:n]), largestGo(x[n:]))
}

// expSumAsm pads its tail, because equal values must get equal weights wherever they lie.
func expSumAsm(out, x []float32, shift, factor float32) float32 {
	n := len(out) &^ (vector - 1)
	sum := expSumVectors(out[:n], x[:n], shift, factor)
	if n < len(out) {
		var tail [vector]float32
		copy(tail[:], x[n:len(out)])
		expSumVectors(tail[:], tail[:], shift, factor)
		for _, v := range tail[:copy(out[n:], tail[:])] {
			sum += v
		}
	}
	return sum
}

func gateAsm(out, gate, up []float32, linear, cubic float32) {
	n := len(out) &^ (vector - 1)
	gateVectors(out[:n], gate[:n], up[:n], linear, cubic)
	gateGo(out[n:], gate[n:], up[n:], linear, cubic)
}

func toHalvesAsm(out []uint16, x []float32) {
	n := len(out) &^ (vector - 1)
	toHalvesVectors(out[:n], x[:n])
	toHalvesGo(out[n:], x[n:])
}

// The float types, under names that go_asm.h passes on.
//
//nolint:unused // the assembly reads them
const (
	typeF16  = op.F16
	typeBF16 = op.BF16
)

// expTerms holds the constants of the vector exp, which finds n and r with x = n·ln 2 + r and
// multiplies 2ⁿ by the Taylor series of eʳ.
//
//nolint:unused // the assembly reads it
var expTerms = [12]float32{
	expFloor, 89, // the range of x; at the top, 2ⁿ is infinite
	1.4426950408889634,          // 1 / ln 2
	0x1.8p23 + 127,              // adding this leaves the exponent field of 2ⁿ in the low bits
	0.693359375, -2.12194440e-4, // ln 2 in two parts; the first times n is exact
	1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1,
}
