package witness

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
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
	bits := math.Float32bits(float32(v))
	magnitude := uint16(math.Abs(v) * 0x1p24)
	if math.Abs(v) >= 0x1p-14 {
		magnitude = uint16(bits<<1>>14 - (127-15)<<10)
	}
	binary.LittleEndian.PutUint16(b, uint16(bits>>31<<15)|magnitude)
}

var weightTypes = []weft.DType{
	weft.F32, weft.F16, weft.BF16, weft.Q8_0, weft.Q4_0, weft.Q4_1, weft.Q5_0, weft.Q5_1,
	weft.Q2_K, weft.Q3_K, weft.Q4_K, weft.Q5_K, weft.Q6_K,
}

// blockScales says how to give a block of random bytes a mean of 0 and a chosen size.
var blockScales = map[weft.DType]struct {
	at     int     // the offset of the float16 scale
	rms    float64 // of the values when that scale is 1
	offset float64 // the float16 that follows it, as a multiple of it; 0 if there is none
}{
	weft.Q8_0: {0, 74, 0}, weft.Q4_0: {0, 4.6, 0}, weft.Q4_1: {0, 4.6, -7.5}, weft.Q5_0: {0, 9.2, 0}, weft.Q5_1: {0, 9.2, -15.5},
	weft.Q2_K: {80, 14, 1.5}, weft.Q3_K: {108, 43, 0}, weft.Q4_K: {0, 258, 7.5}, weft.Q5_K: {0, 527, 15.5}, weft.Q6_K: {208, 1367, 0},
}

func quantised(dtype weft.DType) bool { return blockValues(dtype) > 1 }

// blockValues is what the columns of a weight must be a multiple of.
func blockValues(dtype weft.DType) int {
	if dtype == weft.AWQ {
		return 32
	}
	values, _ := op.DType(dtype).Block()
	return values
}

// stored returns n random values of about the size sigma, as a file stores them.
func (t *trial) stored(dtype weft.DType, n int, sigma float64) []byte {
	values, size := op.DType(dtype).Block()
	if values == 1 {
		return encodeFloats(dtype, t.normal(n, sigma), size)
	}
	data, layout := t.randomBytes(n/values*size), blockScales[dtype]
	for at := layout.at; at < len(data); at += size {
		scale := (0.5 + t.rand.Float64()) * sigma / layout.rms
		if layout.offset != 0 {
			putHalf(data[at+2:], scale*layout.offset*(0.9+0.2*t.rand.Float64()))
		} else if t.rand.IntN(2) == 0 {
			scale = -scale
		}
		putHalf(data[at:], scale)
	}
	return data
}

func encodeFloats(dtype weft.DType, values []float32, size int) []byte {
	data := make([]byte, len(values)*size)
	for i, v := range values {
		switch dtype {
		case weft.F16:
			putHalf(data[2*i:], float64(v))
		case weft.BF16:
			binary.LittleEndian.PutUint16(data[2*i:], uint16(math.Float32bits(v)>>16))
		default:
			binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(v))
		}
	}
	return data
}
