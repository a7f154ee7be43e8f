package cpuref

import (
	"encoding/binary"
	"math"
)

// This file decodes the types whose blocks are small floats under one float32 scale.

// e4m3 reads a float of a sign, four bits of exponent and three of fraction. The code that others keep for NaN is 480.
func e4m3(code byte) float64 {
	exponent, fraction := int(code>>3&15), float64(code&7)/8
	size := math.Ldexp(1+fraction, exponent-7)
	if exponent == 0 {
		size = math.Ldexp(fraction, -6)
	}
	if code >= 128 {
		return -size
	}
	return size
}

func single(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }

func decodeFP8(out []float32, b []byte) {
	for i := range out {
		out[i] = single(b) * float32(e4m3(b[4+i]))
	}
}

func decodeNVFP4(out []float32, b []byte) {
	factors, codes := b[4:20], b[20:]
	for i := range out {
		out[i] = single(b) * float32(e4m3(factors[i/16]&127)*e2m1[field(codes, 4, 1, i)])
	}
}
