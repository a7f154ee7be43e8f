package cpu

import "github.com/weft/weft/internal/op"

// operand is the left side of products, in the forms that their weights take.
type operand struct {
	loops *loops
	forms forms // those that set keeps
	cols  int

	floats    []float32 // ownFloats, or someone else's
	ownFloats []float32
	rounded   roundedInput
	matrixInput
}

// forms is a set of the forms of an operand.
type forms uint8

const (
	floatForm forms = 1 << iota
	roundedForm
	digitForm // made from the rounded one
	termForm
)

// formsFor returns the form that a weight takes, and none if it is nil.
func formsFor(r op.Resource) forms {
	w, ok := r.(*weight)
	switch {
	case !ok:
		return 0
	case w.method == asIntegers:
		return roundedForm
	case w.method == asPairs:
		return termForm
	}
	return floatForm
}

// tileCols returns how many outputs the best loop makes at once, for so many rows.
func (m *operand) tileCols(rows int) int {
	switch {
	case m.forms&floatForm != 0:
		return widePanels * lanes
	case m.forms&termForm != 0 || rows > dotRows:
		return 2 * lanes
	case m.loops.integer.wideDot != nil:
		return widePanels * lanes
	}
	return lanes
}

// reserve makes room for so many rows in each form.
func (m *operand) reserve(rows, cols int) {
	m.cols = cols
	if m.forms&floatForm != 0 {
		m.floats = resize(&m.ownFloats, rows*cols)
	}
	if m.forms&roundedForm != 0 {
		m.rounded.resize(rows * cols)
		if m.loops.matrix != nil && rows >= leastDigitRows {
			m.forms |= digitForm
		}
	}
	m.matrixInput.reserve(m.forms, rows, cols)
}

// set stores x in row r, from a column on. Unless there are only floats, x is whole blocks.
func (m *operand) set(r, col int, x []float32) {
	if m.forms&floatForm != 0 {
		copy(m.floats[r*m.cols+col:], x)
	}
	for i := 0; i < len(x); i += dotCols {
		blocks := min(dotCols, len(x)-i) / blockCols
		b, padded := (r*m.cols+col+i)/blockCols, r*m.paddedBlocks+(col+i)/blockCols
		if in := &m.rounded; m.forms&roundedForm != 0 {
			m.loops.integer.quantise(&in.blocks[b], &in.totals[b], &in.halfTotals[2*b], &x[i], blocks)
		}
		if m.forms&digitForm != 0 {
			m.loops.matrix.splitDigits(&m.digits[padded], &m.scales[padded], &m.rounded.blocks[b], blocks)
		}
		if m.forms&termForm != 0 {
			m.loops.matrix.splitTerms(&m.terms[padded], &x[i], blocks)
		}
	}
}

// copyRow is quicker than setting the same values again.
func (m *operand) copyRow(to, from int) {
	if m.forms&floatForm != 0 {
		copyRow(m.floats, m.cols, to, from)
	}
	if blocks := m.cols / blockCols; m.forms&roundedForm != 0 {
		copyRow(m.rounded.blocks, blocks, to, from)
		copyRow(m.rounded.totals, blocks, to, from)
		copyRow(m.rounded.halfTotals, 2*blocks, to, from)
	}
	if m.forms&digitForm != 0 {
		copyRow(m.digits, m.paddedBlocks, to, from)
		copyRow(m.scales, m.paddedBlocks, to, from)
	}
	if m.forms&termForm != 0 {
		copyRow(m.terms, m.paddedBlocks, to, from)
	}
}

func copyRow[T any](rows []T, width, to, from int) { copy(rows[to*width:][:width], rows[from*width:]) }
