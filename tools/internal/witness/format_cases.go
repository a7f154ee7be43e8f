package witness

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// formatCases look up weights that random ones do not reach.
func formatCases() []testCase {
	return []testCase{
		{"rows-of-zero-bytes", quick, checkZeroRows},
		mxfp4Range(136), mxfp4Range(60), mxfp4Range(240),
	}
}

// unevenRows multiplies a weight whose rows lie further and further below its first, and holds each output to the floor on
// its own. A GPU may decode K-quants in a quicker way, but only while the smallest row keeps its bits.
func unevenRows(dtype weft.DType, halvings int) testCase {
	return testCase{fmt.Sprint(dtype, "/rows-apart-by-2^", halvings), small, func(t *trial) {
		const rows, k, n = 40, 512, 4
		t.setCoarse(t.target.Info.Backend != "cuda")
		m := t.matrix(of(dtype), n, k)
		for r := range n {
			copy(run(m.data, r, len(m.data)/n), t.stored(dtype, k, math.Ldexp(64, -halvings*r/(n-1))))
		}
		values := t.activations(rows, k, "")
		x, out, w := t.input(rows, k, values), t.output(rows, n), t.upload(m)
		t.run(func(o *weft.Ops) error { return o.MatMul(out.Tensor, x, w, weft.MatMulOptions{}) })
		got, want := out.floats(), t.times(values, m)
		for i := range got {
			doublings := halvings * (i % n) / (n - 1)
			got[i], want[i] = float32(math.Ldexp(float64(got[i]), doublings)), float32(math.Ldexp(float64(want[i]), doublings))
		}
		t.compare("out", got, want, rows*n)
	}}
}

// checkEachRow looks up every row of m, and holds each to the floor on its own, however small its values are.
func checkEachRow(t *trial, m matrix) {
	ids := make([]int32, m.rows)
	for i := range ids {
		ids[i] = int32(i)
	}
	out, at, table := t.output(m.rows, m.cols), t.ints(m.rows, 1, ids), t.upload(m)
	t.run(func(o *weft.Ops) error { return o.Embed(out.Tensor, at, table, weft.EmbedOptions{}) })
	got, want := out.floats(), t.decoded(m)
	for r := range m.rows {
		name := fmt.Sprintf("%v, row %d", m.format, r)
		if stored := run(m.data, r, len(m.data)/m.rows); slices.Max(stored) == 0 {
			t.require(slices.Equal(run(got, r, m.cols), make([]float32, m.cols)), "%s is not all zeros", name)
		} else {
			t.compare(name, run(got, r, m.cols), run(want, r, m.cols), m.cols)
		}
	}
}

// Stacks of experts are padded with rows of zero bytes.
func checkZeroRows(t *trial) {
	for _, dtype := range weightTypes {
		m := t.matrix(of(dtype), 2, 256)
		clear(m.data[len(m.data)/2:])
		checkEachRow(t, m)
	}
}

// mxfp4Range has rows whose scales go down from the byte largest to 2²⁴ times less. The first block of each has the
// least scale of all, which quantisers give to a block of zeros.
func mxfp4Range(largest byte) testCase {
	return testCase{fmt.Sprint("MXFP4/scales-from-", largest), quick, func(t *trial) {
		_, size := op.MXFP4.Block()
		m := t.matrix(of(weft.MXFP4), 4, 96)
		for r := range m.rows {
			row := run(m.data, r, len(m.data)/m.rows)
			for at := size; at < len(row); at += size {
				row[at] = largest - byte(8*r)
			}
			row[0] = 0
		}
		checkEachRow(t, m)
	}}
}
