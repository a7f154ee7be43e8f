package checkpoint

import "slices"

// Run is consecutive indices.
type Run struct{ First, Count int }

func (r Run) end() int { return r.First + r.Count }

// Part is the indices that this rank holds of one dimension, such as a matrix's rows, in the order that it holds them.
// It knows those of the other ranks too, so that what one rank cannot hold is refused by all.
type Part struct {
	size   int // of the whole dimension
	rank   int
	byRank [][]Run
}

// All is the part of a dimension that is not divided.
func All(size int) Part { return Part{size: size, byRank: [][]Run{{{Count: size}}}} }

// Part divides a dimension of that size as runsOf says.
func (s Share) Part(size int, runsOf func(rank int) []Run) Part {
	return newPart(size, s.Rank, max(s.Ranks, 1), runsOf)
}

// newPart joins the runs that touch, and drops the empty ones.
func newPart(size, rank, ranks int, runsOf func(rank int) []Run) Part {
	p := Part{size: size, rank: rank, byRank: make([][]Run, ranks)}
	for rank := range ranks {
		var joined []Run
		for _, run := range runsOf(rank) {
			if last := len(joined) - 1; last >= 0 && joined[last].end() == run.First {
				joined[last].Count += run.Count
			} else if run.Count > 0 {
				joined = append(joined, run)
			}
		}
		p.byRank[rank] = joined
	}
	return p
}

// Join puts dimensions end to end. Either all of them are divided, or none.
func Join(parts ...Part) Part {
	size := 0
	for _, p := range parts {
		size += p.size
	}
	return newPart(size, parts[0].rank, len(parts[0].byRank), func(rank int) (runs []Run) {
		offset := 0
		for _, p := range parts {
			for _, run := range p.byRank[rank] {
				runs = append(runs, Run{offset + run.First, run.Count})
			}
			offset += p.size
		}
		return runs
	})
}

// Times replaces each index with n of them, as from heads to their values.
func (p Part) Times(n int) Part {
	return newPart(p.size*n, p.rank, len(p.byRank), func(rank int) (runs []Run) {
		for _, run := range p.byRank[rank] {
			runs = append(runs, Run{run.First * n, run.Count * n})
		}
		return runs
	})
}

// through replaces each index i with order[i].
func (p Part) through(order []int32) Part {
	return newPart(p.size, p.rank, len(p.byRank), func(rank int) (runs []Run) {
		for _, i := range indicesOf(p.byRank[rank]) {
			runs = append(runs, Run{int(order[i]), 1})
		}
		return runs
	})
}

// Size returns the size of the whole dimension.
func (p Part) Size() int { return p.size }

// Len returns how many indices this rank holds.
func (p Part) Len() int { return lengthOf(p.runs()) }

// Pick returns this rank's values of each row, given whole rows. It returns nil for none.
func (p Part) Pick(values []float32) (picked []float32) {
	if p.isAll() || values == nil {
		return values
	}
	for row := range slices.Chunk(values, p.size) {
		for _, run := range p.runs() {
			picked = append(picked, row[run.First:run.end()]...)
		}
	}
	return picked
}

func (p Part) runs() []Run { return p.byRank[p.rank] }

func (p Part) isAll() bool { return len(p.runs()) == 1 && p.runs()[0].Count == p.size }

func (p Part) indices() []int { return indicesOf(p.runs()) }

func lengthOf(runs []Run) (length int) {
	for _, run := range runs {
		length += run.Count
	}
	return length
}

func indicesOf(runs []Run) []int {
	indices := make([]int, 0, lengthOf(runs))
	for _, run := range runs {
		for i := range run.Count {
			indices = append(indices, run.First+i)
		}
	}
	return indices
}

// commonUnit returns the greatest divisor of unit that no run cuts.
func commonUnit(unit int, runs []Run) int {
	for _, run := range runs {
		unit = gcd(gcd(unit, run.First), run.Count)
	}
	return unit
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
