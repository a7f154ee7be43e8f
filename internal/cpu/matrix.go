package cpu

import "math"

// matrixLoops multiply in AMX's tile registers. A call sets them up and releases them, so that a goroutine may move to
// another thread between two calls, and no idle thread holds 8 kB of state.
//
// Quantised weights give the very bits of integerLoops. A tile multiplies bytes, so each input is split into a signed
// high digit and an unsigned low one, and 256 × the first sum + the second is the sum of the block.
//
// BF16 weights go through the tiles for any number of rows, since no vector loop rounds as they do. A panel has each row's
// pair of columns in one word. Each input is split into three bfloat16s that add up to it exactly.
type matrixLoops struct {
	splitDigits func(out *digitBlock, scales *float32, x *inputBlock, blocks int)
	tiling      // it lacks the formats whose blocks are split

	splitTerms func(out *termBlock, x *float32, blocks int)
	pairTile   func(*pairTile)
}

const (
	matrixRows = 16 // of a tile register
	// leastDigitRows are the fewest that fill enough of a tile for it to beat the vectors.
	leastDigitRows = 12
	// digitResults is the words in which a tile of digits passes its sums to the vectors: two pairs of tiles.
	digitResults = 4 * matrixRows * lanes

	bf16Terms = 3
	// pairBlocks of X stay in the second-level cache while a task's panels go by.
	pairBlocks = 32
	// streamedPairBlocks replace those where one tile has all the rows, since long runs read memory fastest.
	streamedPairBlocks = 128
	// pairAhead is how many bytes ahead a single tile prefetches its weights.
	pairAhead = 4096
)

type (
	digitBlock [2][blockCols]byte
	termBlock  [bf16Terms][blockCols]uint16
)

// matrixInput is X as the tiles take it.
type matrixInput struct {
	paddedBlocks int // from row to row: an odd number, so that a tile's rows do not all fall in one set of the cache
	digits       []digitBlock
	scales       []float32
	terms        []termBlock
}

func (in *matrixInput) reserve(f forms, rows, cols int) {
	in.paddedBlocks = cols/blockCols | 1
	if f&digitForm != 0 {
		// A tile that starts at the last row reads on past it.
		resize(&in.digits, (rows+matrixRows-1)*in.paddedBlocks)
		resize(&in.scales, len(in.digits))
	}
	if f&termForm != 0 {
		resize(&in.terms, rows*in.paddedBlocks)
	}
}

func (in *matrixInput) pointAtDigits(to *tile, r, block int) {
	at := r*in.paddedBlocks + block
	to.digits, to.scales, to.digitStride = &in.digits[at], &in.scales[at], in.paddedBlocks
}

// tileShapes is the operand of LDTILECFG.
type tileShapes struct {
	palette  byte
	_        [15]byte
	rowBytes [16]uint16
	rows     [16]byte
}

// pairTile adds the product of two panels with up to 32 rows to sums.
type pairTile struct {
	shapes              tileShapes
	sums                *float32
	x                   *termBlock
	w, secondW          *byte
	blocks, rows        int
	sumsStride, xStride int // in values and in blocks
	next                prefetching
}

// setRows shapes the registers: four of sums and two of terms, for the first 16 rows and the rest, then two of weights.
func (t *pairTile) setRows(rows int) {
	if t.rows == rows {
		return
	}
	upper := byte(min(rows, matrixRows))
	lower := byte(rows) - upper
	t.rows, t.shapes = rows, tileShapes{palette: 1, rows: [16]byte{upper, upper, lower, lower, upper, lower, lanes, lanes}}
	for i, n := range t.shapes.rows {
		if n > 0 {
			t.shapes.rowBytes[i] = cacheLine
		}
	}
}

func (p *product) bf16Pairs() {
	const blockBytes = 2 * lanes * blockCols
	t, rowBlocks, passes := &p.pairs, p.w.cols/blockCols, ceilDiv(p.rows, 2*matrixRows)
	t.sumsStride, t.xStride = p.stride(), p.x.paddedBlocks
	t.next.plan(p.w, passes)
	span := pairBlocks
	if passes == 1 {
		span = streamedPairBlocks
	}
	for b := 0; b < rowBlocks; b += span {
		t.blocks = min(span, rowBlocks-b)
		for i := 0; i < p.panels(); i += 2 {
			w := p.w.from(p.panel(i), b*blockCols)
			t.w, t.secondW = &w[0], &p.w.from(p.panel(i+1), b*blockCols)[0]
			switch {
			case passes == 1:
				t.next.ahead = address(w) + pairAhead
			case i+2 < p.panels():
				t.next.ahead = address(w) + 2*t.next.panelBytes
			default:
				t.next.ahead = address(p.w.from(p.panel(0), b*blockCols)) + uintptr(t.blocks*blockBytes)
			}
			for r := 0; r < p.rows; r += t.rows {
				t.setRows(min(2*matrixRows, p.rows-r))
				t.sums, t.x = &p.sums[r*t.sumsStride+i*lanes], &p.x.terms[(p.first+r)*t.xStride+b]
				p.loops.matrix.pairTile(t)
			}
		}
	}
}

// decodePairs fills out with a row of BF16 pairs, whose first word begins pairs.
func decodePairs(out []float32, pairs []uint32) {
	for i := 0; i < len(out); i += 2 {
		pair := pairs[i/2*lanes]
		out[i], out[i+1] = math.Float32frombits(pair<<16), math.Float32frombits(pair&^0xffff)
	}
}
