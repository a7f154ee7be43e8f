package cpuref

import (
	"encoding/binary"
	"math/bits"

	"github.com/weft/weft/internal/iqgrid"
)

// This file decodes the IQ2 and IQ3 types. Every 8 or 4 values share an index into a grid of magnitudes, each value
// has a sign, and every 16 or 32 share a scale of 4 bits.

// gridValue returns d × (2 × scale + 1) × magnitude number i of a grid, which counts in eighths.
func gridValue(block []byte, scale int, grid []uint32, i, negative int) float32 {
	magnitude := float32(grid[i/4]>>(i%4*8)&255) / 8
	return half(block) * float32(2*scale+1) * magnitude * float32(1-2*negative)
}

// evenSign returns sign i of eight, from the first seven. The last makes the number of negative values even.
func evenSign(seven uint32, i int) int {
	if i == 7 {
		return bits.OnesCount32(seven&127) % 2
	}
	return int(seven >> i & 1)
}

// scaleAndSign reads the word in which the XXS types keep four times seven signs and a scale, for value i of its 32.
func scaleAndSign(b []byte, i int) (scale, negative int) {
	word := binary.LittleEndian.Uint32(b)
	return int(word >> 28), evenSign(word>>(i/8*7), i%8)
}

func decodeIQ2XXS(out []float32, b []byte) {
	for i := range out {
		part := b[2+i/32*8:]
		scale, negative := scaleAndSign(part[4:], i%32)
		out[i] = gridValue(b, scale, iqgrid.IQ2XXS[:], 8*int(part[i%32/8])+i%8, negative)
	}
}

func decodeIQ2XS(out []float32, b []byte) {
	codes, scales := b[2:66], b[66:]
	for i := range out {
		code := uint32(binary.LittleEndian.Uint16(codes[i/8*2:]))
		out[i] = gridValue(b, field(scales, 4, 1, i/16), iqgrid.IQ2XS[:], 8*int(code%512)+i%8, evenSign(code/512, i%8))
	}
}

func decodeIQ2S(out []float32, b []byte) {
	low, signs, high, scales := b[2:34], b[34:66], b[66:74], b[74:]
	for i := range out {
		index := field(high, 2, 1, i/8)<<8 | int(low[i/8])
		out[i] = gridValue(b, field(scales, 4, 1, i/16), iqgrid.IQ2S[:], 8*index+i%8, field(signs, 1, 1, i))
	}
}

func decodeIQ3XXS(out []float32, b []byte) {
	indices, words := b[2:66], b[66:]
	for i := range out {
		scale, negative := scaleAndSign(words[i/32*4:], i%32)
		out[i] = gridValue(b, scale, iqgrid.IQ3XXS[:], 4*int(indices[i/4])+i%4, negative)
	}
}

func decodeIQ3S(out []float32, b []byte) {
	low, high, signs, scales := b[2:66], b[66:74], b[74:106], b[106:]
	for i := range out {
		index := field(high, 1, 1, i/4)<<8 | int(low[i/4])
		out[i] = gridValue(b, field(scales, 4, 1, i/32), iqgrid.IQ3S[:], 4*index+i%4, field(signs, 1, 1, i))
	}
}
