// Package float16 converts between float32 and the two 16-bit floats, which it handles as their bits.
//
//	          sign  exponent  fraction
//	float32     1      8         23
//	half        1      5         10     IEEE 754's binary16, the type F16
//	bfloat      1      8          7     the upper half of a float32, the type BF16
//
// Package cpuref has conversions of its own, so that the oracle shares no arithmetic with a backend.
package float16

import "math"

// MaxHalf is the largest finite half.
const MaxHalf = 65504

const (
	halfSign           = 0x8000
	halfInfinity       = 0x7c00
	halfLargest        = 0x7bff
	halfSmallestNormal = 0x0400
	halfNaN            = 0x7e00

	floatSign     = 0x80000000
	floatInfinity = 0x7f800000

	extraBits = 23 - 10          // a float32's fraction is this much longer than a half's
	extraBias = (127 - 15) << 23 // and its exponent is stored with a bias that is this much larger
)

// FromHalf returns the value of a half, exactly.
func FromHalf(h uint16) float32 {
	sign := uint32(h&halfSign) << 16
	magnitude := uint32(h &^ halfSign)
	bits := magnitude << extraBits
	switch {
	case magnitude >= halfInfinity:
		bits |= floatInfinity
	case magnitude >= halfSmallestNormal:
		bits += extraBias
	default: // a subnormal counts steps of 2⁻²⁴
		bits = math.Float32bits(float32(magnitude) * 0x1p-24)
	}
	return math.Float32frombits(sign | bits)
}

// ToHalf rounds v to the nearest half, and a tie to the even one. It clamps: whatever lies beyond ±MaxHalf, an
// infinity included, becomes ±MaxHalf. A NaN stays a NaN.
func ToHalf(v float32) uint16 {
	sign := uint16(math.Float32bits(v)>>16) & halfSign
	bits := math.Float32bits(v) &^ floatSign
	magnitude := math.Float32frombits(bits)
	switch {
	case bits > floatInfinity:
		return sign | halfNaN
	case magnitude >= MaxHalf:
		return sign | halfLargest
	case magnitude < 0x1p-14:
		// The float32s just above 0.5 are 2⁻²⁴ apart, as the subnormal halves are. So the addition
		// does the rounding, and leaves the number of steps in the low bits.
		return sign | uint16(math.Float32bits(magnitude+0.5))
	}
	return sign | uint16(roundOff(bits-extraBias, extraBits))
}

// FromE4M3 returns the value of an 8-bit float with four bits of exponent and three of fraction. The two codes that
// others keep for NaN are ±480.
func FromE4M3(code byte) float32 {
	// In a half's places its exponent has a bias that is 8 too small, and so has a subnormal's.
	return FromHalf(uint16(code&0x80)<<8|uint16(code&0x7f)<<7) * 0x1p8
}

// ToE4M3 rounds v to the nearest such float, and a tie to the even one. It clamps to ±448. A NaN gets one of the two
// codes that others keep for it.
func ToE4M3(v float32) byte {
	sign := byte(math.Float32bits(v)>>24) & 0x80
	bits := math.Float32bits(v) &^ floatSign
	magnitude := math.Float32frombits(bits)
	switch {
	case bits > floatInfinity:
		return sign | 0x7f
	case magnitude >= 448:
		return sign | 0x7e
	case magnitude < 0x1p-6: // as in ToHalf: the float32s just above 2¹⁴ are 2⁻⁹ apart
		return sign | byte(math.Float32bits(magnitude+0x1p14))
	}
	return sign | byte(roundOff(bits-(127-7)<<23, 23-3))
}

// FromBFloat returns the value of a bfloat, exactly.
func FromBFloat(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) }

// ToBFloat rounds v to the nearest bfloat, and a tie to the even one. It does not clamp: the largest
// float32s round to an infinity. A NaN stays a NaN.
func ToBFloat(v float32) uint16 {
	bits := math.Float32bits(v)
	if bits&^floatSign > floatInfinity {
		const quiet = 0x40 // keeps the fraction from becoming 0, which would mean an infinity
		return uint16(bits>>16) | quiet
	}
	return uint16(roundOff(bits, 16))
}

// roundOff drops the low n bits, rounding to the nearest and a tie to the even result.
func roundOff(bits uint32, n uint) uint32 {
	justUnderHalf := uint32(1)<<(n-1) - 1
	odd := (bits >> n) & 1
	return (bits + justUnderHalf + odd) >> n
}
