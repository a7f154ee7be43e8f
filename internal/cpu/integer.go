package cpu

import "github.com/weft/weft/internal/op"

// Quantised weights are multiplied in integers, by inputs rounded in blocks of 32.
//
// The inputs keep 15 bits. With the usual 8, the outliers of a trained model cost its logits
// several per cent; with 16, a block's sum could overflow once Q6_K's factors are folded in.
const (
	inputLimit = 1<<14 - 1
	tileRows   = 4
	// dotRows are too few to repay expanding a panel.
	dotRows = 2
	// expandCols of a panel are expanded at once, and stay in the first-level cache.
	expandCols = 512
	// dotCols bound the time that one call of dot takes.
	dotCols = 16384
	// streamAhead is how many bytes ahead a loop prefetches weights that it reads once.
	streamAhead = 2048
)

// inputBlock is 32 inputs as scale × code. The order of the codes is the assembly's own.
//
//nolint:unused // the assembly reads and writes the fields
type inputBlock struct {
	codes [blockCols]int16
	scale float32
	sums  [3]int32 // of the codes, where the assembly needs them: the first 16, the last 16 and all
}

// expandedBlock is a block of a panel in a form that is the same for all formats: weight =
// scale × code − offset. The order of the codes is the assembly's own.
//
//nolint:unused // the assembly reads and writes the fields
type expandedBlock struct {
	codes  [blockCols * lanes]int16
	scales [lanes]float32
}

// integerLoops multiply quantised panels. A row or two go through dot; more go through expand and
// then tile, which share the cost of decoding. Both ways do the same arithmetic, for each lane:
//
//	for b := range blocks {
//		var sum int32
//		for i := range 32 {
//			sum += int32(w[b].codes[i]) * int32(x[b].codes[i])
//		}
//		sums += float32(sum) * w[b].scale * x[b].scale
//		offsets += w[b].offset * totals[b]
//	}
//
// The product is sums − offsets. Only some schemes have offsets, and splitNibble has one for each
// half of a block. NEON also scales each half of a split block apart.
type integerLoops struct {
	// quantise rounds x, and sets the totals of each block and of each half as rounded.
	quantise func(out *inputBlock, totals, halfTotals, x *float32, blocks int)
	tile     func(*tile)
	formats  map[op.DType]*formatLoops // a format may be missing
}

// formatLoops are the integer loops that depend on the format.
type formatLoops struct{ dot, expand func(*stretch) }

// stretch is consecutive blocks of a panel.
type stretch struct {
	header, block          *byte // the first block, and the header of its group
	blocks, left, perGroup int   // in all, from the first to the end of its group, and in a group

	offsets *float32 // dot adds to 16 sums of offsets; expand stores 16 for each block or half

	x            *inputBlock    // for dot
	totals, sums *float32       // for dot
	expanded     *expandedBlock // for expand
}

// tile is the product of expanded blocks with one to tileRows rows, each taskCols apart in sums.
type tile struct {
	sums                  *float32
	w                     *expandedBlock
	x                     *inputBlock
	blocks, rows, xStride int  // the stride is in blocks
	split                 bool // whether the scheme has a factor for each half of a block

	// The tile prefetches four addresses a block, step apart, and leaves ahead past the last.
	ahead, step uintptr
}

// roundedInput is X as the integer loops take it.
type roundedInput struct {
	blocks             []inputBlock
	totals, halfTotals []float32
}

func (in *roundedInput) resize(values int) {
	resize(&in.blocks, values/blockCols)
	resize(&in.totals, values/blockCols)
	resize(&in.halfTotals, 2*values/blockCols)
}

// set rounds x, whose first value is number at of X.
func (in *roundedInput) set(l *integerLoops, at int, x []float32) {
	for i := 0; i < len(x); i += dotCols {
		b := (at + i) / blockCols
		l.quantise(&in.blocks[b], &in.totals[b], &in.halfTotals[2*b], &x[i], min(dotCols, len(x)-i)/blockCols)
	}
}

