package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

// The cases of FamilyInvariance run on a device that is opened with Options.BatchInvariant. Each holds its results to
// cpuref as any case does, and then computes the same rows in other company, which must give the same bits.

// invariant runs a case on a batch-invariant device of its own. So is any that the case opens after that.
func (c testCase) invariant() testCase {
	return testCase{c.name, c.tier, func(t *trial) {
		t.target = t.target.variant(t.target.Variant, t.target.env)
		t.target.options.BatchInvariant = true
		t.reopen(nil)
		c.body(t)
	}}
}

// sameRows requires that rows of cols values have the bits that they had in other company.
func (t *trial) sameRows(name string, got, want []float32, cols int) {
	if len(got) != len(want) || len(want) == 0 {
		t.fail("%s: %d values cannot be compared with %d", name, len(got), len(want))
	}
	t.sameBits(name, as[uint32](got), as[uint32](want), cols)
}

// regrouping says that a case's ops take each of so many rows by itself, and that every guarded tensor of that height
// has a row for each. run then repeats the ops on stretches of those rows.
type regrouping struct {
	rows int
	// narrow, if the case sets it, makes any other argument that depends on the rows fit those from lo to hi.
	narrow func(lo, hi int)
}

// companies are numbers of rows on both sides of those at which a backend changes its kernel, tile or split.
var companies = []int{1, 2, 8, 9, 17, 33, 65, 130, 300, 600, 1030, 2100}

// regrouped makes an invariant case out of an ordinary one of so many rows.
func (c testCase) regrouped(rows int) testCase {
	return testCase{c.name, c.tier, func(t *trial) {
		t.regrouping = regrouping{rows: rows}
		c.body(t)
	}}.invariant()
}

// regroup runs ops on the first row, on the last, and on a stretch of each size from some place between them.
func (t *trial) regroup(ops func(*weft.Ops) error, results [][]uint32) {
	rows := t.regrouping.rows
	t.require(slices.ContainsFunc(t.buffers, func(b *buffer) bool { return b.writable && b.rows == rows }), "no output has %d rows", rows)
	t.runStretch(ops, results, 0, 1)
	t.runStretch(ops, results, rows-1, rows)
	for _, count := range companies {
		if count < rows {
			lo := 1 + t.rand.IntN(rows-count)
			t.runStretch(ops, results, lo, lo+count)
		}
	}
}

// runStretch runs ops on the rows from lo to hi alone, from the contents that they began with.
func (t *trial) runStretch(ops func(*weft.Ops) error, results [][]uint32, lo, hi int) {
	stretchOf := func(b *buffer, words []uint32) []uint32 { return b.inside(words)[lo*b.cols : hi*b.cols] }
	for _, b := range t.buffers {
		if b.rows != t.regrouping.rows {
			continue
		}
		// ops holds these pointers, so it sees the narrower views.
		all := *b.Tensor
		defer func() { *b.Tensor = all }()
		*b.Tensor = *t.slice(&all, lo, hi)
		if b.writable {
			t.must(writeWords(b.Tensor, stretchOf(b, b.words)))
		}
	}
	if t.regrouping.narrow != nil {
		t.regrouping.narrow(lo, hi)
	}
	t.must(ops(&t.dev.Ops))
	for i, b := range t.buffers {
		if b.writable && b.rows == t.regrouping.rows {
			name := fmt.Sprintf("%s, in a call of rows %d to %d alone", b.name, lo, hi-1)
			t.sameBits(name, t.readWords(b.Tensor), stretchOf(b, results[i]), b.cols)
		}
	}
}
