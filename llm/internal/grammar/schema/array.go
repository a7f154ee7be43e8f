package schema

import (
	"slices"

	"github.com/weft/weft/llm/internal/grammar"
)

// maxCounted is the most items that are counted one by one, as "contains" needs.
const maxCounted = 64

func (c *compiler) writeArray(s *shape) *grammar.Expr {
	w := arrayWriter{compiler: c, shape: s, uniform: max(s.uniformFrom(), 1), max: s.max, memo: map[arrayState]*grammar.Expr{}}
	if c.impossible(c.item(s, w.uniform)) {
		w.max = min(w.max, w.uniform)
	}
	var items *grammar.Expr
	switch {
	case s.unique != nil && w.max > 1:
		items = c.writeDistinct(s, w.max)
	case len(s.quotas) > 0 && (s.min > maxCounted || slices.ContainsFunc(s.quotas, quota.tooLarge)):
		c.fail(pastLimit(maxCounted, "items to count for the schema at "+s.quotas[0].schema.pointer()))
	default:
		if len(s.quotas) > 0 && w.max < unlimited {
			w.max = min(w.max, max(maxCounted, w.uniform))
		}
		items = w.from(arrayState{found: string(make([]byte, len(s.quotas)))})
	}
	filled := seq(c.openBracket, items, c.closeBracket)
	if c.admitsArray(s, &value{}) {
		return or(c.emptyBrackets, filled)
	}
	return filled
}

func (q quota) tooLarge() bool { return q.min > maxCounted }

// An arrayWriter writes an array's items, one state at a time.
type arrayWriter struct {
	*compiler
	shape   *shape
	uniform int // the index from which all items are alike, and follow a comma
	max     int
	memo    map[arrayState]*grammar.Expr
}

// An arrayState is what the items so far mean for the rest.
type arrayState struct {
	count int    // up to the most that makes a difference
	found string // a byte for each quota: how many items were written to satisfy it
}

// from writes the items from a state on. There is at least one in all.
func (w *arrayWriter) from(at arrayState) *grammar.Expr {
	e, known := w.memo[at]
	if known || !w.spend(8) {
		return e
	}
	s, met := w.shape, true
	next := arrayState{at.count + 1, at.found}
	looping := at.count >= max(w.uniform, s.min) && w.max == unlimited
	if looping {
		next.count = at.count
	}
	for i, q := range s.quotas {
		found := int(at.found[i])
		met = met && found >= q.min
		wanted := found < q.min || q.max < unlimited && found < maxCounted
		if wanted && found < q.max && q.from <= at.count && at.count < w.max {
			counted := []byte(at.found)
			counted[i]++
			e = or(e, seq(w.next(at.count, i), w.from(arrayState{next.count, string(counted)})))
		}
	}
	if met && at.count >= max(s.min, 1) {
		e = or(e, noText)
	}
	switch {
	case at.count >= w.max:
	case len(s.quotas) == 0 && at.count >= w.uniform:
		e = repeat(w.next(at.count, -1), max(s.min-at.count, 0), less(w.max, at.count))
	case looping:
		e = seq(repeat(w.next(at.count, -1), 0, unlimited), e)
	default:
		e = or(e, seq(w.next(at.count, -1), w.from(next)))
	}
	w.memo[at] = e
	return e
}

// next writes the item at an index, with its comma. It counts for one quota, or for none if that is -1.
func (w *arrayWriter) next(index, countsFor int) *grammar.Expr {
	terms := w.item(w.shape, index)
	for i, q := range w.shape.quotas {
		if i == countsFor {
			terms = append(terms, q.term)
		} else if q.max < unlimited {
			terms = append(terms, q.opposite(q.schema))
		}
	}
	if index == 0 {
		return w.write(terms)
	}
	return seq(w.comma, w.write(terms))
}
