package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/internal/ref"
)

func eachType(t *testing.T, test func(t *testing.T, implementation string, dtype op.DType)) {
	eachImplementation(t, func(t *testing.T, name string) {
		for _, dtype := range weightTypes {
			t.Run(dtype.String(), func(t *testing.T) { test(t, name, dtype) })
		}
	})
}

// fit rounds a shape up to one that the type can have.
func fit(dtype op.DType, rows, cols int) (int, int) {
	if dtype != op.AWQ {
		return rows, roundUp(cols, dtype.ColsMultiple())
	}
	return roundUp(rows, 8), roundUp(cols, 32)
}

func matMulLimit(dtype op.DType) float64 {
	if formats[dtype] == nil {
		return 3e-6
	}
	return 5e-4
}

func matMulOf(t *testing.T, k op.Kernels, x op.Tensor, w op.WeightData) op.Tensor {
	out := poisoned(x.Rows, w.Rows)
	succeed(t, k.MatMul(&op.MatMul{X: x, Parts: []op.Projection{{Out: out, Weight: held(t)(k.NewWeight(w))}}}))
	return out
}

func TestEmbedDecodesExactly(t *testing.T) {
	for _, dtype := range weightTypes {
		rows, cols := fit(dtype, 150, 259)
		w, ids := seeded(1).weight(dtype, rows, cols), make([]int32, rows)
		for i := range ids {
			ids[i] = int32(rows - 1 - i)
		}
		embed := func(k op.Kernels) []float32 {
			e := &op.Embed{Out: poisoned(rows, cols), IDs: column(ids...), Table: held(t)(k.NewWeight(w)), Scale: 2}
			succeed(t, k.Embed(e))
			return e.Out.F32
		}
		identical(t, dtype.String(), embed(openBackend(t, "portable", 2)), embed(ref.New()))
	}
}

func TestMatMulAtEveryTail(t *testing.T) {
	shapes := [][3]int{{1, 1, 1}, {1, 130, 1100}, {3, 70, 2300}, {taskRows + 3, 17, 33}, {1, 16, dotCols + 160}}
	// These cross the edges of AMX's tiles, and of the stretches and spans of columns.
	shapes = append(shapes, [3]int{matrixRows, 40, 32}, [3]int{65, 17, 1056}, [3]int{13, taskCols + 24, 96})
	for rows := 1; rows <= 13; rows++ {
		shapes = append(shapes, [3]int{rows, 11 * rows, 640 - 41*rows})
	}
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		k, s := openBackend(t, name, 3), seeded(6)
		for _, shape := range shapes {
			rows, cols := fit(dtype, shape[1], shape[2])
			x, w := s.tensor(shape[0], cols), s.weight(dtype, rows, cols)
			near(t, fmt.Sprint(shape), matMulOf(t, k, x, w).F32, matMulOf(t, ref.New(), x, w).F32, matMulLimit(dtype))
		}
	})
}

func TestMatMulBitsIgnoreThreadsAndBatch(t *testing.T) {
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		rows, cols := fit(dtype, 70, 1120)
		s, alone := seeded(3), openBackend(t, name, 1)
		x, w := s.tensor(18, cols), s.weight(dtype, rows, cols)
		all := matMulOf(t, openBackend(t, name, 5), x, w)
		for _, r := range []int{0, 5, 17} {
			identical(t, fmt.Sprint("row ", r), row(&all, r), matMulOf(t, alone, rowOf(x, r), w).F32)
		}
		x.Rows, x.F32 = leastDigitRows-1, x.F32[:(leastDigitRows-1)*cols]
		identical(t, "a few rows", all.F32, matMulOf(t, alone, x, w).F32)
	})
}

