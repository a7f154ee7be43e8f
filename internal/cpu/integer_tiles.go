package cpu

import "github.com/weft/weft/internal/op"

// spanInputs is about how many input blocks stay in the second-level cache while a task's panels go by.
const spanInputs = 2048

// tiler is the integer product of many rows. It takes the columns a span at a time, and within a span, a few panels at
// a time. It expands a stretch of those and multiplies it by all the rows, which meanwhile prefetch the next stretch.
type tiler struct {
	*product
	how       *tiling
	expand    func(*stretch)
	rowBlocks int
	from, to  int // the blocks of the current span

	totals   []float32
	perBlock int // offsets
}

func (p *product) tiles() {
	t := tiler{product: p, how: &p.loops.integer.tiling, rowBlocks: p.w.cols / blockCols}
	t.totals, t.perBlock = p.x.rounded.totalsFor(p.w.format)
	passes := ceilDiv(p.rows, t.how.rows)
	if matrix := p.loops.matrix; matrix != nil && p.rows >= leastDigitRows && matrix.expand[p.w.dtype] != nil {
		t.how, passes = &matrix.tiling, ceilDiv(p.rows, matrixRows)
		p.tile.results = &resize(&p.results, digitResults)[0]
	}
	t.expand = t.how.expand[p.w.dtype]
	expanded := resize(&p.expanded, t.how.panels*t.how.blocks)
	p.tile.w, p.tile.secondW = &expanded[0], &expanded[len(expanded)-t.how.blocks]
	p.tile.sumsStride, p.tile.xStride, p.tile.split = p.stride(), t.rowBlocks, p.w.format.scheme.split
	p.tile.next.plan(p.w, passes)

	for span := roundUp(spanInputs/p.rows, t.how.blocks); t.from < t.rowBlocks; t.from = t.to {
		t.to = min(t.from+span, t.rowBlocks)
		for i := 0; i < p.panels(); i += widePanels {
			t.multiplyPanels(i, min(widePanels, p.panels()-i))
		}
	}
}

// multiplyPanels does the span for up to widePanels, whose offsets then make one float product.
func (t *tiler) multiplyPanels(first, panels int) {
	depth := (t.to - t.from) * t.perBlock
	offsets := resize(&t.offsets, widePanels*depth*lanes+1)
	for i := 0; i < panels; i += t.how.panels {
		for b := t.from; b < t.to; b += t.how.blocks {
			run := &t.stretch
			for j := range t.how.panels {
				run.seek(t.w, t.panel(first+i+j), b, min(t.how.blocks, t.to-b))
				run.expanded, run.offsets = &t.expanded[j*t.how.blocks], &offsets[((i+j)*depth+(b-t.from)*t.perBlock)*lanes]
				t.expand(run)
			}
			t.multiplyStretch(first+i, b, run.blocks)
		}
	}
	if depth > 0 {
		t.floats = floatProduct{
			out: t.offsetSums[first*lanes:], x: t.totals[(t.first*t.rowBlocks+t.from)*t.perBlock:], w: view[byte](offsets), dtype: op.F32,
			rows: t.rows, depth: depth, panels: panels,
			outStride: t.stride(), xStride: t.rowBlocks * t.perBlock, step: 4 * lanes, panelStride: 4 * lanes * depth,
		}
		t.loops.floatProduct(&t.floats)
	}
}

// multiplyStretch multiplies the blocks that have been expanded, from block b of the patch's panel i.
func (t *tiler) multiplyStretch(i, b, blocks int) {
	tile := &t.tile
	tile.blocks, tile.next.ahead = blocks, t.nextStretch(i, b+blocks)
	for r := 0; r < t.rows; r += tile.rows {
		tile.rows = tileRows(t.rows-r, t.how.rows)
		tile.sums, tile.x = &t.sums[r*tile.sumsStride+i*lanes], &t.x.rounded.blocks[(t.first+r)*t.rowBlocks+b]
		if t.x.forms&digitForm != 0 {
			t.x.pointAtDigits(tile, t.first+r, b)
		}
		t.how.tile(tile)
	}
}

// nextStretch returns the address of the weights that follow those before block b of the patch's panel i. After the last,
// they are most likely those of the next task.
func (t *tiler) nextStretch(i, b int) uintptr {
	switch {
	case b < t.to:
	case i+t.how.panels < t.panels():
		i, b = i+t.how.panels, t.from
	case b < t.rowBlocks:
		i = 0
	default:
		i, b = t.panels(), 0
	}
	return address(t.w.from(t.panel(0), 0)) + uintptr(i*t.w.panelBytes+b*t.w.panelBytes/t.rowBlocks)
}
