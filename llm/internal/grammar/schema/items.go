package schema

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
	if len(v.items) < s.min || len(v.items) > s.max || s.unique != nil && len(c.keysOf(v.items, true)) < len(v.items) {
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
