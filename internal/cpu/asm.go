//go:build (amd64 || arm64) && !purego

package cpu

import "github.com/weft/weft/internal/op"

// This file has what the sets in assembly share. Assembly cannot be preempted, so a call covers one tile or one row, and
// it checks no bounds, so its caller does.

const (
	floatTileRows = 6
	vector        = 8 // the elementwise loops take a multiple of this many values
	// streamAhead is how many bytes ahead a float tile prefetches weights that it reads once.
	streamAhead = 2048
)

// vectorLoops returns a set that has the elementwise loops, which are AVX2 or NEON.
func vectorLoops(name, title string) *loops {
	return &loops{
		name: name, title: title,
		add: addAsm, mix: mixAsm, scaleBy: scaleByAsm, sumSquares: sumSquaresAsm,
		largest: largestAsm, expSum: expSumAsm, gate: gateAsm, toHalves: toHalvesAsm,
		moments: momentsGo, standardise: standardiseGo, gelu: geluGo, powers: powersGo,
	}
}

// relax tells the processor that the caller is polling.
func relax()

// quantise is described at integerLoops.
//
//go:noescape
func quantise(out *inputBlock, totals, halfTotals, x *float32, blocks int)

// floatTiles are floatProductGo for a few rows and panels.
type floatTiles struct {
	// narrow takes one panel and up to floatTileRows. It prefetches as many bytes as it reads of w, from ahead on.
	narrow func(p *floatProduct, out, x *float32, w *byte, rows int, ahead uintptr)
	// wide takes widePanels and up to wideRows. It prefetches what lies from ahead on as its panels lie from w on.
	wide     func(p *floatProduct, out, x *float32, w *byte, rows int, ahead uintptr)
	wideRows int
}

func (t floatTiles) product(p *floatProduct) {
	size := floatBytes(p.dtype)
	_ = p.out[(p.rows-1)*p.outStride+p.panels*lanes-1]
	_ = p.x[(p.rows-1)*p.xStride+p.depth-1]
	_ = p.w[(p.panels-1)*p.panelStride+(p.depth-1)*p.step+lanes*size-1]
	// Without a next, each panel prefetches itself. With one, narrow tiles read through it in turn.
	ahead, aheadStride := address(p.w)+streamAhead, p.panelStride
	if len(p.next) > 0 {
		ahead, aheadStride = address(p.next), p.depth*lanes*size
	}
	for r := 0; r < p.rows; {
		rows := tileRows(p.rows-r, floatTileRows)
		out, x, i := p.out[r*p.outStride:], &p.x[r*p.xStride], 0
		for ; rows <= t.wideRows && i+widePanels <= p.panels; i += widePanels {
			t.wide(p, &out[i*lanes], x, &p.w[i*p.panelStride], rows, ahead+uintptr(i*p.panelStride))
		}
		for ; i < p.panels; i++ {
			t.narrow(p, &out[i*lanes], x, &p.w[i*p.panelStride], rows, ahead+uintptr(i*aheadStride))
		}
		r += rows
	}
}

// deltaPanels is deltaGo for the first so many panels, which are whole.
type deltaPanels func(d *deltaStep, panels int)

func (whole deltaPanels) step(d *deltaStep) {
	cols, depth := len(d.out), len(d.key)
	_, _, _, _ = d.state[cols*depth-1], d.change[cols-1], d.query[depth-1], d.nextKey[depth-1]
	whole(d, cols/lanes)
	if cols%lanes > 0 {
		d.onePanel(cols / lanes)
	}
}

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
	typeFP8  = op.FP8_B128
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
