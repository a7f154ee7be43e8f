package schema

import "slices"

// maxWays is how many ways of failing the other branches of a oneOf are kept. Their number multiplies with each branch.
const maxWays = 16

// refute narrows a shape to the values that are sure to fail a schema. why is the keyword that asks for that.
//
// A value fails by failing any one keyword, so the result is a union. Ways of failing that cannot be written as shapes
// are left out.
func (c *compiler) refute(s *shape, schema, why *value) []*shape {
	n := c.node(schema)
	if n.isFalse() || n.lacks(s.kind) {
		return []*shape{s}
	}
	if !c.descend() {
		return nil
	}
	defer c.ascend()
	if s.kind == kindObject && c.plainlyFails(s, n, why) {
		return []*shape{s}
	}
	// The likeliest way to fail is to lack a member, so that goes first, where refuteAll will not drop it.
	order := n.keywords
	if i := slices.Index(order, n.get("required")); i > 0 {
		order = slices.Concat(order[i:], order[:i])
	}
	return c.anyOf(s, order, func(k *value) []*shape {
		if of := keywords[k.name].of; of != kinds && of != s.kind {
			return nil
		}
		if !n.heeded(k.name) {
			c.narrow(why.place())
			return nil
		}
		return c.refuteKeyword(s, n, k, why)
	})
}

// refuteAll narrows a shape to the values that fail all of some schemas, except the one at an index.
func (c *compiler) refuteAll(s *shape, schemas []*value, but int, why *value) []*shape {
	shapes := []*shape{s}
	for i, schema := range schemas {
		if i == but {
			continue
		}
		shapes = c.each(shapes, func(s *shape) []*shape { return c.refute(s, schema, why) })
		if len(shapes) > maxWays {
			shapes = shapes[:maxWays]
			c.narrow(why.place())
		}
	}
	return shapes
}

func (c *compiler) refuteKeyword(s *shape, n *node, k, why *value) []*shape {
	refute := func(s *shape, schema *value) []*shape { return c.refute(s, schema, why) }
	switch k.name {
	case "type":
		if s.kind == kindNumber && n.integersOnly && !s.integer {
			return c.with(s, func(s *shape) { s.notSteps = add(s.notSteps, one) })
		}
	case "enum":
		return c.without(s, k.items, why)
	case "const":
		return c.without(s, []*value{k}, why)
	case "$ref":
		return refute(s, n.target)
	case "allOf":
		return c.anyOf(s, k.items, func(part *value) []*shape { return refute(s, part) })
	case "anyOf":
		return c.refuteAll(s, k.items, -1, why)
	case "oneOf":
		return c.refuteOneOf(s, k, why)
	case "not":
		return c.each(c.apply(s, k), func(t *shape) []*shape { return c.silence(t, s) })
	case "if":
		return c.each(c.branch(s, n, refute), func(t *shape) []*shape { return c.silence(t, s) })
	case "format":
		if s.kind == kindString && isFormat(k.text) {
			c.narrow(why.place()) // a validator need not check formats, so no string is sure to fail one
		}
	case "minLength", "minItems", "minProperties":
		if s.max < k.count() {
			return []*shape{s}
		}
		return c.with(s, func(s *shape) { s.max = k.count() - 1 })
	case "maxLength", "maxItems", "maxProperties":
		if s.min > k.count() {
			return []*shape{s}
		}
		return c.with(s, func(s *shape) { s.atLeast(min(k.count()+1, unlimited), why) })
	case "pattern":
		return c.with(s, func(s *shape) { s.notPatterns = add(s.notPatterns, k) })
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		if k.is(kindNumber) {
			return c.with(s, func(s *shape) { s.bounds = add(s.bounds, boundOf(k).opposite()) })
		}
	case "multipleOf":
		if k.rat().IsInt() || s.values != nil {
			return c.with(s, func(s *shape) { s.notSteps = add(s.notSteps, k) })
		}
		c.narrow(why.place())
	case "then", "else":
	default:
		if s.kind == kindArray {
			return c.refuteArray(s, n, k, why)
		}
		return c.refuteObject(s, n, k, why)
	}
	return nil
}

