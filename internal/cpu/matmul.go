package cpu

import "github.com/weft/weft/internal/op"

const (
	taskPanels = 4 // a task makes at most this many panels of outputs
	taskCols   = taskPanels * lanes
	taskRows   = 96  // for at most this many rows of X
	chunkCols  = 256 // columns of a panel that are expanded at once
	floatDepth = 512 // columns of X that stay in the first-level cache while the panels go by
)

// matMul is the job of a MatMul. Its tasks tile the outputs of all the projections.
type matMul struct {
	loops  *loops
	spaces []matMulSpace

	*op.MatMul
	x      []float32 // X, normalised
	normed []float32
	rows   int // in a task
	strips int // tasks that it takes to cover the rows once
}

type matMulSpace struct {
	sums, gates, wide []float32
	product           floatProduct
	_                 [cacheLine]byte
}

func (k *kernels) MatMul(args *op.MatMul) error {
	m := &k.matMul
	m.MatMul, m.x = args, args.X.F32
	if args.Norm.Weight.Present() {
		m.x = resize(&m.normed, len(m.x))
		k.pool.run(args.X.Rows, (*matMulInput)(m))
	}
	m.strips = 0
	for i := range args.Parts {
		m.strips += ceilDiv(args.Parts[i].Out.Cols, taskCols)
	}
	m.rows = min(args.X.Rows, taskRows)
	k.pool.run(m.strips*ceilDiv(args.X.Rows, m.rows), m)
	return nil
}

// matMulInput is the job that prepares the rows of X.
type matMulInput matMul

func (m *matMulInput) do(r, _ int) {
	m.loops.normalise(m.x[r*m.X.Cols:][:m.X.Cols], row(&m.X, r), &m.Norm)
}

func (m *matMul) do(task, worker int) {
	s := &m.spaces[worker]
	first, strip := task/m.strips*m.rows, task%m.strips
	parts := m.Parts
	for strip*taskCols >= parts[0].Out.Cols {
		strip -= ceilDiv(parts[0].Out.Cols, taskCols)
		parts = parts[1:]
	}
	part, col, rows := &parts[0], strip*taskCols, min(m.rows, m.X.Rows-first)
	cols := min(taskCols, part.Out.Cols-col)
	if m.Gate != nil {
		m.multiply(s, resize(&s.gates, rows*taskCols), m.Gate.(*weight), first, col, cols)
	}
	m.multiply(s, resize(&s.sums, rows*taskCols), part.Weight.(*weight), first, col, cols)
	for r := range rows {
		sums, out := s.sums[r*taskCols:][:cols], row(&part.Out, first+r)[col:][:cols]
		if part.Bias.Present() {
			m.loops.add(sums, sums, part.Bias.F32[col:])
		}
		if m.Gate != nil {
			m.loops.activate(sums, s.gates[r*taskCols:], sums, m.Activation)
		}
		if m.Residual.Present() {
			m.loops.add(out, sums, row(&m.Residual, first+r)[col:])
		} else {
			copy(out, sums)
		}
	}
}

func (m *matMul) multiply(s *matMulSpace, sums []float32, w *weight, first, col, cols int) {
	clear(sums)
	p, panel, panels := &s.product, col/lanes, ceilDiv(cols, lanes)
	*p = floatProduct{out: sums, outStride: taskCols, xStride: w.cols, rows: len(sums) / taskCols}
	if w.format == nil {
		p.dtype, p.panels, p.step, p.panelStride = w.dtype, panels, w.groupBytes, w.panelBytes
		for k := 0; k < w.cols; k += floatDepth {
			p.x, p.w, p.depth = m.x[first*w.cols+k:], w.from(panel, k), min(floatDepth, w.cols-k)
			m.loops.floatProduct(p)
		}
		return
	}
	wide := resize(&s.wide, chunkCols*lanes)
	p.w, p.dtype, p.panels, p.step = view[byte](wide), op.F32, 1, 4*lanes
	for i := range panels {
		for k := 0; k < w.cols; k += chunkCols {
			p.out, p.x, p.depth = sums[i*lanes:], m.x[first*w.cols+k:], min(chunkCols, w.cols-k)
			for c := 0; c < p.depth; c += blockCols {
				header, block := w.block(panel+i, k+c)
				for lane := range lanes {
					w.format.decode(wide[c*lanes+lane:], lanes, header, block, lane)
				}
			}
			m.loops.floatProduct(p)
		}
	}
}
