package checkpoint

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// Evenly gives each rank the same number of so many things. what names them, as "attention heads" does.
func (l *Loader) Evenly(count int, what string) Part {
	ranks := max(l.Share().Ranks, 1)
	if count%ranks != 0 {
		l.Fail(indivisible(fmt.Sprintf("its %d %s do not divide evenly", count, what)))
	}
	each := max(count/ranks, 1)
	return l.Share().Part(count, func(rank int) []Run { return []Run{{rank * count / ranks, each}} })
}

// EvenlyOrRepeated is Evenly, but if there are fewer things than ranks, each is repeated on as many consecutive ranks.
func (l *Loader) EvenlyOrRepeated(count int, what string) Part {
	ranks := l.Share().Ranks
	if count < 1 || count >= ranks || ranks%count != 0 {
		return l.Evenly(count, what)
	}
	return l.Share().Part(count, func(rank int) []Run { return []Run{{rank * count / ranks, 1}} })
}

// Inner divides the inner width of a feed-forward block, where the format of its down matrix allows. The lower ranks may
// get a little more.
func (l *Loader) Inner(down Name, hidden, width int) Part {
	if l.Share().IsWhole() {
		return All(width)
	}
	s := l.source(down, hidden, width)
	inner := l.divideColumns(s)
	// With act-order, a rank takes whole groups from wherever they lie, so that its columns need neither sorting nor padding.
	if sorted := l.readOrder(s); sorted != nil {
		return inner.through(sorted.order)
	}
	return inner
}

// innerUnits are what an inner width may be dealt out in. A GPU's kernels do best with the first.
var innerUnits = []int{256, 128, 64, 32, 16, 8, 4, 2, 1}

// excessAllowed is how much more than an even share the largest may be, for the sake of a larger unit.
const excessAllowed = 1.0 / 16

// divideColumns takes the largest unit that is even enough, or else the most even one that the source's format allows.
func (l *Loader) divideColumns(s source) Part {
	share := l.Share()
	if l.err != nil {
		return share.inUnits(s.cols, 1)
	}
	var keepingType, possible []Part
	for _, unit := range innerUnits {
		if ceilDiv(s.cols, unit) < share.Ranks {
			continue
		}
		part := share.inUnits(s.cols, unit)
		if s.allows(part) {
			possible = append(possible, part)
			if !slices.ContainsFunc(part.byRank, func(runs []Run) bool { return s.formOf(runs).dtype != s.dtype }) {
				keepingType = append(keepingType, part)
			}
		}
	}
	if keepingType != nil {
		possible = keepingType
	}
	if possible == nil {
		l.Fail(indivisible(fmt.Sprintf("tensor %s has %d inputs, which are too few for each rank to have a block of %s",
			s.tensors[0].name, s.cols, s.label)))
		return share.inUnits(s.cols, 1)
	}
	for _, part := range possible {
		if largest := lengthOf(part.byRank[0]); float64(largest*share.Ranks) <= float64(s.cols)*(1+excessAllowed) {
			return part
		}
	}
	return slices.MinFunc(possible, func(a, b Part) int { return lengthOf(a.byRank[0]) - lengthOf(b.byRank[0]) })
}

// inUnits deals out a dimension in units, of which the last may be short. The lower ranks get those that are left over.
func (s Share) inUnits(size, unit int) Part {
	units := ceilDiv(size, unit)
	start := func(rank int) int { return min((rank*(units/s.Ranks)+min(rank, units%s.Ranks))*unit, size) }
	return s.Part(size, func(rank int) []Run { return []Run{{start(rank), start(rank+1) - start(rank)}} })
}

// allows reports whether every rank can hold its part of the source's columns, in some form.
func (s source) allows(cols Part) bool {
	return !slices.ContainsFunc(cols.byRank, func(runs []Run) bool {
		if s.open == nil {
			block, _ := op.DType(s.dtype).Block()
			return commonUnit(block, runs) != block
		}
		f := s.formOf(runs)
		return f.dtype != weft.AWQ && f != asFloats && s.scaled.cutsScales(f.dtype, runs)
	})
}

// formOf returns the form of some of the source's columns, unless they have act-order.
func (s source) formOf(cols []Run) form {
	switch {
	case s.open == nil || s.form == asFloats:
		return s.form
	case s.dtype == weft.AWQ:
		return int4Form(s.label, lengthOf(cols), groupOfPart(s.group, s.cols, cols))
	case lengthOf(cols)%op.DType(s.dtype).ColsMultiple() != 0 || commonUnit(s.scaled.unit, cols) != s.scaled.unit:
		return asFloats
	}
	return s.form
}

// checkColumns refuses a division that a source does not allow.
func (l *Loader) checkColumns(s source, cols Part) {
	if !s.allows(cols) {
		l.Fail(indivisible(fmt.Sprintf("the %s blocks of tensor %s would be cut", s.label, s.tensors[0].name)))
	}
}