// refuteOneOf keeps the values that fit no branch, and those that fit two if there are few pairs to try.
func (c *compiler) refuteOneOf(s *shape, k, why *value) []*shape {
	const maxPaired = 3
	all := c.refuteAll(s, k.items, -1, why)
	if isWhole(all, s) {
		return all
	}
	if len(k.items) > maxPaired {
		c.narrow(why.place())
		return all
	}
	for i, first := range k.items {
		for _, second := range k.items[:i] {
			both := c.each(c.apply(s, first), func(s *shape) []*shape { return c.apply(s, second) })
			all = c.union(all, c.each(c.each(both, c.viable), func(t *shape) []*shape { return c.silence(t, s) }))
		}
	}
	return all
}

// silence keeps the rules that a shape has gained since an earlier one from counting for unevaluatedProperties and
// unevaluatedItems. A schema that fails evaluates nothing, and nor does a keyword that its draft lacks.
func (c *compiler) silence(s, earlier *shape) []*shape {
	return c.each(c.finish(s, len(earlier.pending)), func(s *shape) []*shape {
		if len(s.members) == len(earlier.members) && len(s.items) == len(earlier.items) {
			return []*shape{s}
		}
		t := *s
		t.members, t.items = slices.Clone(s.members), slices.Clone(s.items)
		for i := len(earlier.members); i < len(t.members); i++ {
			t.members[i].silent = true
		}
		for i := len(earlier.items); i < len(t.items); i++ {
			t.items[i].silent = true
		}
		return []*shape{&t}
	})
}

// without takes some values out of a shape.
func (c *compiler) without(s *shape, values []*value, why *value) []*shape {
	c.spend(len(values) + len(s.values))
	values = slices.DeleteFunc(slices.Clone(values), func(v *value) bool { return v.kind != s.kind })
	switch {
	case len(values) == 0:
		return []*shape{s}
	case s.values != nil:
		barred := c.keysOf(values, true)
		kept := slices.DeleteFunc(slices.Clone(s.values), func(v *value) bool { return barred[v.key(true)] })
		if len(kept) == len(s.values) {
			return []*shape{s}
		}
		return c.with(s, func(s *shape) { s.values = kept })
	case s.kind == kindString:
		return c.with(s, func(s *shape) { s.notStrings = add(s.notStrings, values...) })
	case s.kind == kindNumber:
		return c.between(s, values)
	}
	// An array or an object is sure to differ from those that are all larger, or all smaller.
	c.narrow(why.place())
	least, most := unlimited, 0
	for _, v := range values {
		least, most = min(least, len(v.items)), max(most, len(v.items))
	}
	smaller := c.with(s, func(s *shape) { s.max = min(s.max, least-1) })
	return c.union(smaller, c.with(s, func(s *shape) { s.atLeast(most+1, why) }))
}

// between splits a shape of numbers into the gaps between some values.
func (c *compiler) between(s *shape, values []*value) []*shape {
	slices.SortFunc(values, func(a, b *value) int { return a.rat().Cmp(b.rat()) })
	var gaps []*shape
	for i := range len(values) + 1 {
		gaps = c.union(gaps, c.with(s, func(s *shape) {
			if i > 0 {
				s.bounds = add(s.bounds, bound{at: values[i-1], exclusive: true})
			}
			if i < len(values) {
				s.bounds = add(s.bounds, bound{at: values[i], upper: true, exclusive: true})
			}
		}))
	}
	return gaps
}

// allFail reports whether every value that satisfies some terms is sure to fail a schema.
func (c *compiler) allFail(terms []term, schema, why *value) bool {
	values, before := c.set(terms), c.narrowings
	if _, asked := values.fails[schema]; !asked && values.exact() {
		values.fails[schema] = false // the answer, if a recursive schema comes back to the question
		values.fails[schema] = !slices.ContainsFunc(values.shapes, func(s *shape) bool { return !isWhole(c.refute(s, schema, why), s) })
		c.narrowings = before
	}
	return values.fails[schema]
}
