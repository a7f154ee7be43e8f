package cpu

import "github.com/weft/weft/internal/op"

// Quantised weights are multiplied in integers, by inputs rounded in blocks of 32.
//
// The inputs keep 15 bits. With the usual 8, the outliers of a trained model cost its logits
// several per cent; with 16, a block's sum could overflow once Q6_K's factors are folded in.
const (
	inputLimit = 1<<14 - 1
	// dotRows are too few to repay expanding a panel.
	dotRows = 2
	// dotCols bound the time that one call of dot takes.
	dotCols = 16384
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
	dot      byFormat // a format may be missing
	// wideDot, if there is one, takes widePanels at once. A core of a Xeon reads several streams faster than one.
	wideDot byFormat
	tiling
}

// byFormat has a loop for each of some formats.
type byFormat map[op.DType]func(*stretch)

// A tiling is a way to multiply many rows.
type tiling struct {
	expand       byFormat
	tile         func(*tile)
	rows, panels int // the most rows of a tile, and its panels: one or two
	blocks       int // of a panel that are expanded at once, and stay in the first-level cache
}

// stretch is consecutive blocks of a panel.
type stretch struct {
	header, block          *byte // the first block, and the header of its group
	blocks, left, perGroup int   // in all, from the first to the end of its group, and in a group

	offsets *float32 // dot adds to 16 sums of offsets; expand stores 16 for each block or half

	x            *inputBlock    // for dot
	totals, sums *float32       // for dot
	panelBytes   int            // for wideDot, whose sums and offsets follow each other
	expanded     *expandedBlock // for expand
}

// tile adds the product of expanded blocks with some rows to sums.
type tile struct {
	sums         *float32
	w, secondW   *expandedBlock
	blocks, rows int
	sumsStride   int
	split        bool // whether the scheme has a factor for each half of a block

	x       *inputBlock
	xStride int // in blocks

	// AMX takes these in place of x, and makes sums for a multiple of matrixRows.
	digits      *digitBlock
	scales      *float32
	digitStride int     // in blocks
	results     *uint32 // room for digitResults

	next prefetching // with AMX, a share for each 16 rows of a block
}

// prefetching spreads the reading of the next weights over the passes that tiles make through the current ones. For each
// block a tile prefetches some addresses, step apart from ahead on, and as many for a second panel.
type prefetching struct {
	ahead, step, panelBytes uintptr
	fetches                 int
}

func (p *prefetching) plan(w *weight, passes int) {
	bytes := ceilDiv(w.panelBytes, w.cols/blockCols*passes)
	p.fetches = ceilDiv(bytes, cacheLine)
	p.step, p.panelBytes = uintptr(ceilDiv(bytes, p.fetches)), uintptr(w.panelBytes)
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
	results             []uint32
	stretch             stretch
	tile                tile
}

// seek points s at some blocks of a panel.
func (s *stretch) seek(w *weight, panel, first, blocks int) {
	header, block := w.block(panel, first*blockCols)
	s.header, s.block = &header[0], &block[0]
	s.blocks, s.perGroup = blocks, w.groupCols/blockCols
	s.left = s.perGroup - first%s.perGroup
}

func (p *product) integers() {
	offsetSums := resize(&p.offsetSums, len(p.sums))
	hasOffsets := p.w.format.scheme.offsets > 0
	if hasOffsets {
		clear(offsetSums)
	}
	if p.rows <= dotRows {
		p.dots()
	} else {
		p.tiles()
	}
	if hasOffsets {
		p.loops.mix(p.sums, offsetSums, 1, -1)
	}
}

func (p *product) dots() {
	narrow, wide := p.loops.integer.dot[p.w.dtype], p.loops.integer.wideDot[p.w.dtype]
	totals, perBlock := p.x.rounded.totalsFor(p.w.format)
	run, rowBlocks := &p.stretch, p.w.cols/blockCols
	run.panelBytes = p.w.panelBytes
	for i, panels := 0, 0; i < p.panels(); i += panels {
		dot := wide
		if panels = widePanels; wide == nil || i+panels > p.panels() {
			dot, panels = narrow, 1
		}
		for r := range p.rows {
			at := r*p.stride() + i*lanes
			run.sums, run.offsets = &p.sums[at], &p.offsetSums[at]
			for b := 0; b < rowBlocks; b += run.blocks {
				run.seek(p.w, p.panel(i), b, min(dotCols/blockCols, rowBlocks-b))
				input := (p.first+r)*rowBlocks + b
				run.x, run.totals = &p.x.rounded.blocks[input], &totals[input*perBlock]
				dot(run)
			}
		}
	}
}
