package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// A task makes at most so many outputs, for at most so many rows of X.
const (
	taskCols = 256
	taskRows = 128
)

// matMul is the job of a MatMul. Its tasks tile the outputs of all the projections.
type matMul struct {
	spaces []matMulSpace

	*op.MatMul
	operand        // Norm(X)
	activated bool // the outputs themselves go through Activation, and there is no Gate or Cap

	rows, cols int // in a task
	bestCols   int // the fewest outputs that suit the best loop
	strips     int // tasks that it takes to cover the rows once
}

type matMulSpace struct {
	sums, gates, normed []float32
	product             product
	_                   [cacheLine]byte
}

func (k *kernels) MatMul(args *op.MatMul) error {
	k.matMul.run(k.pool, args, false)
	return nil
}

func (m *matMul) run(p *pool, args *op.MatMul, activated bool) {
	m.MatMul, m.activated = args, activated
	m.prepareInput(p)
	m.rows = bandRows(args.X.Rows)
	bands := ceilDiv(args.X.Rows, m.rows)
	m.cutStrips(taskCols)
	// With several tasks each, the workers finish together. Tasks too narrow for the best tile are only for idle workers.
	for workers := p.workers(); m.cols > lanes && workers > 1; m.cutStrips(m.cols / 2) {
		if tasks := m.strips * bands; tasks >= 8*workers || tasks >= workers && m.cols <= m.bestCols {
			break
		}
	}
	p.run(m.strips*bands, m)
}

// bandRows returns the rows of a task, so that the fewest tasks share so many about evenly.
func bandRows(rows int) int {
	return min(rows, roundUp(ceilDiv(rows, ceilDiv(rows, taskRows)), matrixRows))
}

func (m *matMul) cutStrips(cols int) {
	m.cols, m.strips = cols, 0
	for i := range m.Parts {
		m.strips += ceilDiv(m.Parts[i].Out.Cols, cols)
	}
}

func (m *matMul) prepareInput(p *pool) {
	m.forms = formsFor(m.Gate)
	for i := range m.Parts {
		m.forms |= formsFor(m.Parts[i].Weight)
	}
	m.bestCols = m.tileCols(m.X.Rows)
	if !m.Norm.Weight.Present() {
		m.floats, m.forms = m.X.F32, m.forms&^floatForm // X serves as it is
	}
	m.reserve(m.X.Rows, m.X.Cols)
	if m.forms != 0 {
		p.run(ceilDiv(m.X.Rows, m.inputRows()), (*matMulInput)(m))
	}
}

// matMulInput is the job that prepares the rows of X.
type matMulInput matMul

// inputRows returns how many rows make a task of matMulInput.
func (m *matMul) inputRows() int { return ceilDiv(taskValues, m.X.Cols) }

func (j *matMulInput) do(task, worker int) {
	m := (*matMul)(j)
	normed, rows := resize(&m.spaces[worker].normed, m.X.Cols), m.inputRows()
	for r := task * rows; r < min((task+1)*rows, m.X.Rows); r++ {
		m.set(r, 0, m.loops.normalised(normed, row(&m.X, r), &m.Norm))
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
	part, col := &parts[0], strip*m.cols
	at := patch{first: first, rows: min(m.rows, m.X.Rows-first), col: col, cols: min(m.cols, part.Out.Cols-col)}
	if m.Gate != nil {
		m.multiply(&s.product, &s.gates, m.Gate.(*weight), nil, at)
	}
	var bias []float32
	if part.Bias.Present() {
		bias = part.Bias.F32[col:]
	}
	w := part.Weight.(*weight)
	// Storing from the tiles saves a copy, and the wait for the lines of Out overlaps their work.
	if w.method == asFloats && at.cols%lanes == 0 && m.Gate == nil && !m.Residual.Present() {
		m.multiplyInto(&s.product, &part.Out, w, bias, at)
	} else {
		m.multiply(&s.product, &s.sums, w, bias, at)
		m.store(s, &part.Out, at)
	}
	for r := range at.rows {
		switch out := at.rowIn(&part.Out, r); {
		case m.activated:
			m.loops.activateAlone(out, m.Activation)
		case m.Cap != 0:
			softCap(out, m.Cap)
		}
	}
}

// store puts a task's sums in out, with the gate and the residual.
func (m *matMul) store(s *matMulSpace, out *op.Tensor, at patch) {
	if m.Gate != nil {
		m.loops.activate(s.sums, s.gates, s.sums, m.Activation)
	}
	for r := range at.rows {
		if m.Residual.Present() {
			m.loops.add(at.rowIn(out, r), at.row(s.sums, r), at.rowIn(&m.Residual, r))
		} else {
			copy(at.rowIn(out, r), at.row(s.sums, r))
		}
	}
}

// softCap sets x to limit × tanh(x / limit).
func softCap(x []float32, limit float32) {
	for i, v := range x {
		x[i] = limit * float32(math.Tanh(float64(v/limit)))
	}
}
