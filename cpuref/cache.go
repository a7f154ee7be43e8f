package cpuref

import (
	"math"
	"math/bits"
)

// nearest rounds v to a float with so many bits of fraction, whose smallest step is 2^leastExponent. A tie goes to the
// even one, and whatever lies beyond ±largest to that.
func nearest(v float64, fractionBits, leastExponent int, largest float64) float64 {
	_, exponent := math.Frexp(v)
	step := math.Ldexp(1, max(exponent-1-fractionBits, leastExponent))
	return max(-largest, min(math.RoundToEven(v/step)*step, largest))
}

func nearestHalf(v float64) float64 { return nearest(v, 10, -24, 65504) }
func nearestE4M3(v float64) float64 { return nearest(v, 3, -9, 448) }

// inHalves returns a head rounded to float16, and padded with zeros to a multiple of 64 values.
func inHalves(head []float32) []float64 {
	x := make([]float64, (len(head)+63)/64*64)
	for i, v := range head {
		x[i] = nearestHalf(float64(v))
	}
	return x
}

func largestMagnitude(x []float64) (largest float64) {
	for _, v := range x {
		largest = max(largest, math.Abs(v))
	}
	return largest
}

// hadamard multiplies by the 8×8 Hadamard matrix, along the octal digit of each index that counts in steps of stride.
func hadamard(x []float64, stride int) []float64 {
	out := make([]float64, len(x))
	for i := range x {
		digit := i / stride % 8
		for other := range 8 {
			sign := 1 - 2*(bits.OnesCount(uint(digit&other))%2)
			out[i] += float64(sign) * x[i+(other-digit)*stride]
		}
	}
	return out
}

// RoundCachedKey replaces one head's key with what an FP8 cache keeps of it.
//
// The cache turns each 64 values by the orthogonal Hadamard matrix, in two steps that each end in float16. It keeps the
// results as integers from -127 to 127, under a scale that is rounded up to 7 bits and lies from 2⁻¹⁴ to 56.
func RoundCachedKey(head []float32) {
	x := hadamard(inHalves(head), 1)
	for i, v := range x {
		x[i] = nearestHalf(v / 8)
	}
	x = hadamard(x, 8)
	for i, v := range x {
		x[i] = nearestHalf(v)
	}
	fraction, exponent := math.Frexp(float64(float32(largestMagnitude(x)) * (1.0 / 127)))
	scale := float32(max(0x1p-14, min(math.Ldexp(math.Ceil(128*fraction), exponent-7), 56)))
	for i, v := range x {
		code := math.RoundToEven(float64(float32(v) * (1 / scale)))
		x[i] = max(-127, min(code, 127)) * float64(scale)
	}
	x = hadamard(hadamard(x, 8), 1)
	for i := range head {
		head[i] = float32(x[i] / 8)
	}
}

// RoundCachedValue replaces one head's value with what an FP8 cache keeps of it: e4m3 floats, under the power of two
// from 2⁻¹⁴ to 128 that best brings the largest of them to between 128 and 256.
func RoundCachedValue(head []float32) {
	x := inHalves(head)
	scale := max(0x1p-14, min(math.Exp2(math.Logb(largestMagnitude(x))-7), 128))
	for i := range head {
		head[i] = float32(nearestE4M3(x[i]/scale) * scale)
	}
}
