package schema

import (
	"slices"

	"github.com/weft/weft/llm/internal/grammar"
)

const (
	// maxUnordered is the most values that uniqueItems allows in any order. The work doubles with each.
	maxUnordered = 10
	// maxCounted is the most items that are counted one by one, as "contains" needs.
	maxCounted = 64
)

// arrayRules are what a shape knows of an array.
type arrayRules struct {
	items  []itemRule
	quotas []quota
	unique *value // the keyword, if the items must differ
}

// An itemRule is for the items from one index up to another.
type itemRule struct {
	term
	from, to int
	silent   bool // it does not count for unevaluatedItems
}

// A quota says how many of the items from an index on satisfy a term.
type quota struct {
	term
	from, min, max int
}

func (t term) opposite(why *value) term {
	if t.negated != nil {
		return term{schema: t.schema}
	}
	return term{t.schema, why}
}

// item returns the terms that the item at an index satisfies.
func (c *compiler) item(s *shape, i int) []term {
	c.spend(1 + len(s.items)/8)
	var terms []term
	for _, r := range s.items {
		if r.from <= i && i < r.to {
			terms = append(terms, r.term)
		}
	}
	return terms
}

// uniformFrom returns the index from which all items are treated alike.
func (s *shape) uniformFrom() int {
	from := 0
	for _, r := range s.items {
		from = max(from, r.from%unlimited, r.to%unlimited)
	}
	for _, q := range s.quotas {
		from = max(from, q.from)
	}
	return from
}

// itemRules returns what one of items, prefixItems and additionalItems says.
func (n *node) itemRules(k *value) []itemRule {
	if k.is(kindArray) {
		var rules []itemRule
		for i, schema := range k.items {
			rules = append(rules, itemRule{term: term{schema: schema}, from: i, to: i + 1})
		}
		return rules
	}
	rest := itemRule{term: term{schema: k}, to: unlimited}
	if k.name == "additionalItems" {
		if !n.get("items").is(kindArray) {
			return nil
		}
		rest.from = len(n.get("items").items)
	} else if n.heeded("prefixItems") {
		rest.from = len(n.get("prefixItems").list())
	}
	return []itemRule{rest}
}

func (n *node) quota() quota {
	q := quota{term: term{schema: n.get("contains")}, min: 1, max: unlimited}
	if k := n.get("minContains"); k != nil && (k.count() > 0 || n.heeded(k.name)) {
		q.min = k.count()
	}
	if k := n.get("maxContains"); k != nil {
		q.max = k.count()
	}
	return q
}

func (c *compiler) applyToArray(s *shape, n *node, k *value) []*shape {
	switch k.name {
	case "items", "prefixItems", "additionalItems":
		c.spend(len(k.items) + len(s.items))
		return c.with(s, func(s *shape) { s.items = add(s.items, n.itemRules(k)...) })
	case "contains":
		return c.with(s, func(s *shape) { s.quotas = add(s.quotas, n.quota()) })
	case "uniqueItems":
		if k.isTrue() {
			return c.with(s, func(s *shape) { s.unique = k })
		}
	}
	return []*shape{s}
}

func (c *compiler) refuteArray(s *shape, n *node, k, why *value) []*shape {
	switch k.name {
	case "items", "prefixItems", "additionalItems":
		var ways []*shape
		for _, r := range n.itemRules(k) {
			left := c.failItem(s, r, why)
			if isWhole(left, s) {
				return left
			}
			ways = c.union(ways, left)
		}
		return ways
	case "contains":
		if n.get("minContains") == nil {
			none := itemRule{term: term{k, why}, to: unlimited, silent: true}
			return c.with(s, func(s *shape) { s.items = add(s.items, none) })
		}
	case "uniqueItems":
		if k.isFalse() {
			return nil
		}
	}
	c.narrow(why.place())
	return nil
}

