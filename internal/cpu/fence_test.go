//go:build unix

package cpu

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// fenced returns a copy of data that ends where an inaccessible page begins.
func fenced[T number](t *testing.T, data []T) []T {
	size := len(view[byte](data))
	end := roundUp(size, os.Getpagesize())
	memory, err := mmap.Allocate(end+os.Getpagesize(), false)
	succeed(t, err)
	t.Cleanup(func() { succeed(t, mmap.Free(memory)) })
	succeed(t, unix.Mprotect(memory[end:], unix.PROT_NONE))
	copy(memory[end-size:end], view[byte](data))
	return view[T](memory[end-size : end])
}

func TestNothingIsReadPastTheEnd(t *testing.T) {
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		k, s := openBackend(t, name, 2), seeded(1)
		for _, shape := range [][3]int{{1, 67, 45}, {5, 16, 44}, {7, 19, 45}, {13, 19, 64}} {
			rows, cols := fit(dtype, shape[1], shape[2])
			x, w := s.tensor(shape[0], cols), s.weight(dtype, rows, cols)
			want := matMulOf(t, k, x, w)
			x.F32, w.Data, w.Zeros, w.Scales = fenced(t, x.F32), fenced(t, w.Data), fenced(t, w.Zeros), fenced(t, w.Scales)
			out := poisoned(x.Rows, rows)
			out.F32 = fenced(t, out.F32)
			succeed(t, k.MatMul(&op.MatMul{X: x, Parts: []op.Projection{{Out: out, Weight: held(t)(k.NewWeight(w))}}}))
			identical(t, "beside the fence", out.F32, want.F32)
		}
	})
}
