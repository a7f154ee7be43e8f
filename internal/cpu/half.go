package cpu

import "math"

const maxHalf = 65504

func fromHalf(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)<<13
	switch {
	case rest >= 0x7c00<<13:
		rest |= 0x7f800000
	case rest >= 0x0400<<13:
		rest += (127 - 15) << 23
	default:
		rest = math.Float32bits(float32(h&0x3ff) * 0x1p-24)
	}
	return math.Float32frombits(sign | rest)
}

// toHalf clamps to the finite range and rounds to the nearest even. A NaN stays one.
func toHalf(v float32) uint16 {
	bits := math.Float32bits(v)
	sign, rest := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch size := math.Float32frombits(rest); {
	case rest > 0x7f800000:
		return sign | 0x7e00
	case size >= maxHalf:
		return sign | 0x7bff
	case size < 0x1p-14: // adding 0.5 rounds to a multiple of 2⁻²⁴, the step of the subnormals
		return sign | uint16(math.Float32bits(size+0.5))
	}
	return sign | uint16((rest-(127-15)<<23+0xfff+rest>>13&1)>>13)
}

func fromBFloat(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }
