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
	scheme    *scheme // turns the codes into weights
	low, high int     // bits in the planes
	zero      byte    // the code for 0, where the scheme does not store it

	// A file of GGUF blocks is read with the next four. Each of its blocks becomes one row of a group.

	// codes extracts block b from one row's group as the file stores it.
	codes func(q *codes, group []byte, b int)
	// scaleAt is where the file's group has the fields that make up the header.
	scaleAt int
	// factors extracts the two factor bytes of block b, where the scheme has them.
	factors func(group []byte, b int) (first, second byte)
	// factor replaces factors where a block has only one.
	factor func(group []byte, b int) byte

	// fill replaces those four for a file that is laid out in some other way. It fills the first rows of a panel.
	fill func(r *repack, panel, rows int)

	// decodeKept replaces the scheme and the planes where fill keeps the file's blocks. It decodes one to the start of out.
	decodeKept func(out []float32, block []byte)
}

// formats has a row for each quantised type but FP8, which the float loops read. The row is all that a type needs. Integer loops in
// assembly make it faster, and without them its weights are decoded to floats.
var formats = map[op.DType]*format{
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
	op.AWQ:  {scheme: zeroed, low: 4, fill: (*repack).awq},

	op.MXFP4:  {scheme: powerOfTwoLevels, low: 4, codes: codesMXFP4},
	op.IQ4_NL: {scheme: scaledLevels, low: 4, codes: codesQ40},
	op.IQ4_XS: {scheme: factoredLevels, low: 4, codes: codesIQ4XS, factor: factorIQ4XS},

	op.IQ2_XXS: gridFormat(readIQ2XXS),
	op.IQ2_XS:  gridFormat(readIQ2XS),
	op.IQ2_S:   gridFormat(readIQ2S),
	op.IQ3_XXS: gridFormat(readIQ3XXS),
	op.IQ3_S:   gridFormat(readIQ3S),

	op.NVFP4_B256: {scheme: splitE2M1, low: 4, codes: codesNVFP4, factors: factorsNVFP4},
}

func (f *format) headerBytes() int { return lanes * f.scheme.headerSize }

func (f *format) factorBytes() int {
	switch {
	case f.factors != nil:
		return lanes * 2
	case f.factor != nil:
		return lanes
	}
	return 0
}

func (f *format) blockBytes() int { return f.factorBytes() + lanes*4*(f.low+f.high) }

// codes holds a byte for each of the 32 codes of a row's block, so that eight move at once.
type codes [blockCols / 8]uint64

const eachByte = 0x0101010101010101

func word(b []byte, i int) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }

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

// getCodes sets q to one row's codes in a block.
func (f *format) getCodes(q *codes, block []byte, lane int) {
	planes := view[uint32](block[f.factorBytes():])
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
