package cpu

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

var weightTypes = op.WeightTypes()

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBackend(t testing.TB, implementation string, threads int) op.Kernels {
	restore, err := Use(implementation)
	succeed(t, err)
	defer restore()
	k, err := New(threads)
	succeed(t, err)
	t.Cleanup(func() { succeed(t, k.Close()) })
	return k
}

func eachImplementation(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range Implementations() {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

// held returns a function that takes a constructor's results and frees them after the test.
func held(t testing.TB) func(op.Resource, error) op.Resource {
	return func(r op.Resource, err error) op.Resource {
		succeed(t, err)
		t.Cleanup(func() { succeed(t, r.Free()) })
		return r
	}
}

type source struct{ *rand.Rand }

func seeded(seed uint64) source { return source{rand.New(rand.NewPCG(seed, 1))} }

func (s source) tensor(rows, cols int) op.Tensor {
	t := op.Tensor{Type: op.F32, Rows: rows, Cols: cols, F32: make([]float32, rows*cols)}
	for i := range t.F32 {
		t.F32[i] = float32(s.NormFloat64())
	}
	return t
}

func poisoned(rows, cols int) op.Tensor {
	return op.Tensor{Type: op.F32, Rows: rows, Cols: cols, F32: slices.Repeat([]float32{nan}, rows*cols)}
}

func column(values ...int32) op.Tensor {
	return op.Tensor{Type: op.I32, Rows: len(values), Cols: 1, I32: values}
}

func rowOf(t op.Tensor, r int) op.Tensor {
	return op.Tensor{Type: op.F32, Rows: 1, Cols: t.Cols, F32: row(&t, r)}
}

// bytes returns random bytes at an odd address, as a file may give them.
func (s source) bytes(n int) []byte {
	data := make([]byte, n+9)
	for i := 0; i <= n; i += 8 {
		binary.LittleEndian.PutUint64(data[i:], s.Uint64())
	}
	return data[1 : n+1 : n+1]
}

func (s source) weight(dtype op.DType, rows, cols int) op.WeightData {
	w := op.WeightData{Type: dtype, Rows: rows, Cols: cols}
	scales := func(data []byte, first, stride int) {
		for at := first; at < len(data); at += stride {
			binary.LittleEndian.PutUint16(data[at:], float16.ToHalf((s.Float32()-0.5)/16))
		}
	}
	if dtype == op.AWQ {
		for w.Group = 128; cols%w.Group != 0; {
			w.Group -= 32
		}
		w.Data, w.Zeros, w.Scales = s.bytes(rows*cols/2), s.bytes(rows*cols/w.Group/2), s.bytes(rows*cols/w.Group*2)
		scales(w.Scales, 0, 2)
		return w
	}
	_, size := dtype.Block()
	w.Data = s.bytes(rows * dtype.RowBytes(cols))
	if dtype == op.FP8_B128 || dtype == op.NVFP4_B256 {
		for at := 0; at < len(w.Data); at += size {
			binary.LittleEndian.PutUint32(w.Data[at:], math.Float32bits((s.Float32()-0.5)/1024))
		}
		return w
	}
	if dtype == op.MXFP4 {
		for at := 0; at < len(w.Data); at += size {
			w.Data[at] = 118 + w.Data[at]%8 // its scale is a power of two, and 127 stands for 1
		}
		return w
	}
	if f := formats[dtype]; f != nil {
		for i := 0; i < scaleBytes(f); i += 2 {
			scales(w.Data, f.scaleAt+i, size)
		}
		return w
	}
	scales(w.Data, size-2, size) // as the top half of a float32, these are near 2⁻⁴⁷
	for at := size - 1; dtype != op.F16 && at < len(w.Data); at += size {
		w.Data[at] = w.Data[at]&0x80 | 0x3c
	}
	return w
}

// scaleBytes is the size of the fields that a file's block has at scaleAt.
func scaleBytes(f *format) int {
	if f.decodeKept != nil {
		return 2
	}
	return f.scheme.headerSize
}

// near requires a relative L2 error of at most limit.
func near(t *testing.T, what string, got, want []float32, limit float64) {
	t.Helper()
	var errors, squares float64
	for i, w := range want {
		errors += math.Pow(float64(got[i])-float64(w), 2)
		squares += float64(w) * float64(w)
	}
	if !(errors <= limit*limit*squares) {
		t.Fatalf("%s: relative error %.3g, over %g", what, math.Sqrt(errors/squares), limit)
	}
}

func identical(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i, w := range want {
		if math.Float32bits(got[i]) != math.Float32bits(w) {
			t.Fatalf("%s: value %d is %v, want %v", what, i, got[i], w)
		}
	}
}