func TestMatMulExtremeInputs(t *testing.T) {
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		s := seeded(4)
		x, w := s.tensor(leastDigitRows, 256), s.weight(dtype, 24, 256)
		multiply(row(&x, 0), 1e25)
		multiply(row(&x, 1), 1e-25)
		clear(row(&x, 2))
		row(&x, 3)[77] = 3e5
		row(&x, 5)[200] = nan
		row(&x, 6)[31] = inf
		got, want := matMulOf(t, openBackend(t, name, 1), x, w), matMulOf(t, ref.New(), x, w)
		for r := range 5 {
			near(t, fmt.Sprint("row ", r), row(&got, r), row(&want, r), matMulLimit(dtype))
		}
		for r := 5; r < 7; r++ {
			if slices.ContainsFunc(row(&got, r), func(v float32) bool { return v > -inf && v < inf }) {
				t.Errorf("row %d has a finite value: %v", r, row(&got, r))
			}
		}
	})
}

// With every byte of the weights alike and every input at its limit, the integer sums peak.
func TestMatMulSumsDoNotOverflow(t *testing.T) {
	eachType(t, func(t *testing.T, name string, dtype op.DType) {
		k, s := openBackend(t, name, 1), seeded(4)
		for _, fill := range [][2]byte{{0, 0x80}, {0xff, 0x7f}, {0x80, 0x80}, {0x7f, 0x7f}} {
			w, f := s.weight(dtype, 8, 256), formats[dtype]
			_, size := dtype.Block()
			for i := 0; dtype == op.FP8_B128 && i < len(w.Data); i++ {
				if i%size >= size-fp8Cols {
					w.Data[i] = fill[0]
				}
			}
			for i := 0; f != nil && i < len(w.Data); i++ {
				switch at := i % max(size, 1); {
				case dtype == op.Q6_K && at >= 192 && at < f.scaleAt:
					w.Data[i] = fill[1]
				case dtype == op.AWQ || at < f.scaleAt || at >= f.scaleAt+scaleBytes(f):
					w.Data[i] = fill[0]
				}
			}
			for rows, value := range map[int]float32{1: 1, dotRows + 1: -1, leastDigitRows: 1, matrixRows: -1} {
				x := op.Tensor{Type: op.F32, Rows: rows, Cols: 256, F32: slices.Repeat([]float32{value}, rows*256)}
				near(t, fmt.Sprint(fill, rows), matMulOf(t, k, x, w).F32, matMulOf(t, ref.New(), x, w).F32, 1e-5)
			}
		}
	})
}

func TestMatMulFusions(t *testing.T) {
	run := func(t *testing.T, k op.Kernels, rows int, activation op.Activation) []float32 {
		s := seeded(5)
		part := func(dtype op.DType, cols int) op.Projection {
			return op.Projection{Out: s.tensor(rows, cols), Weight: held(t)(k.NewWeight(s.weight(dtype, cols, 256))), Bias: s.tensor(1, cols)}
		}
		x, norm := s.tensor(rows, 256), op.Norm{Weight: s.tensor(1, 256), Eps: 0.1}
		parts := []op.Projection{part(op.Q8_0, 70), part(op.F16, 9), part(op.Q4_0, 128), part(op.Q5_0, 77)}
		succeed(t, k.MatMul(&op.MatMul{X: x, Norm: norm, Parts: parts[:3]}))
		succeed(t, k.MatMul(&op.MatMul{
			X: x, Norm: norm, Parts: parts[3:], Gate: part(op.BF16, 77).Weight, Activation: activation, Residual: parts[3].Out,
		}))
		return slices.Concat(parts[0].Out.F32, parts[1].Out.F32, parts[2].Out.F32, parts[3].Out.F32)
	}
	eachImplementation(t, func(t *testing.T, name string) {
		for rows, activation := range map[int]op.Activation{1: op.SiLU, 19: op.GELUTanh} {
			near(t, fmt.Sprint(rows, " rows"), run(t, openBackend(t, name, 2), rows, activation), run(t, ref.New(), rows, activation), 1e-4)
		}
	})
}
