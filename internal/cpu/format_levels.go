package cpu

import "math"

// This file has the formats whose 4-bit codes pick one of 16 levels. The integer loops read the levels too.

var (
	levelsIQ4 = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	// These are twice the e2m1 floats, so that they are whole numbers.
	levelsMXFP4 = [16]int8{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

var (
	// 2^(e − 128) × levelsMXFP4[q], where the header is the byte e
	powerOfTwoLevels = &scheme{headerSize: 1, decode: decodePowerOfTwoLevels}
	// d × levelsIQ4[q]
	scaledLevels = &scheme{headerSize: 2, decode: decodeScaledLevels}
	// d×a × levelsIQ4[q], where a is signed
	factoredLevels = &scheme{headerSize: 2, decode: decodeFactoredLevels}
)

func codesMXFP4(q *codes, g []byte, _ int) { nibbles(q, g[1:]) }
func codesIQ4XS(q *codes, g []byte, b int) { nibbles(q, g[8+16*b:]) }

func factorIQ4XS(g []byte, b int) byte {
	low, high := nibble(g[4:], b), g[2+b/4]>>(b%4*2)&3
	return (low | high<<4) - 32
}

func decodePowerOfTwoLevels(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	f.decodeLevels(out, block, lane, &levelsMXFP4, float32(math.Ldexp(1, int(header[lane])-128)))
}

func decodeScaledLevels(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	f.decodeLevels(out, block, lane, &levelsIQ4, headerField(header, 0, lane))
}

func decodeFactoredLevels(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	f.decodeLevels(out, block, lane, &levelsIQ4, headerField(header, 0, lane)*float32(int8(block[lane])))
}

// decodeLevels sets out to scale × levels[code], for one row's codes in a block.
func (f *format) decodeLevels(out *[blockCols]float32, block []byte, lane int, levels *[16]int8, scale float32) {
	var q codes
	f.getCodes(&q, block, lane)
	for i := range out {
		out[i] = scale * differences[255+int(levels[q[i/8]>>(i%8*8)&15])]
	}
}
