package cpu

import (
	"encoding/binary"

	"github.com/weft/weft/internal/op"
)

const (
	lanes     = 16 // rows in a panel
	blockCols = 32 // columns in a block of a quantised panel
	quads     = blockCols / 4
)

// A format is the layout of a quantised panel. Every field is stored for all 16 rows side by side.
//
// A panel is a run of groups, and a group is a header followed by blocks. A block is its factors,
// then the planes that hold the low and the high bits of its unsigned codes. A plane of b bits is
// b words of 32 bits a row. Quad q, the codes of columns 4q to 4q+3, has one in each byte of word
// q%b, from bit b×(q/b) up. So one shift and one mask of a vector yield four columns of every row.
type format struct {
	scheme    scheme
	low, high int // bits in the planes
	zero      int // the code for 0, where the scheme does not store it

	// codes extracts block b from one row's group as the file stores it.
	codes func(q *[quads]uint32, group []byte, b int)
	// scaleAt is where the file's group has its float16 fields, which make up the header.
	scaleAt int
	// factors extracts the two factor bytes of block b, where the scheme has them.
	factors func(group []byte, b int) (first, second byte)
}

// A scheme says how a header (d, m) and factors (a, b) turn a code q into a weight.
type scheme int

const (
	scaled      scheme = iota // d × (q − zero)
	shifted                   // d × q + m
	zeroed                    // d × (q − m), with m a byte
	twoLevel                  // d×a × q − m×b
	splitSigned               // d×a × (q − zero) for the first 16 columns, and b in place of a for the rest
	splitNibble               // d×(a&15) × q − m×(a>>4), and likewise b
)

// headerSize is the bytes that one row has in a header.
var headerSize = [...]int{scaled: 2, shifted: 4, zeroed: 3, twoLevel: 4, splitSigned: 2, splitNibble: 4}

func (f *format) headerBytes() int { return lanes * headerSize[f.scheme] }

func (f *format) factorBytes() int {
	if f.factors == nil {
		return 0
	}
	return lanes * 2
}

func (f *format) blockBytes() int { return f.factorBytes() + lanes*4*(f.low+f.high) }

var formats = [op.AWQ + 1]*format{
	op.Q8_0: {scheme: scaled, low: 8, zero: 128, codes: codesQ80},
	op.Q4_0: {scheme: scaled, low: 4, zero: 8, codes: codesQ40},
	op.Q4_1: {scheme: shifted, low: 4, codes: codesQ41},
	op.Q5_0: {scheme: scaled, low: 4, high: 1, zero: 16, codes: codesQ50},
	op.Q5_1: {scheme: shifted, low: 4, high: 1, codes: codesQ51},
	op.Q2_K: {scheme: splitNibble, low: 2, codes: codesQ2K, scaleAt: 80, factors: factorsQ2K},
	op.Q3_K: {scheme: splitSigned, low: 2, high: 1, zero: 4, codes: codesQ3K, scaleAt: 108, factors: factorsQ3K},
	op.Q4_K: {scheme: twoLevel, low: 4, codes: codesQ4K, factors: factorsQ4K},
	op.Q5_K: {scheme: twoLevel, low: 4, high: 1, codes: codesQ5K, factors: factorsQ4K},
	op.Q6_K: {scheme: splitSigned, low: 4, high: 2, zero: 32, codes: codesQ6K, scaleAt: 208, factors: factorsQ6K},
	op.AWQ:  {scheme: zeroed, low: 4},
}

const eachByte = 0x01010101

func word(b []byte, i int) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }

// field sets q to the bits from shift up of 32 consecutive bytes.
func field(q *[quads]uint32, from []byte, shift, bits int) {
	*q = [quads]uint32{}
	addField(q, from, shift, bits, 0)
}

// addField is field for the bits of a code from bit at up.
func addField(q *[quads]uint32, from []byte, shift, bits, at int) {
	from, mask := from[:blockCols], uint32(1<<bits-1)*eachByte
	for i := range q {
		q[i] |= word(from, i) >> (shift & 7) & mask << (at & 7)
	}
}

// nibbles reads 16 bytes that hold the first 16 codes in their low halves.
func nibbles(q *[quads]uint32, from []byte) {
	for i := range quads / 2 {
		w := word(from, i)
		q[i], q[i+quads/2] = w&(15*eachByte), w>>4&(15*eachByte)
	}
}

// addFifthBits takes bit 4 of code i from bit i of bits.
func addFifthBits(q *[quads]uint32, bits uint32) {
	const spread = 1 | 1<<7 | 1<<14 | 1<<21 // moves bit i of a nibble to the bottom of byte i
	for i := range q {
		q[i] |= bits >> (4 * i) & 15 * spread & eachByte << 4
	}
}

func codesQ80(q *[quads]uint32, g []byte, _ int) {
	g = g[2:][:blockCols]
	for i := range q {
		q[i] = word(g, i) ^ 128*eachByte
	}
}

