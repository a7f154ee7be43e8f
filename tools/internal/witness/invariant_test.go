package witness

import (
	"testing"

	"github.com/weft/weft"
)

// Each op adds to x, in place. A faulty one adds twice in some company.
func TestRegroupingCatchesAnOpThatHeedsItsCompany(t *testing.T) {
	const rows, cols = 70, 3
	adding := func(twice func(rows int) bool) func(*trial) {
		return testCase{body: func(t *trial) {
			t.require(t.target.options.BatchInvariant, "the device is not invariant")
			x, step := t.inout(rows, cols, t.normal(rows*cols, 1)), t.input(rows, cols, t.normal(rows*cols, 1))
			t.run(func(o *weft.Ops) error {
				if company, _ := x.Shape(); twice(company) {
					t.must(o.Add(x.Tensor, x.Tensor, step))
				}
				return o.Add(x.Tensor, x.Tensor, step)
			})
		}}.regrouped(rows).body
	}
	expect(t, "", adding(func(int) bool { return false }))
	expect(t, "rows 0 to 0 alone: the bits differ", adding(func(rows int) bool { return rows == 1 }))
	expect(t, "the bits differ", adding(func(rows int) bool { return rows > 32 && rows <= 64 }))
	expect(t, "no output has 5 rows", testCase{body: func(t *trial) { checkGather(t, shape{rows: 4, cols: 2}) }}.regrouped(5).body)
}

func TestSameRows(t *testing.T) {
	same := func(got, want []float32) func(*trial) {
		return func(t *trial) {
			t.requireFinite("got", got, 2)
			t.sameRows("got", got, want, 2)
		}
	}
	expect(t, "", same([]float32{1, 2}, []float32{1, 2}))
	expect(t, "row 1, column 0", same([]float32{1, 2, 3, 4}, []float32{1, 2, 3.0000002, 4}))
	expect(t, "cannot be compared", same([]float32{1, 2}, []float32{1, 2, 3, 4}))
}
