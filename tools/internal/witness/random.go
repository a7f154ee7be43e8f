package witness

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

// pool is drawn on for large arrays, which would take too long to generate. Its length is prime,
// so no two rows of a matrix start at the same place in it.
var pool = sync.OnceValue(func() []float32 {
	source, values := rand.New(rand.NewPCG(1, 2)), make([]float32, 262139)
	for i := range values {
		values[i] = float32(source.NormFloat64())
	}
	return values
})

// normal returns n normally distributed values with mean 0.
func (t *trial) normal(n int, sigma float64) []float32 {
	values := make([]float32, n)
	if n <= 1<<14 {
		for i := range values {
			values[i] = float32(t.rand.NormFloat64() * sigma)
		}
		return values
	}
	from := t.rand.IntN(len(pool()))
	filled := copy(values, pool()[from:])
	filled += copy(values[filled:], pool()[:from])
	cpuref.Scale(values[:filled], float32(sigma))
	repeat(values, filled)
	return values
}

// repeat fills s with copies of its first n values.
func repeat[T any](s []T, n int) {
	for n < len(s) {
		n += copy(s[n:], s[:n])
	}
}

// normWeight returns values around 1, as a trained norm has.
func (t *trial) normWeight(n int) []float32 {
	values := t.normal(n, 0.25)
	for i := range values {
		values[i]++
	}
	return values
}

func (t *trial) randomBytes(n int) []byte {
	data := make([]byte, 0, n+8)
	for len(data) < n {
		data = binary.LittleEndian.AppendUint64(data, t.rand.Uint64())
	}
	return data[:n:n]
}

// putHalf stores a value within the range of float16, rounded towards zero.
func putHalf(b []byte, v float64) {
	binary.LittleEndian.PutUint16(b, towardsZero(float32(v), float16.ToHalf, float16.FromHalf))
}

// towardsZero returns the 16-bit float that is nearest to v and no larger in size.
func towardsZero(v float32, narrow func(float32) uint16, widen func(uint16) float32) uint16 {
	bits := narrow(v)
	if math.Abs(float64(widen(bits))) > math.Abs(float64(v)) {
		bits--
	}
	return bits
}

// weightTypes lists the types that NewWeight takes.
var weightTypes = func() (types []weft.DType) {
	for _, dtype := range op.Types() {
		if dtype.IsBlockWeight() {
			types = append(types, weft.DType(dtype))
		}
	}
	return types
}()

// A randomiser returns n random values of a type as a file stores them, with a mean of 0 and about the size sigma.
type randomiser func(t *trial, dtype weft.DType, n int, sigma float64) []byte

// randomisers has a row for each of weightTypes.
var randomisers = map[weft.DType]randomiser{
	weft.F32:  randomF32,
	weft.F16:  random16Bit(float16.ToHalf, float16.FromHalf),
	weft.BF16: random16Bit(float16.ToBFloat, float16.FromBFloat),
	weft.Q8_0: halfScaled{rms: 74}.random,
	weft.Q4_0: halfScaled{rms: 4.6}.random,
	weft.Q4_1: halfScaled{rms: 4.6, offset: -7.5}.random,
	weft.Q5_0: halfScaled{rms: 9.2}.random,
	weft.Q5_1: halfScaled{rms: 9.2, offset: -15.5}.random,
	weft.Q2_K: halfScaled{at: 80, rms: 14, offset: 1.5}.random,
	weft.Q3_K: halfScaled{at: 108, rms: 43}.random,
	weft.Q4_K: halfScaled{rms: 258, offset: 7.5}.random,
	weft.Q5_K: halfScaled{rms: 527, offset: 15.5}.random,
	weft.Q6_K: halfScaled{at: 208, rms: 1367}.random,

	weft.MXFP4:  randomMXFP4,
	weft.IQ4_NL: halfScaled{rms: 67}.random,
	weft.IQ4_XS: halfScaled{rms: 1245}.random,

	weft.IQ2_XXS: halfScaled{rms: 53}.random,
	weft.IQ2_XS:  halfScaled{rms: 56}.random,
	weft.IQ2_S:   halfScaled{rms: 56}.random,
	weft.IQ3_XXS: halfScaled{rms: 142}.random,
	weft.IQ3_S:   halfScaled{rms: 140}.random,

	weft.FP8_B128:   floatScaled(109),
	weft.NVFP4_B256: floatScaled(319),
}