// failItem narrows a shape to the arrays with an item that fails a rule.
func (c *compiler) failItem(s *shape, r itemRule, why *value) []*shape {
	terms, fails := c.item(s, r.from), r.opposite(why)
	single := r.to == r.from+1
	alike := single || r.from >= s.uniformFrom()
	switch {
	case alike && c.impossible(append(terms, fails)):
		return nil
	case c.allFail(terms, r.schema, why) && s.min > r.from:
		return []*shape{s}
	case alike && c.allFail(terms, r.schema, why):
		return c.with(s, func(s *shape) { s.atLeast(r.from+1, why) })
	case single:
		return c.with(s, func(s *shape) {
			s.atLeast(r.to, why)
			s.items = add(s.items, itemRule{term: fails, from: r.from, to: r.to, silent: true})
		})
	}
	return c.with(s, func(s *shape) { s.quotas = add(s.quotas, quota{fails, r.from, 1, unlimited}) })
}

func (c *compiler) admitsArray(s *shape, v *value) bool {
	if len(v.items) < s.min || len(v.items) > s.max || s.unique != nil && len(keysOf(v.items, true)) < len(v.items) {
		return false
	}
	for i, item := range v.items {
		if !c.fits(item, c.item(s, i)) {
			return false
		}
	}
	for _, q := range s.quotas {
		sure, possible := 0, 0
		for _, item := range v.items[min(q.from, len(v.items)):] {
			if c.fits(item, []term{q.term}) {
				sure++
			}
			if q.max < unlimited && !c.fits(item, []term{q.opposite(q.schema)}) {
				possible++
			}
		}
		if sure < q.min || possible > q.max {
			return false
		}
	}
	return true
}

func (c *compiler) writeArray(s *shape) *grammar.Expr {
	w := arrayWriter{compiler: c, shape: s, uniform: max(s.uniformFrom(), 1), max: s.max, memo: map[arrayState]*grammar.Expr{}}
	if c.impossible(c.item(s, w.uniform)) {
		w.max = min(w.max, w.uniform)
	}
	var items *grammar.Expr
	switch {
	case s.unique != nil && w.max > 1:
		items = w.distinct()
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
		e = or(e, nothing)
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

// distinct writes items that differ, which needs a list of all that they may be.
func (w *arrayWriter) distinct() *grammar.Expr {
	s := w.shape
	var choices []*grammar.Expr
	seen := map[string]bool{}
	listed := s.uniformFrom() == 0 && len(s.quotas) == 0
	for _, item := range w.set(w.item(s, 0)).shapes {
		values := item.values
		if values == nil && item.kind == kindNumber {
			values = w.fewNumbers(item, maxUnordered)
		}
		listed = listed && values != nil
		for _, v := range values {
			if key := v.key(true); !seen[key] {
				choices, seen[key] = append(choices, w.writeValues(&shape{values: []*value{v}, numberRules: item.numberRules})), true
			}
		}
	}
	if !listed {
		w.fail(s.unique.place().refusal("it needs items that are all from one enum"))
		return nil
	}
	// With few choices, a state is the set of those that are used. With many, they come in order, and it is the next one.
	type state struct{ used, next, count int }
	memo := map[state]*grammar.Expr{}
	var from func(at state) *grammar.Expr
	from = func(at state) *grammar.Expr {
		if e, known := memo[at]; known || !w.spend(8) {
			return e
		}
		var ways []*grammar.Expr
		count := at.count + 1
		if w.max >= len(choices) {
			count = min(count, max(s.min, 1))
		}
		then := func(to state) *grammar.Expr {
			var more *grammar.Expr
			if to.count < w.max || w.max >= len(choices) {
				more = seq(w.comma, from(to))
			}
			if to.count >= s.min {
				return optional(more)
			}
			return more
		}
		if len(choices) <= maxUnordered {
			for i, choice := range choices {
				if at.used>>i&1 == 0 {
					ways = append(ways, seq(choice, then(state{used: at.used | 1<<i, count: count})))
				}
			}
		} else if at.next < len(choices) {
			ways = append(ways, seq(choices[at.next], then(state{next: at.next + 1, count: count})), from(state{next: at.next + 1, count: at.count}))
		}
		memo[at] = or(ways...)
		return memo[at]
	}
	return from(state{})
}
