package cpu

import "github.com/weft/weft/internal/op"

// passChoices bounds the working space of Experts, which goes through as many rows at a time as make so many choices.
const passChoices = 8192

// mixture is the state of Experts. A pass over some rows is a series of jobs:
//
//	routerLogits  tiles of rows × experts
//	routerChoice  each row's experts and their shares; the choices are then sorted by expert
//	expertInputs  each row goes to its places in that order, so that an expert's rows lie together
//	expertUps     tiles of gate, up and activation, of all the experts at once
//	expertDowns   tiles of down, likewise
//	expertSums    each row adds up its results
//
// A single row takes three rounds of the workers, since a job of one task runs on the caller.
type mixture struct {
	loops  *loops
	spaces []mixtureSpace

	*op.Experts
	first, rows int // of the pass
	routing
	routed, shared bank
	tiles          []expertTile
}

type mixtureSpace struct {
	routerSpace
	matMulSpace
}

// bank is the routed experts or the shared one, with a row of each buffer for every row that goes through an expert.
type bank struct {
	*op.FeedForward
	gateBias, upBias, downBias op.Tensor
	limit                      float32 // of the clamped SwiGLU, or 0

	ends         []int // where the rows of each expert end
	input, inner operand
	results      []float32
}

// expertTile is a task: some outputs of one expert for some of its rows.
type expertTile struct {
	*bank
	expert int
	patch  // its rows are those of the bank's buffers, and its columns the expert's own
}

func (k *kernels) Experts(args *op.Experts) error {
	m := &k.mixture
	m.Experts = args
	m.routed.FeedForward, m.shared.FeedForward = &args.Routed, &args.Shared
	m.routed.gateBias, m.routed.upBias, m.routed.downBias = args.GateBias, args.UpBias, args.DownBias
	m.routed.limit = args.Limit
	for m.first = 0; m.first < args.X.Rows; m.first += m.rows {
		m.rows = min(passChoices/args.Router.Active, args.X.Rows-m.first)
		m.pass(k.pool)
	}
	return nil
}

func (m *mixture) pass(p *pool) {
	m.route(p)
	m.routed.reserve(m.loops, len(m.choices), m.X.Cols)
	m.shared.ends = m.shared.ends[:0]
	if m.hasShared() {
		m.shared.ends = append(m.shared.ends, m.rows)
		m.shared.reserve(m.loops, m.rows, m.X.Cols)
	}
	p.run(m.rows, (*expertInputs)(m))
	m.cutTiles(p.workers(), m.Routed.Width, m.Shared.Width)
	p.run(len(m.tiles), (*expertUps)(m))
	m.cutTiles(p.workers(), m.X.Cols, m.X.Cols)
	p.run(len(m.tiles), (*expertDowns)(m))
	p.run(m.rows, (*expertSums)(m))
}

func (m *mixture) hasShared() bool { return m.Shared.Gate != nil }

// reserve sizes the buffers for so many rows.
func (b *bank) reserve(l *loops, rows, cols int) {
	b.input.loops, b.input.forms = l, formsFor(b.Gate)|formsFor(b.Up)
	b.inner.loops, b.inner.forms = l, formsFor(b.Down)
	b.input.reserve(rows, cols)
	b.inner.reserve(rows, b.Width)
	resize(&b.results, rows*cols)
}

// cutTiles lists the tasks of a product, whose experts have so many outputs. They come in the order of their weights in memory.
func (m *mixture) cutTiles(workers, routedOutputs, sharedOutputs int) {
	// With several tasks each, the workers finish together. A tile holds whole blocks, so that its task can round it.
	for cols := taskCols; ; cols /= 2 {
		m.tiles = m.routed.appendTiles(m.tiles[:0], routedOutputs, cols)
		m.tiles = m.shared.appendTiles(m.tiles, sharedOutputs, cols)
		if tiles := len(m.tiles); cols == blockCols || tiles >= 8*workers || tiles >= 4*workers && cols <= widePanels*lanes {
			return
		}
	}
}

