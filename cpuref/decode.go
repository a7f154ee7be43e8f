package cpuref

import (
	"encoding/binary"
	"math"
)

// format is a way to store weights: blocks of so many values in so many bytes.
type format struct {
	values, bytes int
	decode        func(out []float32, block []byte)
}

// Every product in a decoder fits the 24 bits of a float32, so only the last sum rounds, and the
// result is the same whether or not the compiler fuses it.
var formats = map[string]format{
	"F32": {1, 4, func(out []float32, b []byte) { out[0] = single(b) }},
	"F16": {1, 2, func(out []float32, b []byte) { out[0] = half(b) }},
	"BF16": {1, 2, func(out []float32, b []byte) {
		out[0] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16)
	}},
	"Q8_0": {32, 34, decodeQ80},
	"Q4_0": {32, 18, decodeQ40},
	"Q4_1": {32, 20, decodeQ41},
	"Q5_0": {32, 22, decodeQ50},
	"Q5_1": {32, 24, decodeQ51},
	"Q2_K": {256, 84, decodeQ2K},
	"Q3_K": {256, 110, decodeQ3K},
	"Q4_K": {256, 144, decodeQ4K},
	"Q5_K": {256, 176, decodeQ5K},
	"Q6_K": {256, 210, decodeQ6K},

	"MXFP4":  {32, 17, decodeMXFP4},
	"IQ4_NL": {32, 18, decodeIQ4NL},
	"IQ4_XS": {256, 136, decodeIQ4XS},

	"IQ2_XXS": {256, 66, decodeIQ2XXS},
	"IQ2_XS":  {256, 74, decodeIQ2XS},
	"IQ2_S":   {256, 82, decodeIQ2S},
	"IQ3_XXS": {256, 98, decodeIQ3XXS},
	"IQ3_S":   {256, 110, decodeIQ3S},

	"FP8_B128":   {128, 132, decodeFP8},
	"NVFP4_B256": {256, 148, decodeNVFP4},
}

// ragged has the types whose rows may end inside a block.
var ragged = map[string]bool{"FP8_B128": true, "NVFP4_B256": true}

// Decode expands little-endian floats or GGUF blocks into out. dtype is the type's name in GGUF:
// F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, MXFP4, IQ4_NL, IQ4_XS,
// IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS or IQ3_S.
// It may also be FP8_B128 or NVFP4_B256, as package weft describes them, and then out may end inside the last block.
func Decode(out []float32, dtype string, data []byte) error {
	f, ok := formats[dtype]
	if !ok {
		return errorf("Decode: dtype is %q; want a float type or a GGUF block type, such as Q4_K", dtype)
	}
	blocks := (len(out) + f.values - 1) / f.values
	if len(out)%f.values != 0 && !ragged[dtype] || len(data) != blocks*f.bytes {
		return errorf("Decode: out has %d values and data %d bytes; %s stores %d in %d", len(out), len(data), dtype, f.values, f.bytes)
	}
	for i := range blocks {
		f.decode(out[i*f.values:min((i+1)*f.values, len(out))], data[i*f.bytes:(i+1)*f.bytes])
	}
	return nil
}

// half reads an IEEE 754 binary16 value.
func half(b []byte) float32 {
	bits := uint32(binary.LittleEndian.Uint16(b))
	sign, exponent, fraction := bits>>15<<31, bits>>10&31, bits&1023
	switch exponent {
	case 0:
		return math.Float32frombits(sign | math.Float32bits(float32(fraction)*0x1p-24))
	case 31:
		return math.Float32frombits(sign | 255<<23 | fraction<<13)
	}
	return math.Float32frombits(sign | (exponent-15+127)<<23 | fraction<<13)
}

// field reads value i of an array of width-bit values. They are packed in runs of stride bytes:
// the lowest bits of those bytes hold the first stride values, the next bits the next, and so on.
func field(packed []byte, width, stride, i int) int {
	layers := 8 / width
	run, layer, column := i/(stride*layers), i/stride%layers, i%stride
	return int(packed[run*stride+column]) >> (layer * width) & (1<<width - 1)
}

func decodeQ80(out []float32, b []byte) {
	d := half(b)
	for i := range out {
		out[i] = d * float32(int8(b[2+i]))
	}
}

func decodeQ40(out []float32, b []byte) {
	d := half(b)
	for i := range out {
		out[i] = d * float32(field(b[2:], 4, 16, i)-8)
	}
}

func decodeQ41(out []float32, b []byte) {
	d, m := half(b), half(b[2:])
	for i := range out {
		out[i] = d*float32(field(b[4:], 4, 16, i)) + m
	}
}

// fiveBits reads value i from four bytes of fifth bits followed by sixteen of nibbles.
func fiveBits(b []byte, i int) int { return field(b, 1, 1, i)<<4 | field(b[4:], 4, 16, i) }

func decodeQ50(out []float32, b []byte) {
	d := half(b)
	for i := range out {
		out[i] = d * float32(fiveBits(b[2:], i)-16)
	}
}

func decodeQ51(out []float32, b []byte) {
	d, m := half(b), half(b[2:])
	for i := range out {
		out[i] = d*float32(fiveBits(b[4:], i)) + m
	}
}

func decodeQ2K(out []float32, b []byte) {
	scales, values, d, dmin := b[:16], b[16:80], half(b[80:]), half(b[82:])
	for i := range out {
		scale, low := scales[i/16]&15, scales[i/16]>>4
		out[i] = d*float32(scale)*float32(field(values, 2, 32, i)) - dmin*float32(low)
	}
}

func decodeQ3K(out []float32, b []byte) {
	high, low, scales, d := b[:32], b[32:96], b[96:108], half(b[108:])
	for i := range out {
		scale := field(scales[8:], 2, 4, i/16)<<4 | field(scales, 4, 8, i/16)
		q := field(high, 1, 32, i)<<2 | field(low, 2, 32, i)
		out[i] = d * float32(scale-32) * float32(q-4)
	}
}

// affineK returns the step and offset of one of the eight 32-value groups of a Q4_K or Q5_K block.
// Their 6-bit factors fill twelve bytes; the last four groups borrow their top bits from the first four.
func affineK(b []byte, group int) (step, offset float32) {
	s := b[4:16]
	scale, low := s[group]&63, s[group+4]&63
	if group >= 4 {
		scale, low = s[group-4]>>6<<4|s[group+4]&15, s[group]>>6<<4|s[group+4]>>4
	}
	return half(b) * float32(scale), half(b[2:]) * float32(low)
}

func decodeQ4K(out []float32, b []byte) {
	for group := range 8 {
		step, offset := affineK(b, group)
		for i := 32 * group; i < 32*(group+1); i++ {
			out[i] = step*float32(field(b[16:], 4, 32, i)) - offset
		}
	}
}

func decodeQ5K(out []float32, b []byte) {
	for group := range 8 {
		step, offset := affineK(b, group)
		for i := 32 * group; i < 32*(group+1); i++ {
			out[i] = step*float32(field(b[16:], 1, 32, i)<<4|field(b[48:], 4, 32, i)) - offset
		}
	}
}

func decodeQ6K(out []float32, b []byte) {
	low, high, scales, d := b[:128], b[128:192], b[192:208], half(b[208:])
	for i := range out {
		q := field(high, 2, 32, i)<<4 | field(low, 4, 64, i)
		out[i] = d * float32(int8(scales[i/16])) * float32(q-32)
	}
}