func codesQ40(q *[quads]uint32, g []byte, _ int) { nibbles(q, g[2:]) }
func codesQ41(q *[quads]uint32, g []byte, _ int) { nibbles(q, g[4:]) }
func codesQ51(q *[quads]uint32, g []byte, _ int) { codesQ50(q, g[2:], 0) }

func codesQ50(q *[quads]uint32, g []byte, _ int) {
	nibbles(q, g[6:])
	addFifthBits(q, word(g[2:], 0))
}

func codesQ2K(q *[quads]uint32, g []byte, b int) { field(q, g[16+b/4*32:], b%4*2, 2) }

func codesQ3K(q *[quads]uint32, g []byte, b int) {
	field(q, g[32+b/4*32:], b%4*2, 2)
	addField(q, g, b, 1, 2)
}

func codesQ4K(q *[quads]uint32, g []byte, b int) { field(q, g[16+b/2*32:], b%2*4, 4) }

func codesQ5K(q *[quads]uint32, g []byte, b int) {
	field(q, g[48+b/2*32:], b%2*4, 4)
	addField(q, g[16:], b, 1, 4)
}

func codesQ6K(q *[quads]uint32, g []byte, b int) {
	field(q, g[b/4*64+b%2*32:], b%4/2*4, 4)
	addField(q, g[128+b/4*32:], b%4*2, 2, 4)
}

func factorsQ2K(g []byte, b int) (first, second byte) { return g[2*b], g[2*b+1] }
func factorsQ6K(g []byte, b int) (first, second byte) { return g[192+2*b], g[193+2*b] }

func factorsQ3K(g []byte, b int) (first, second byte) {
	factor := func(i int) byte { return g[96+i%8]>>(i/8*4)&15 | g[104+i%4]>>(i/4*2)&3<<4 - 32 }
	return factor(2 * b), factor(2*b + 1)
}

func factorsQ4K(g []byte, b int) (first, second byte) {
	s := g[4:16]
	if b < 4 {
		return s[b] & 63, s[b+4] & 63
	}
	return s[b+4]&15 | s[b-4]>>6<<4, s[b+4]>>4 | s[b]>>6<<4
}

// putCodes stores one row's codes in the planes of a block.
func (f *format) putCodes(planes []uint32, lane int, q *[quads]uint32) {
	putPlane(planes[lane:], f.low, q, 0)
	if f.high > 0 {
		putPlane(planes[f.low*lanes+lane:], f.high, q, f.low)
	}
}

func putPlane(plane []uint32, bits int, q *[quads]uint32, from int) {
	mask := uint32(1<<bits-1) * eachByte
	for w := range bits {
		var packed uint32
		for i := w; i < quads; i += bits {
			packed |= q[i&7] >> (from & 7) & mask << ((i - w) & 7)
		}
		plane[w*lanes] = packed
	}
}

// quad returns quad q of one row of a block.
func (f *format) quad(planes []uint32, lane, q int) uint32 {
	codes := planeQuad(planes[lane:], f.low, q)
	if f.high > 0 {
		codes |= planeQuad(planes[f.low*lanes+lane:], f.high, q) << f.low
	}
	return codes
}

func planeQuad(plane []uint32, bits, q int) uint32 {
	w := q & (bits - 1)
	return plane[w*lanes] >> ((q - w) & 7) & (uint32(1<<(bits&15)-1) * eachByte)
}

// affine returns the terms of weight = scale × (code − zero) − offset for 16 columns of a row.
func (f *format) affine(header, block []byte, lane, half int) (scale float32, zero int, offset float32) {
	d := fromHalf(view[uint16](header)[lane])
	m := func() float32 { return fromHalf(view[uint16](header)[lanes+lane]) }
	switch f.scheme {
	case shifted:
		return d, 0, -m()
	case zeroed:
		return d, int(header[2*lanes+lane]), 0
	case twoLevel:
		return d * float32(block[lane]), 0, m() * float32(block[lanes+lane])
	case splitSigned:
		return d * float32(int8(block[half*lanes+lane])), f.zero, 0
	case splitNibble:
		a := block[half*lanes+lane]
		return d * float32(a&15), 0, m() * float32(a>>4)
	default:
		return d, f.zero, 0
	}
}

// decode writes the 32 weights that one row has in a block to out, stride apart.
func (f *format) decode(out []float32, stride int, header, block []byte, lane int) {
	planes := view[uint32](block[f.factorBytes():f.blockBytes()])
	for half := range 2 {
		scale, zero, offset := f.affine(header, block, lane, half)
		for q := half * quads / 2; q < (half+1)*quads/2; q++ {
			codes := f.quad(planes, lane, q)
			for i := range 4 {
				out[(4*q+i)*stride] = scale*float32(int(byte(codes))-zero) - offset
				codes >>= 8
			}
		}
	}
}