func (b *bank) appendTiles(tiles []expertTile, outputs, cols int) []expertTile {
	first := 0
	for expert, end := range b.ends {
		for first < end {
			rows := bandRows(end - first)
			for col := 0; col < outputs; col += cols {
				tiles = append(tiles, expertTile{b, expert, patch{first: first, rows: rows, col: col, cols: min(cols, outputs-col)}})
			}
			first += rows
		}
	}
	return tiles
}

// normedRow returns row r of the pass under a norm, which may be off.
func (m *mixture) normedRow(s *mixtureSpace, r int, norm *op.Norm) []float32 {
	x := row(&m.X, m.first+r)
	if !norm.Weight.Present() {
		return x
	}
	m.loops.normalise(resize(&s.normed, len(x)), x, norm)
	return s.normed
}

type expertInputs mixture

func (j *expertInputs) do(r, worker int) {
	m, s := (*mixture)(j), &j.spaces[worker]
	x := m.normedRow(s, r, &m.Routed.Norm)
	choices := m.choicesOf(r)
	m.routed.input.set(choices[0].place, 0, x)
	for _, c := range choices[1:] {
		m.routed.input.copyRow(c.place, choices[0].place)
	}
	if m.hasShared() {
		x = m.normedRow(s, r, &m.Shared.Norm)
		m.shared.input.set(r, 0, x)
		m.sharedShares[r] = sharedShare(x, &m.SharedRouter)
	}
}

type expertUps mixture

func (m *expertUps) do(task, worker int) {
	t, s := &m.tiles[task], &m.spaces[worker].matMulSpace
	t.project(s, &s.gates, &t.input, t.Gate, &t.gateBias, t.Width)
	t.project(s, &s.sums, &t.input, t.Up, &t.upBias, t.Width)
	for r := range t.rows {
		gate, up := t.row(s.gates, r), t.row(s.sums, r)
		if t.limit != 0 {
			m.loops.clampedGate(gate, up, t.limit, m.Slope)
		} else {
			m.loops.activate(up, gate, up, m.Activation)
		}
		t.inner.set(t.first+r, t.col, up)
	}
}

// clampedGate sets up to gpt-oss's SwiGLU of gate and up. It spoils gate.
func (l *loops) clampedGate(gate, up []float32, limit, slope float32) {
	for i := range up {
		gate[i] = min(gate[i], limit)
		up[i] = max(min(up[i], limit), -limit) + 1
	}
	l.gate(up, gate, up, slope, 0)
}

type expertDowns mixture

func (m *expertDowns) do(task, worker int) {
	t, s := &m.tiles[task], &m.spaces[worker].matMulSpace
	t.project(s, &s.sums, &t.inner, t.Down, &t.downBias, m.X.Cols)
	for r := range t.rows {
		copy(t.results[(t.first+r)*m.X.Cols+t.col:], t.row(s.sums, r))
	}
}

// project sets sums to the tile of x times its expert's matrix in a stack, plus its bias. Each matrix has so many outputs.
func (t *expertTile) project(s *matMulSpace, sums *[]float32, x *operand, stack op.Resource, biases *op.Tensor, outputs int) {
	stacked := t.patch
	stacked.col += t.expert * op.StackedRows(outputs)
	var bias []float32
	if biases.Present() {
		bias = row(biases, t.expert)[t.col:]
	}
	x.multiply(&s.product, sums, stack.(*weight), bias, stacked)
}

type expertSums mixture

func (j *expertSums) do(r, worker int) {
	m, cols := (*mixture)(j), j.X.Cols
	sum := resize(&m.spaces[worker].normed, cols)
	clear(sum)
	for _, c := range m.choicesOf(r) {
		m.loops.mix(sum, m.routed.results[c.place*cols:], 1, c.share)
	}
	if m.hasShared() {
		to := sum
		if m.SharedOut.Present() {
			to = row(&m.SharedOut, m.first+r)
			clear(to)
		}
		m.loops.mix(to, m.shared.results[r*cols:], 1, m.sharedShares[r])
	}
	if out := row(&m.Out, m.first+r); m.Residual.Present() {
		m.loops.add(out, sum, row(&m.Residual, m.first+r))
	} else {
		copy(out, sum)
	}
}
