package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

const (
	taskPanels = 4 // a task makes at most this many panels of outputs
	taskCols   = taskPanels * lanes
	taskRows   = 128 // for at most this many rows of X
	floatDepth = 512 // columns of X that stay in the first-level cache while the panels go by
)

// matMul is the job of a MatMul. Its tasks tile the outputs of all the projections.
type matMul struct {
	spaces []matMulSpace

	*op.MatMul
	operand // Norm(X); its x is X itself, or normed
	normed  []float32

	rows, cols int // in a task
	strips     int // tasks that it takes to cover the rows once
}

// operand is the left side of products, in the forms that their weights take.
type operand struct {
	loops                   *loops
	wantFloats, wantRounded bool
	x                       []float32
	rounded                 roundedInput
}

// want adds the form that a weight takes, unless the weight is nil.
func (m *operand) want(r op.Resource) {
	if w, ok := r.(*weight); ok && w.integer != nil {
		m.wantRounded = true
	} else if ok {
		m.wantFloats = true
	}
}

type matMulSpace struct {
	sums, gates, part, normed []float32
	product                   floatProduct
	decoded                   [4][floatDepth]float32
	integerSpace
	_ [cacheLine]byte
}

func (k *kernels) MatMul(args *op.MatMul) error {
	m := &k.matMul
	m.MatMul = args
	m.prepareInput(k.pool)
	m.rows = bandRows(args.X.Rows)
	bands := ceilDiv(args.X.Rows, m.rows)
	m.cutStrips(taskCols)
	// With several tasks each, the workers finish together. One row of floats needs all its panels.
	for m.cols > lanes && m.strips*bands < 8*k.pool.workers() && (m.rows > 1 || !m.wantFloats || m.strips < k.pool.workers()) {
		m.cutStrips(m.cols / 2)
	}
	k.pool.run(m.strips*bands, m)
	return nil
}

// bandRows returns the rows of a task, so that the fewest tasks share so many about evenly.
func bandRows(rows int) int {
	return min(rows, roundUp(ceilDiv(rows, ceilDiv(rows, taskRows)), tileRows))
}

func (m *matMul) cutStrips(cols int) {
	m.cols, m.strips = cols, 0
	for i := range m.Parts {
		m.strips += ceilDiv(m.Parts[i].Out.Cols, cols)
	}
}

func (m *matMul) prepareInput(p *pool) {
	m.x, m.wantFloats, m.wantRounded = m.X.F32, false, false
	m.want(m.Gate)
	for i := range m.Parts {
		m.want(m.Parts[i].Weight)
	}
	if m.wantRounded {
		m.rounded.resize(len(m.x))
	}
	if m.wantFloats && m.Norm.Weight.Present() {
		m.x = resize(&m.normed, len(m.x))
	}
	if m.wantRounded || m.Norm.Weight.Present() {
		p.run(m.X.Rows, (*matMulInput)(m))
	}
}

// matMulInput is the job that prepares the rows of X.
type matMulInput matMul

func (m *matMulInput) do(r, worker int) {
	x, at := row(&m.X, r), r*m.X.Cols
	if m.Norm.Weight.Present() {
		normed := m.x[at:][:len(x)]
		if !m.wantFloats {
			normed = resize(&m.spaces[worker].normed, len(x))
		}
		m.loops.normalise(normed, x, &m.Norm)
		x = normed
	}
	if m.wantRounded {
		m.rounded.set(m.loops.integer, at, x)
	}
}

func (m *matMul) do(task, worker int) {
	s := &m.spaces[worker]
	first, strip := task/m.strips*m.rows, task%m.strips
	parts := m.Parts
	for strip*m.cols >= parts[0].Out.Cols {
		strip -= ceilDiv(parts[0].Out.Cols, m.cols)
		parts = parts[1:]
	}
	part, col, rows := &parts[0], strip*m.cols, min(m.rows, m.X.Rows-first)
	cols := min(m.cols, part.Out.Cols-col)
	if m.Gate != nil {
		m.multiply(s, resize(&s.gates, rows*taskCols), m.Gate.(*weight), first, col, cols)
	}
	m.multiply(s, resize(&s.sums, rows*taskCols), part.Weight.(*weight), first, col, cols)
	m.finish(s, part, first, col, cols)
}

// finish applies what is fused behind the product to a task's sums, and stores them.
func (m *matMul) finish(s *matMulSpace, part *op.Projection, first, col, cols int) {
	for at := 0; part.Bias.Present() && at < len(s.sums); at += taskCols {
		m.loops.add(s.sums[at:][:cols], s.sums[at:], part.Bias.F32[col:])
	}
	run, stride := cols, taskCols
	if cols == taskCols {
		run, stride = len(s.sums), len(s.sums) // one long loop hides the latency of exp
	}
	for at := 0; m.Gate != nil && at < len(s.sums); at += stride {
		m.loops.activate(s.sums[at:][:run], s.gates[at:], s.sums[at:], m.Activation)
	}
	for r := range len(s.sums) / taskCols {
		sums, out := s.sums[r*taskCols:], row(&part.Out, first+r)[col:][:cols]
		if m.Residual.Present() {
			m.loops.add(out, sums, row(&m.Residual, first+r)[col:])
		} else {
			copy(out, sums)
		}
		if m.Cap != 0 {
			softCap(out, m.Cap)
		}
	}
}

// softCap sets x to limit × tanh(x / limit).
func softCap(x []float32, limit float32) {
	for i, v := range x {
		x[i] = limit * float32(math.Tanh(float64(v/limit)))
	}
}

// multiply sets sums, whose rows are taskCols apart, to a tile of X·wᵀ.
func (m *operand) multiply(s *matMulSpace, sums []float32, w *weight, first, col, cols int) {
	clear(sums)
	switch {
	case w.format == nil:
		m.floatProduct(s, sums, w, first, col/lanes, ceilDiv(cols, lanes))
	case w.integer != nil:
		m.integerProduct(s, sums, w, first, col/lanes, ceilDiv(cols, lanes))
	default:
		m.decodedProduct(s, sums, w, first, col, cols)
	}
}

// floatProduct sums each stretch of columns from zero, which keeps the error of a long row small.
func (m *operand) floatProduct(s *matMulSpace, sums []float32, w *weight, first, panel, panels int) {
	part := resize(&s.part, len(sums))
	for k := 0; k < w.cols; k += floatDepth {
		clear(part)
		s.product = floatProduct{
			out: part, x: m.x[first*w.cols+k:], w: w.from(panel, k), dtype: w.dtype,
			rows: len(sums) / taskCols, depth: min(floatDepth, w.cols-k), panels: panels,
			outStride: taskCols, xStride: w.cols, step: w.groupBytes, panelStride: w.panelBytes,
		}
		m.loops.floatProduct(&s.product)
		m.loops.add(sums, sums, part)
	}
}

// decodedProduct serves quantised weights that have no integer loops.
func (m *operand) decodedProduct(s *matMulSpace, sums []float32, w *weight, first, col, cols int) {
	wide := &s.decoded
	for c := 0; c < cols; c += len(wide) {
		for k := 0; k < w.cols; k += floatDepth {
			depth := min(floatDepth, w.cols-k)
			for i := range wide {
				w.decode(wide[i][:depth], col+c+i, k)
			}
			for r := range len(sums) / taskCols {
				addFourDots((*[4]float32)(sums[r*taskCols+c:]), m.x[(first+r)*w.cols+k:][:depth], wide)
			}
		}
	}
}
