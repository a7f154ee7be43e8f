package cpu

import "github.com/weft/weft/internal/op"

// loops is the set of inner loops for one instruction set. The portable ones define the others.
type loops struct {
	name, title string
	// enable, if there is one, asks the operating system for the instructions, and reports whether it agreed.
	enable func() bool

	floatProduct func(*floatProduct)
	integer      *integerLoops // without them, quantised weights are decoded to floats
	matrix       *matrixLoops  // only AMX has them

	delta func(*deltaStep)

	add        func(out, a, b []float32)
	mix        func(out, x []float32, outFactor, xFactor float32)
	scaleBy    func(out, x, weights []float32, factor float32)
	sumSquares func(x []float32) float64
	largest    func(x []float32) float32
	expSum     func(out, x []float32, shift, factor float32) float32
	gate       func(out, gate, up []float32, linear, cubic float32)
	toHalves   func(out []uint16, x []float32)

	moments     func(x []float32, origin float32) (sum, squares float64)
	standardise func(out, x, weights, bias []float32, mean, factor float32)
	gelu        func(out, x []float32)
	softmax     func(scores []float32)
	transpose   func(panel, x []float32, rows, stride int, factor float32)
}

// floatProduct describes out[r][16p+i] += Σ x[r][k] × w[p][k][i], for panels p of 16 lanes i.
// With a start, the products are summed from zero, and out[r][16p+i] = start[r][16p+i] + their sum.
type floatProduct struct {
	out, x              []float32
	w                   []byte
	next                []byte   // optional: the w of a product soon to follow, to be prefetched
	dtype               op.DType // see floatBytes
	rows, depth, panels int      // the ranges of r, k and p
	outStride, xStride  int      // in values, between rows
	step, panelStride   int      // in bytes, between values of k and of p

	start       []float32 // optional; it may be out
	startStride int       // it may be 0, or negative: then start begins with the last row

	// byPanels has a panel serve all the rows before the next is read. It suits a w that is large, or far away.
	byPanels  bool
	aheadStep int // the tiles' own: how many bytes their prefetching moves on for each k
}

// startAt returns the start from a row and a column on.
func (p *floatProduct) startAt(r, col int) []float32 {
	if p.startStride < 0 {
		r -= p.rows - 1
	}
	return p.start[r*p.startStride+col:]
}

// floatBytes returns the size of a value of a floatProduct. FP8_B128 stands there for an e4m3 float over fp8Divisor.
func floatBytes(dtype op.DType) int {
	switch dtype {
	case op.F32:
		return 4
	case op.FP8_B128:
		return 1
	}
	return 2
}

// widePanels are multiplied together by the best tile of a floatProduct.
const widePanels = 4

// deltaStep is one pass over a delta net's matrix S, which has a row for each value of the key:
//
//	S = kept × S + key · changeᵀ
//	out = Sᵀ · query
//	change = Sᵀ · nextKey
//
// S is in panels of 16 columns, each row by row. The last is as narrow as it needs to be.
type deltaStep struct {
	state, change, out  []float32
	key, query, nextKey []float32
	kept                float32
}
