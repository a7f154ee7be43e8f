//go:build (amd64 || arm64) && !purego

package cpu

import "github.com/weft/weft/internal/op"

// This file has what the sets in assembly share. Assembly cannot be preempted, so a call covers one row or a few tiles, and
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
		moments: momentsAsm, standardise: standardiseAsm, gelu: geluAsm,
	}
}

// relax tells the processor that the caller is polling.
func relax()

// quantise is described at integerLoops.
//
//go:noescape
func quantise(out *inputBlock, totals, halfTotals, x *float32, blocks int)

// A floatTile is floatProductGo for a few rows and panels. start may be nil. For each k it prefetches an address of each
// panel, from ahead on, as the panels lie from w on. If rows is floatTileRows, several tiles may follow each other down.
type floatTile func(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)

type floatTiles struct {
	narrow   floatTile // takes one panel and up to floatTileRows
	wide     floatTile // takes widePanels and up to wideRows
	wideRows int
}

func (t floatTiles) product(p *floatProduct) {
	_ = p.out[(p.rows-1)*p.outStride+p.panels*lanes-1]
	_ = p.x[(p.rows-1)*p.xStride+p.depth-1]
	_ = p.w[(p.panels-1)*p.panelStride+(p.depth-1)*p.step+lanes*floatBytes(p.dtype)-1]
	if p.start != nil {
		_, _ = p.startAt(0, 0)[p.panels*lanes-1], p.startAt(p.rows-1, 0)[p.panels*lanes-1]
	}
	if p.byPanels && p.rows > floatTileRows {
		t.byPanels(p)
	} else {
		t.byRows(p)
	}
}

// byRows takes each few rows through all the panels.
func (t floatTiles) byRows(p *floatProduct) {
	columnBytes := lanes * floatBytes(p.dtype)
	// Without a next, each panel prefetches itself. With one, narrow tiles read through it in turn.
	ahead, aheadStride := address(p.w)+streamAhead, p.panelStride
	if len(p.next) > 0 && !p.byPanels {
		ahead, aheadStride = address(p.next), p.depth*columnBytes
	}
	for r, rows := 0, 0; r < p.rows; r += rows {
		rows = tileRows(p.rows-r, floatTileRows)
		out, x, i := p.out[r*p.outStride:], &p.x[r*p.xStride], 0
		for p.aheadStep = p.step; rows <= t.wideRows && i+widePanels <= p.panels; i += widePanels {
			t.wide(p, &out[i*lanes], p.tileStart(r, i), x, &p.w[i*p.panelStride], rows, 1, ahead+uintptr(i*p.panelStride))
		}
		for p.aheadStep = columnBytes; i < p.panels; i++ {
			t.narrow(p, &out[i*lanes], p.tileStart(r, i), x, &p.w[i*p.panelStride], rows, 1, ahead+uintptr(i*aheadStride))
		}
	}
}

// byPanels takes each few panels through all the rows, whose tiles share the prefetching of the next panels evenly.
// Memory is then read at a steady pace, and all the while.
func (t floatTiles) byPanels(p *floatProduct) {
	p.aheadStep = ceilDiv(p.step, ceilDiv(p.rows, floatTileRows))
	for i, panels := 0, 0; i < p.panels; i += panels {
		tile := t.wide
		if panels = widePanels; t.wideRows < floatTileRows || i+panels > p.panels {
			tile, panels = t.narrow, 1
		}
		ahead := address(p.w) + uintptr((i+panels)*p.panelStride)
		if i+panels == p.panels && len(p.next) > 0 {
			ahead = address(p.next)
		}
		for r := 0; r < p.rows; {
			rows, tiles := tileRows(p.rows-r, floatTileRows), fullTiles(p.rows-r)
			tile(p, &p.out[r*p.outStride+i*lanes], p.tileStart(r, i), &p.x[r*p.xStride], &p.w[i*p.panelStride], rows, tiles, ahead)
			r, ahead = r+tiles*rows, ahead+uintptr(tiles*p.depth*p.aheadStep)
		}
	}
}

// fullTiles returns for how many tiles in a row tileRows gives floatTileRows, or 1 if for none.
func fullTiles(left int) int {
	if left%floatTileRows == 0 {
		return left / floatTileRows
	}
	return max(1, (left-leastTileRows)/floatTileRows)
}

// tileStart returns the start of a tile, or nil if there is none.
func (p *floatProduct) tileStart(r, panel int) *float32 {
	if p.start == nil {
		return nil
	}
	return &p.startAt(r, panel*lanes)[0]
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

//go:noescape
func momentsVectors(x []float32, origin float32) (sum, squares float64)

//go:noescape
func standardiseVectors(out, x, weights, bias []float32, mean, factor float32)

//go:noescape
func geluVectors(out, x []float32)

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

func momentsAsm(x []float32, origin float32) (sum, squares float64) {
	n := len(x) &^ (vector - 1)
	sum, squares = momentsVectors(x[:n], origin)
	tailSum, tailSquares := momentsGo(x[n:], origin)
	return sum + tailSum, squares + tailSquares
}

func standardiseAsm(out, x, weights, bias []float32, mean, factor float32) {
	n := len(out) &^ (vector - 1)
	standardiseVectors(out[:n], x[:n], weights[:n], bias[:n], mean, factor)
	standardiseGo(out[n:], x[n:], weights[n:], bias[n:], mean, factor)
}

func geluAsm(out, x []float32) {
	n := len(out) &^ (vector - 1)
	geluVectors(out[:n], x[:n])
	geluGo(out[n:], x[n:])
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

// The vector GELU is max(x, 0) − a·Φ(−a), where a = |x| and Φ is the normal distribution. Both series are minimax fits, with
// the highest term first.
//
//nolint:unused // the assembly reads them
var (
	// geluSeries is log₂ Φ(−a). It leaves an error of 1.6e-8 in Φ(−a), and in a·Φ(−a).
	geluSeries = [...]float32{
		-2.33494597e-6, 3.37377789e-5, -1.61293653e-4, -1.91703993e-4, 7.12686574e-3, -5.25336135e-2, -0.459198281, -1.15110604, -1,
	}
	// geluReach bounds a. There the series is −127, whose power counts as zero.
	geluReach float32 = 10.184
	// powerSeries is 2ˣ from −½ to ½, within a factor of 1 ± 1e-7.
	powerSeries = [...]float32{1.32647387e-3, 9.67151667e-3, 5.55073375e-2, 0.24022242, 0.693146978, 1}
)