func quantised(dtype weft.DType) bool { return blockValues(dtype) > 1 }

// blockValues is what the columns of a weight must be a multiple of.
func blockValues(dtype weft.DType) int {
	if dtype == weft.AWQ {
		return 32
	}
	return op.DType(dtype).ColsMultiple()
}

// stored returns n random values of about the size sigma, as a file stores them.
func (t *trial) stored(dtype weft.DType, n int, sigma float64) []byte {
	random, ok := randomisers[dtype]
	if !ok {
		t.must(fmt.Errorf("randomisers has no row for %v", dtype))
	}
	return random(t, dtype, n, sigma)
}

// RandomWeights returns n values as a GGUF file stores them, with a mean of 0 and about the size sigma.
func RandomWeights(source *rand.Rand, stored gguf.Type, n int, sigma float64) (data []byte, err error) {
	i := slices.IndexFunc(weightTypes, func(dtype weft.DType) bool { return dtype.String() == stored.String() })
	if i < 0 {
		return nil, fmt.Errorf("no weight has the type %v", stored)
	}
	err = caught(func() { data = (&trial{rand: source}).stored(weightTypes[i], n, sigma) })
	return data, err
}

func randomF32(t *trial, _ weft.DType, n int, sigma float64) []byte {
	data := make([]byte, 4*n)
	for i, v := range t.normal(n, sigma) {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(v))
	}
	return data
}

func random16Bit(narrow func(float32) uint16, widen func(uint16) float32) randomiser {
	return func(t *trial, _ weft.DType, n int, sigma float64) []byte {
		data := make([]byte, 2*n)
		for i, v := range t.normal(n, sigma) {
			binary.LittleEndian.PutUint16(data[2*i:], towardsZero(v, narrow, widen))
		}
		return data
	}
}

// randomMXFP4 draws each block's scale from the two powers of two round the ideal one, in the proportion that gives the
// size sigma.
func randomMXFP4(t *trial, dtype weft.DType, n int, sigma float64) []byte {
	const rms, exponentOfOne = 2.93, 127 // of the values when the scale is 1, and the byte for that scale
	values, size := op.DType(dtype).Block()
	data := t.randomBytes(n / values * size)
	fraction, exponent := math.Frexp(sigma / rms)
	shareOfLower := (1 - fraction*fraction) / (1 - 0.5*0.5)
	for at := 0; at < len(data); at += size {
		data[at] = byte(exponentOfOne + exponent)
		if t.rand.Float64() < shareOfLower {
			data[at]--
		}
	}
	return data
}

// floatScaled returns the randomiser of blocks that hold any bytes after a float32 scale. rms is the size of the values
// when the scale is 1.
func floatScaled(rms float64) randomiser {
	return func(t *trial, dtype weft.DType, n int, sigma float64) []byte {
		values, size := op.DType(dtype).Block()
		data := t.randomBytes(n / values * size)
		for at := 0; at < len(data); at += size {
			scale := (0.5 + t.rand.Float64()) * sigma / rms * float64(1-2*t.rand.IntN(2))
			binary.LittleEndian.PutUint32(data[at:], math.Float32bits(float32(scale)))
		}
		return data
	}
}

// halfScaled describes a block that may hold any bytes but for a float16 scale, and perhaps a float16 offset after it.
type halfScaled struct {
	at     int     // where the scale is
	rms    float64 // of the values when the scale is 1
	offset float64 // the offset that gives a mean of 0, as a multiple of the scale; 0 if there is none
}

func (h halfScaled) random(t *trial, dtype weft.DType, n int, sigma float64) []byte {
	values, size := op.DType(dtype).Block()
	data := t.randomBytes(n / values * size)
	for at := h.at; at < len(data); at += size {
		scale := (0.5 + t.rand.Float64()) * sigma / h.rms
		if h.offset != 0 {
			putHalf(data[at+2:], scale*h.offset*(0.9+0.2*t.rand.Float64()))
		} else if t.rand.IntN(2) == 0 {
			scale = -scale
		}
		putHalf(data[at:], scale)
	}
	return data
}
