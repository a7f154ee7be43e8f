package schema

import "github.com/weft/weft/llm/internal/grammar"

// maxUnordered is the most values that uniqueItems allows in any order. The work doubles with each.
const maxUnordered = 10

// writeDistinct writes from one to most items that all differ, which needs a list of all that they may be.
func (c *compiler) writeDistinct(s *shape, most int) *grammar.Expr {
	w := distinctWriter{compiler: c, min: s.min, max: most, memo: map[distinctState]*grammar.Expr{}}
	seen := map[string]bool{}
	listed := s.uniformFrom() == 0 && len(s.quotas) == 0
	for _, item := range c.set(c.item(s, 0)).shapes {
		values := item.values
		if values == nil && item.kind == kindNumber {
			values = c.fewNumbers(item, maxUnordered)
		}
		listed = listed && values != nil
		for _, v := range values {
			if key := v.key(true); !seen[key] {
				seen[key] = true
				w.choices = append(w.choices, c.writeValues(&shape{values: []*value{v}, numberRules: item.numberRules}))
			}
		}
	}
	if !listed {
		c.fail(s.unique.place().refusal("it needs items that are all from one enum"))
		return nil
	}
	if w.max >= len(w.choices) {
		w.max = unlimited
	}
	return w.from(distinctState{})
}

type distinctWriter struct {
	*compiler
	choices  []*grammar.Expr
	min, max int
	memo     map[distinctState]*grammar.Expr
}

// A distinctState is what the items so far mean for the rest.
type distinctState struct {
	used  int // with few choices, a bit for each that is taken
	next  int // with many, which come in their order, the first that is still free
	count int // of items, up to the most that makes a difference
}

// from writes one item or more.
func (w *distinctWriter) from(at distinctState) *grammar.Expr {
	e, known := w.memo[at]
	if known || !w.spend(8+4*min(len(w.choices), maxUnordered)) {
		return e
	}
	count := at.count + 1
	if w.max == unlimited {
		count = min(count, w.min)
	}
	var ways []*grammar.Expr
	if len(w.choices) <= maxUnordered {
		for i, choice := range w.choices {
			if at.used>>i&1 == 0 {
				ways = append(ways, seq(choice, w.after(distinctState{used: at.used | 1<<i, count: count})))
			}
		}
	} else if at.next < len(w.choices) {
		taken := seq(w.choices[at.next], w.after(distinctState{next: at.next + 1, count: count}))
		ways = append(ways, taken, w.from(distinctState{next: at.next + 1, count: at.count}))
	}
	w.memo[at] = or(ways...)
	return w.memo[at]
}

// after writes what follows an item.
func (w *distinctWriter) after(at distinctState) *grammar.Expr {
	var more *grammar.Expr
	if at.count < w.max {
		more = seq(w.comma, w.from(at))
	}
	if at.count >= w.min {
		return optional(more)
	}
	return more
}
