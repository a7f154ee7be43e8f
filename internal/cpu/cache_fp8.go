package cpu

import (
	"math"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

// An FP8 cache keeps a byte for each value and a float16 scale for each head, rounded as cpuref.RoundCachedKey and
// cpuref.RoundCachedValue say. Attention widens a page's codes to float16 as it comes to them, and applies the scales to
// the scores and the weights.

// mixedValues is the size of the Hadamard matrix that turns keys and queries.
const mixedValues = 64

// The float16 of each code.
var keyHalves, valueHalves = func() (keys, values [256]uint16) {
	for code := range 256 {
		keys[code] = float16.ToHalf(float32(int8(code)))
		values[code] = float16.ToHalf(float16.FromE4M3(byte(code)))
	}
	return keys, values
}()

// scales returns those of a head in a page, for each position.
func (c *cache) scales(page int32, head int) (keys, values []uint16) {
	both := view[uint16](c.values(page, head)[c.valueBytes:])
	return both[:op.PageSize], both[op.PageSize:][:op.PageSize]
}

// butterflies multiplies by the 8×8 Hadamard matrix, along the octal digit of each index that counts in steps of stride.
func butterflies(x []float32, stride int) {
	for apart := stride; apart < 8*stride; apart *= 2 {
		for first := 0; first < len(x); first += 2 * apart {
			for i := first; i < first+apart; i++ {
				x[i], x[i+apart] = x[i]+x[i+apart], x[i]-x[i+apart]
			}
		}
	}
}

func mixQuery(q []float32) {
	butterflies(q, 1)
	multiply(q, 1.0/8)
	butterflies(q, 8)
}

// roundToHalves also returns the largest magnitude, which is a NaN if any value is.
func roundToHalves(x []float32) (largest float32) {
	var top uint16
	for i, v := range x {
		half := float16.ToHalf(v)
		x[i], top = float16.FromHalf(half), max(top, half&0x7fff)
	}
	return float16.FromHalf(top)
}

// storeKey encodes a key of keyDim values, which it spoils.
func (c *cache) storeKey(page int32, head, slot int, key []float32) {
	roundToHalves(key)
	butterflies(key, 1)
	multiply(key, 1.0/8)
	roundToHalves(key)
	butterflies(key, 8)
	const dropped = 1<<17 - 1 // all but 7 of a float32's 24 bits
	exact := math.Float32bits(roundToHalves(key) * (1.0 / 127))
	scale := max(0x1p-14, min(math.Float32frombits((exact+dropped)&^dropped), 56))

	codes, inverse := c.keys(page, head)[slot:], 1/scale
	for d, v := range key {
		codes[d*op.PageSize] = byte(int8(math.RoundToEven(float64(max(-127, min(v*inverse, 127))))))
	}
	scales, _ := c.scales(page, head)
	scales[slot] = float16.ToHalf(scale)
}

// storeValue encodes a value, which it spoils.
func (c *cache) storeValue(page int32, head, slot int, value []float32) {
	largest := roundToHalves(value)
	scale := float32(max(0x1p-14, min(math.Exp2(math.Logb(float64(largest))-7), 128)))
	codes := c.values(page, head)[slot*c.HeadDim:]
	for d, v := range value {
		codes[d] = float16.ToE4M3(v / scale)
	}
	_, scales := c.scales(page, head)
	scales[slot] = float16.ToHalf(scale)
}

// widenCodes returns the float16 of each code, in the space of buffer.
func widenCodes(buffer *[]byte, codes []byte, halves *[256]uint16) []byte {
	out := view[uint16](resize(buffer, 2*len(codes)+cacheSlack))[:len(codes)]
	for i, code := range codes {
		out[i] = halves[code]
	}
	return *buffer
}

// keyMatrix returns a head's keys in a page as float16, short of their scales. It may use buffer.
func (c *cache) keyMatrix(buffer *[]byte, page int32, head int) []byte {
	if !c.FP8 {
		return c.keys(page, head)
	}
	return widenCodes(buffer, c.keys(page, head)[:c.keyBytes], &keyHalves)
}

func (c *cache) valueMatrix(buffer *[]byte, page int32, head int) []byte {
	if !c.FP8 {
		return c.values(page, head)
	}
	return widenCodes(buffer, c.values(page, head)[:c.valueBytes], &valueHalves)
}

// segmentScales are those of the positions of a segment.
type segmentScales struct{ keys, values [segment]float32 }

// load sets the scales of the positions from lo up to hi.
func (s *segmentScales) load(c *cache, pages []int32, head, lo, hi int) {
	for position := lo; position < hi; position++ {
		keys, values := c.scales(pages[position/op.PageSize], head)
		s.keys[position%segment] = float16.FromHalf(keys[position%op.PageSize])
		s.values[position%segment] = float16.FromHalf(values[position%op.PageSize])
	}
}

func multiplyEach(x, factors []float32) {
	for i, factor := range factors[:len(x)] {
		x[i] *= factor
	}
}
