package cpuref

import "math"

// This file decodes the types whose 4-bit codes pick one of 16 levels.

var (
	// e2m1 has the floats of a sign, two bits of exponent and one of fraction. GGUF gives zero no sign.
	e2m1 = [16]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

	iq4Levels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
)

func decodeMXFP4(out []float32, b []byte) {
	for i := range out {
		out[i] = float32(math.Ldexp(e2m1[field(b[1:], 4, 16, i)], int(b[0])-127))
	}
}

func decodeIQ4NL(out []float32, b []byte) {
	d := half(b)
	for i := range out {
		out[i] = d * iq4Levels[field(b[2:], 4, 16, i)]
	}
}

func decodeIQ4XS(out []float32, b []byte) {
	d, high, low, codes := half(b), b[2:4], b[4:8], b[8:]
	for i := range out {
		scale := field(high, 2, 1, i/32)<<4 | field(low, 4, 1, i/32)
		out[i] = d * float32(scale-32) * iq4Levels[field(codes, 4, 16, i)]
	}
}
