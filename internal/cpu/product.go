package cpu

import "github.com/weft/weft/internal/op"

// floatDepth is how many columns of X stay in the first-level cache while the panels go by.
const floatDepth = 512

// A patch is some outputs of some rows of X·wᵀ. Its first output starts a panel.
type patch struct{ first, rows, col, cols int }

// stride is the distance between the rows of a patch's sums. A tile of two panels may make one that is not wanted.
func (p patch) stride() int { return roundUp(p.cols, 2*lanes) }

func (p patch) row(sums []float32, r int) []float32 { return sums[r*p.stride():][:p.cols] }

// rowIn is row for a tensor that has all the rows and outputs.
func (p patch) rowIn(t *op.Tensor, r int) []float32 { return row(t, p.first+r)[p.col:][:p.cols] }

func (p patch) panels() int { return ceilDiv(p.cols, lanes) }

// panel returns the weight's number for one of the patch's panels. The last stands in for any beyond it.
func (p patch) panel(i int) int { return p.col/lanes + min(i, p.panels()-1) }

// product adds a patch to its sums. Each worker has one, with the space that the methods need.
type product struct {
	patch
	loops *loops
	x     *operand
	w     *weight
	sums  []float32

	part    []float32
	floats  floatProduct
	scales  [taskCols]float32
	bias    [taskCols]float32
	decoded [4][floatDepth]float32
	pairs   pairTile
	integerSpace
}

// multiply sets sums to a patch of the operand times wᵀ, plus a bias if there is one. That starts at the patch's column.
func (m *operand) multiply(p *product, sums *[]float32, w *weight, bias []float32, at patch) {
	*sums = resize(sums, roundUp(at.rows, matrixRows)*at.stride())[:at.rows*at.stride()] // AMX fills whole tiles
	p.patch, p.loops, p.x, p.w, p.sums = at, m.loops, m, w, *sums
	if w.method == asFloats {
		p.plainFloats(p.sums, at.stride(), bias)
		return
	}
	clear(p.sums)
	switch w.method {
	case asPairs:
		p.bf16Pairs()
	case asFP8:
		p.fp8()
	case asIntegers:
		p.integers()
	case asDecoded:
		p.decodedFloats()
	}
	for r := 0; bias != nil && r < at.rows; r++ {
		m.loops.add(at.row(p.sums, r), at.row(p.sums, r), bias)
	}
}

// multiplyInto is multiply with the patch's place in out for its sums. It needs float weights and whole panels.
func (m *operand) multiplyInto(p *product, out *op.Tensor, w *weight, bias []float32, at patch) {
	p.patch, p.loops, p.x, p.w = at, m.loops, m, w
	p.plainFloats(out.F32[at.first*out.Cols+at.col:], out.Cols, bias)
}

// plainFloats sets the rows of out, which are a stride apart. It sums each stretch of columns from zero, which keeps
// the error of a long row small.
func (p *product) plainFloats(out []float32, stride int, bias []float32) {
	f := &p.floats
	*f = floatProduct{out: out, outStride: stride, start: zeros[:]}
	if bias != nil {
		f.start = p.bias[:] // it has whole panels
		copy(f.start, bias[:p.cols])
	}
	for k := 0; k < p.w.cols; k += floatDepth {
		p.floatStretch(p.w.from(p.panel(0), k), k, floatDepth)
		f.start, f.startStride = out, stride
	}
}

// floatStretch runs p.floats, whose out and start are set, for up to so many columns from k on. Their values in the first
// panel begin w.
func (p *product) floatStretch(w []byte, k, cols int) {
	f := &p.floats
	f.x, f.xStride = p.x.floats[p.first*p.w.cols+k:], p.w.cols
	f.w, f.dtype, f.step, f.panelStride = w, p.w.dtype, lanes*floatBytes(p.w.dtype), p.w.panelBytes
	f.rows, f.depth, f.panels, f.byPanels = p.rows, min(cols, p.w.cols-k), p.panels(), true
	if k+cols < p.w.cols {
		f.next = p.w.from(p.panel(0), k+cols)
	} else {
		f.next = p.w.from(p.panel(0)+p.panels(), 0) // most likely the next task's
	}
	p.loops.floatProduct(f)
}

// decodedFloats serves quantised weights that have no integer loops.
func (p *product) decodedFloats() {
	wide, w := &p.decoded, p.w
	for c := 0; c < p.cols; c += len(wide) {
		for k := 0; k < w.cols; k += floatDepth {
			depth := min(floatDepth, w.cols-k)
			for i := range wide {
				w.decode(wide[i][:depth], p.col+c+i, k)
			}
			for r := range p.rows {
				addFourDots((*[4]float32)(p.sums[r*p.stride()+c:]), p.x.floats[(p.first+r)*w.cols+k:][:depth], wide)
			}
		}
	}
}

// leastTileRows are the fewest with which a tile does not wait for its own sums.
const leastTileRows = 4

// tileRows returns how many of the rows that are left go in a tile that takes at most so many. The last two tiles share,
// if one would be too small.
func tileRows(left, most int) int {
	if left > most && left < most+leastTileRows {
		return leastTileRows
	}
	return min(left, most)
}
