package cpu

import "encoding/binary"

// This file reads the codes and factors out of GGUF blocks.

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

// nibble reads number i of some nibbles that lie in order, the first in a byte's low half.
func nibble(from []byte, i int) byte { return from[i/2] >> (i % 2 * 4) & 15 }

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
