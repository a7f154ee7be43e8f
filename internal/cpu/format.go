package cpu

import (
	"encoding/binary"

	"github.com/weft/weft/internal/op"
)

const (
	lanes     = 16 // rows in a panel
	blockCols = 32 // columns in a block of a quantised panel
)

// A format is the layout of a quantised panel. Every field is stored for all 16 rows side by side.
//
// A panel is a run of groups, and a group is a header followed by blocks. A block is its factors,
// then the planes that hold the low and the high bits of its unsigned codes. A plane of b bits is
// b words of 32 bits a row. Quad q, the codes of columns 4q to 4q+3, has one in each byte of word
// q%b, from bit b×(q/b) up. So one shift and one mask of a vector yield four columns of every row.
type format struct {
	scheme    scheme
	low, high int  // bits in the planes
	zero      byte // the code for 0, where the scheme does not store it

	// codes extracts block b from one row's group as the file stores it.
	codes func(q *codes, group []byte, b int)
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

// split reports whether each half of a block has a factor of its own.
func (f *format) split() bool { return f.scheme == splitSigned || f.scheme == splitNibble }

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

// codes holds a byte for each of the 32 codes of a row's block, so that eight move at once.
type codes [blockCols / 8]uint64

const eachByte = 0x0101010101010101

func word(b []byte, i int) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }

// field sets q to the bits from shift up of 32 consecutive bytes.
func field(q *codes, from []byte, shift, bits int) {
	*q = codes{}
	addField(q, from, shift, bits, 0)
}

// addField is field for the bits of a code from bit at up.
func addField(q *codes, from []byte, shift, bits, at int) {
	f, mask, le := (*[blockCols]byte)(from), uint64(1<<bits-1)*eachByte, binary.LittleEndian
	shift, at = shift&7, at&7
	q[0] |= le.Uint64(f[0:]) >> shift & mask << at
	q[1] |= le.Uint64(f[8:]) >> shift & mask << at
	q[2] |= le.Uint64(f[16:]) >> shift & mask << at
	q[3] |= le.Uint64(f[24:]) >> shift & mask << at
}

// nibbles reads 16 bytes that hold the first 16 codes in their low halves.
func nibbles(q *codes, from []byte) {
	const mask = 15 * eachByte
	a, b := binary.LittleEndian.Uint64(from), binary.LittleEndian.Uint64(from[8:])
	*q = codes{a & mask, b & mask, a >> 4 & mask, b >> 4 & mask}
}

// addFifthBits takes bit 4 of code i from bit i of four bytes.
func addFifthBits(q *codes, from []byte) {
	for i, bits := range from[:len(q)] {
		own := uint64(bits) * eachByte & 0x8040201008040201  // byte j keeps bit j
		q[i] |= (own + 0x7f*eachByte) >> 3 & (16 * eachByte) // which carries into its top bit
	}
}

func codesQ80(q *codes, g []byte, _ int) {
	for i := range q {
		q[i] = binary.LittleEndian.Uint64(g[2+8*i:]) ^ 128*eachByte
	}
}

func codesQ40(q *codes, g []byte, _ int) { nibbles(q, g[2:]) }
func codesQ41(q *codes, g []byte, _ int) { nibbles(q, g[4:]) }
func codesQ51(q *codes, g []byte, _ int) { codesQ50(q, g[2:], 0) }

func codesQ50(q *codes, g []byte, _ int) {
	nibbles(q, g[6:])
	addFifthBits(q, g[2:])
}

func codesQ2K(q *codes, g []byte, b int) { field(q, g[16+b/4*32:], b%4*2, 2) }

func codesQ3K(q *codes, g []byte, b int) {
	field(q, g[32+b/4*32:], b%4*2, 2)
	addField(q, g, b, 1, 2)
}

func codesQ4K(q *codes, g []byte, b int) { field(q, g[16+b/2*32:], b%2*4, 4) }

func codesQ5K(q *codes, g []byte, b int) {
	field(q, g[48+b/2*32:], b%2*4, 4)
	addField(q, g[16:], b, 1, 4)
}

func codesQ6K(q *codes, g []byte, b int) {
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
func (f *format) putCodes(planes []uint32, lane int, q *codes) {
	putPlane(planes[lane:], f.low, q, 0)
	if f.high > 0 {
		putPlane(planes[f.low*lanes+lane:], f.high, q, f.low)
	}
}

// putPlane stores the bits of each code from bit from up.
func putPlane(plane []uint32, bits int, q *codes, from int) {
	put := func(w int, two uint64) { plane[w*lanes], plane[(w+1)*lanes] = uint32(two), uint32(two>>32) }
	mask := uint64(1<<(bits&15)-1) * eachByte
	from &= 7
	a, b, c, d := q[0]>>from&mask, q[1]>>from&mask, q[2]>>from&mask, q[3]>>from&mask
	switch bits {
	case 8:
		put(0, a)
		put(2, b)
		put(4, c)
		put(6, d)
	case 4:
		put(0, a|c<<4)
		put(2, b|d<<4)
	case 2:
		put(0, a|b<<2|c<<4|d<<6)
	default:
		two := a | b<<2 | c<<4 | d<<6
		plane[0] = uint32(two | two>>32<<1)
	}
}

// getCodes undoes putCodes.
func (f *format) getCodes(q *codes, planes []uint32, lane int) {
	*q = codes{}
	addPlane(q, planes[lane:], f.low, 0)
	if f.high > 0 {
		addPlane(q, planes[f.low*lanes+lane:], f.high, f.low)
	}
}

func addPlane(q *codes, plane []uint32, bits, at int) {
	mask := uint64(1<<(bits&15)-1) * eachByte
	for i := range q {
		w := 2 * i & (bits - 1)
		two := uint64(plane[w*lanes])
		if bits == 1 {
			two |= two >> 1 << 32
		} else {
			two |= uint64(plane[(w+1)*lanes]) << 32
		}
		q[i] |= two >> ((2*i - w) & 7) & mask << (at & 7)
	}
}

// affine returns the terms of weight = scale × (code − zero) − offset for 16 columns of a row.
func (f *format) affine(header, block []byte, lane, half int) (scale float32, zero byte, offset float32) {
	d := fromHalf(view[uint16](header)[lane])
	m := func() float32 { return fromHalf(view[uint16](header)[lanes+lane]) }
	switch f.scheme {
	case shifted:
		return d, 0, -m()
	case zeroed:
		return d, header[2*lanes+lane], 0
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

// decode sets out to the weights that one row has in a block.
func (f *format) decode(out *[blockCols]float32, header, block []byte, lane int) {
	var q codes
	f.getCodes(&q, view[uint32](block[f.factorBytes():]), lane)
	scale, zero, offset := f.affine(header, block, lane, 0)
	for i, eight := range q {
		if i == len(q)/2 && f.split() {
			scale, zero, offset = f.affine(header, block, lane, 1)
		}
		value := func(shift int) float32 { return scale*codeValues[int(byte(eight>>shift))+255-int(zero)] - offset }
		*(*[8]float32)(out[8*i:]) = [8]float32{value(0), value(8), value(16), value(24), value(32), value(40), value(48), value(56)}
	}
}

// codeValues has each difference of two bytes, from −255 up: a load is cheaper than a conversion.
var codeValues = func() (values [511]float32) {
	for i := range values {
		values[i] = float32(i - 255)
	}
	return values
}()