// totalsFor returns the totals that a format's offsets multiply, and how many a block has.
func (in *roundedInput) totalsFor(f *format) (totals []float32, perBlock int) {
	if f.scheme.offsets == 2 {
		return in.halfTotals, 2
	}
	return in.totals, f.scheme.offsets
}

type integerSpace struct {
	offsetSums, offsets []float32
	expanded            []expandedBlock
	stretch             stretch
	tile                tile
}

// seek points s at up to limit columns of a panel, from col on.
func (s *stretch) seek(w *weight, panel, col, limit int) {
	header, block := w.block(panel, col)
	s.header, s.block = &header[0], &block[0]
	s.blocks, s.perGroup = min(limit, w.cols-col)/blockCols, w.groupCols/blockCols
	s.left = s.perGroup - col%w.groupCols/blockCols
}

// integerProduct adds the product of some panels with rows of X, from first on, to sums.
func (m *operand) integerProduct(s *matMulSpace, sums []float32, w *weight, first, panel, panels int) {
	rows, offsetSums := len(sums)/taskCols, resize(&s.offsetSums, len(sums))
	_, perBlock := m.rounded.totalsFor(w.format)
	if perBlock > 0 {
		clear(offsetSums)
	}
	for i := range panels {
		if rows > dotRows {
			m.tilePanel(s, sums[i*lanes:], offsetSums[i*lanes:], w, first, panel+i)
			continue
		}
		for r := range rows {
			at := r*taskCols + i*lanes
			m.dotPanel(s, sums[at:], offsetSums[at:], w, first+r, panel+i)
		}
	}
	if perBlock > 0 {
		m.loops.mix(sums, offsetSums, 1, -1)
	}
}

func (m *operand) dotPanel(s *matMulSpace, sums, offsetSums []float32, w *weight, row, panel int) {
	totals, perBlock := m.rounded.totalsFor(w.format)
	run := &s.stretch
	for col := 0; col < w.cols; col += dotCols {
		b := (row*w.cols + col) / blockCols
		run.seek(w, panel, col, dotCols)
		run.x, run.totals, run.sums, run.offsets = &m.rounded.blocks[b], &totals[b*perBlock], &sums[0], &offsetSums[0]
		w.integer.dot(run)
	}
}

func (m *operand) tilePanel(s *matMulSpace, sums, offsetSums []float32, w *weight, first, panel int) {
	totals, perBlock := m.rounded.totalsFor(w.format)
	rows, rowBlocks := ceilDiv(len(sums), taskCols), w.cols/blockCols
	run, t := &s.stretch, &s.tile
	offsets := resize(&s.offsets, (rowBlocks*perBlock+1)*lanes)
	run.expanded = &resize(&s.expanded, expandCols/blockCols)[0]
	t.w, t.xStride, t.split = run.expanded, rowBlocks, w.format.scheme.split
	// Between them, the tiles of one stretch prefetch the next.
	blockBytes, data := w.panelBytes/rowBlocks, address(w.from(panel, 0))
	t.step = uintptr(ceilDiv(blockBytes, 4*ceilDiv(rows, tileRows)))
	for b := 0; b < rowBlocks; b += run.blocks {
		run.seek(w, panel, b*blockCols, expandCols)
		run.offsets = &offsets[b*perBlock*lanes]
		w.integer.expand(run)
		t.blocks, t.ahead = run.blocks, data+uintptr((b+run.blocks)*blockBytes)
		for r := 0; r < rows; r += tileRows {
			t.sums, t.x, t.rows = &sums[r*taskCols], &m.rounded.blocks[(first+r)*rowBlocks+b], min(tileRows, rows-r)
			m.loops.integer.tile(t)
		}
	}
	if depth := rowBlocks * perBlock; depth > 0 {
		s.product = floatProduct{
			out: offsetSums, x: totals[first*depth:], w: view[byte](offsets), dtype: op.F32,
			rows: rows, depth: depth, panels: 1, outStride: taskCols, xStride: depth, step: 4 * lanes,
		}
		m.loops.floatProduct(&s.product)
	}
}
