package schema

import "slices"

// apply narrows a shape to the values that fit a schema.
func (c *compiler) apply(s *shape, schema *value) []*shape {
	n := c.node(schema)
	if n.isFalse() || n.lacks(s.kind) || !c.descend() {
		return nil
	}
	defer c.ascend()
	shapes := []*shape{s}
	for _, k := range n.keywords {
		if of := keywords[k.name].of; of == kinds || of == s.kind {
			shapes = c.each(shapes, func(s *shape) []*shape {
				left := c.applyKeyword(s, n, k)
				if !n.heeded(k.name) && n.draft >= 2019 {
					return c.each(left, func(t *shape) []*shape { return c.silence(t, s) })
				}
				return left
			})
		}
	}
	if rest := n.unevaluated(s.kind); rest != nil {
		shapes = c.each(shapes, func(t *shape) []*shape { return c.finish(t, len(s.pending)) })
		shapes = c.each(shapes, func(t *shape) []*shape {
			return c.with(t, func(t *shape) { t.restrictUnevaluated(rest, s) })
		})
	}
	return shapes
}

// keyword returns the value of a keyword that is in force, or nil.
func (n *node) keyword(name string) *value {
	if k := n.get(name); slices.Contains(n.keywords, k) {
		return k
	}
	return nil
}

// lacks reports whether "type" rules out a kind.
func (n *node) lacks(k kind) bool { return !n.kinds[k] && n.keyword("type") != nil }

func (n *node) unevaluated(k kind) *value {
	switch k {
	case kindObject:
		return n.keyword("unevaluatedProperties")
	case kindArray:
		return n.keyword("unevaluatedItems")
	}
	return nil
}

// restrictUnevaluated applies a schema to the members or items that no rule since an earlier shape has spoken of.
func (s *shape) restrictUnevaluated(schema *value, earlier *shape) {
	if s.kind == kindObject {
		s.members = add(s.members, memberRule{rest: schema, besides: s.members[len(earlier.members):]})
		return
	}
	from := 0
	for _, r := range s.items[len(earlier.items):] {
		if !r.silent {
			from = max(from, r.to)
		}
	}
	s.items = add(s.items, itemRule{term: term{schema: schema}, from: from, to: unlimited})
}

// applyKeyword applies one keyword. Some, such as "then", are applied by the keyword that they go with.
func (c *compiler) applyKeyword(s *shape, n *node, k *value) []*shape {
	switch k.name {
	case "type":
		if s.kind == kindNumber && n.integersOnly && !s.integer {
			return c.with(s, func(s *shape) { s.integer = true })
		}
	case "enum":
		return c.among(s, k.items)
	case "const":
		return c.among(s, []*value{k})
	case "$ref":
		return c.apply(s, n.target)
	case "allOf":
		shapes := []*shape{s}
		for _, part := range k.items {
			shapes = c.each(shapes, func(s *shape) []*shape { return c.apply(s, part) })
		}
		return shapes
	case "anyOf":
		return c.anyOf(s, k.items, func(part *value) []*shape { return c.apply(s, part) })
	case "oneOf":
		return c.oneOf(s, k)
	case "not":
		return c.later(s, func(s *shape) []*shape { return c.refute(s, k, k) })
	case "if":
		if n.get("then") != nil || n.get("else") != nil {
			return c.later(s, func(s *shape) []*shape { return c.branch(s, n, c.apply) })
		}
	case "format":
		return c.applyFormat(s, k)
	case "minLength", "minItems", "minProperties":
		return c.with(s, func(s *shape) { s.atLeast(k.count(), k) })
	case "maxLength", "maxItems", "maxProperties":
		return c.with(s, func(s *shape) { s.max = min(s.max, k.count()) })
	case "pattern":
		return c.with(s, func(s *shape) { s.patterns = add(s.patterns, k) })
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		if k.is(kindNumber) {
			return c.with(s, func(s *shape) { s.bounds = add(s.bounds, boundOf(k)) })
		}
	case "multipleOf":
		return c.with(s, func(s *shape) { s.steps = add(s.steps, k) })
	default:
		switch s.kind {
		case kindArray:
			return c.applyToArray(s, n, k)
		case kindObject:
			return c.applyToObject(s, n, k)
		}
	}
	return []*shape{s}
}

func (s *shape) atLeast(count int, keyword *value) {
	if count > s.min {
		s.min, s.minFrom = count, keyword
	}
}

// among narrows a shape to some values.
func (c *compiler) among(s *shape, values []*value) []*shape {
	c.spend(len(values))
	kept, wanted := []*value{}, c.keysOf(s.values, false)
	for _, v := range values {
		if v.kind != s.kind {
			continue
		}
		key := v.key(false)
		c.spend(len(key) / 64)
		if want, listed := wanted[key]; want || !listed && s.values == nil {
			kept, wanted[key] = append(kept, v), false // once only
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return c.with(s, func(s *shape) { s.values = kept })
}

// anyOf joins what each of some parts leaves of a shape.
func (c *compiler) anyOf(s *shape, parts []*value, narrow func(part *value) []*shape) []*shape {
	var all []*shape
	before := c.narrowings
	for _, part := range parts {
		left := narrow(part)
		if isWhole(left, s) {
			c.narrowings = before // what the other parts lost is back
			return left
		}
		all = c.union(all, left)
	}
	return all
}

// oneOf narrows a shape to the values that fit one branch and fail the rest.
func (c *compiler) oneOf(s *shape, k *value) []*shape {
	if c.listedApart(k.items) {
		return c.anyOf(s, k.items, func(branch *value) []*shape { return c.apply(s, branch) })
	}
	var all []*shape
	for i, branch := range k.items {
		failsTheRest := func(s *shape) []*shape { return c.refuteAll(s, k.items, i, k) }
		all = c.union(all, c.each(c.apply(s, branch), func(s *shape) []*shape { return c.later(s, failsTheRest) }))
	}
	return all
}

// listedApart reports whether each of some schemas has a const, and no two the same: the usual way to give each value of
// an enum a title. It spares trying every pair.
func (c *compiler) listedApart(schemas []*value) bool {
	var constants []*value
	for _, schema := range schemas {
		n := c.node(schema)
		if n.keyword("const") == nil || !n.heeded("const") {
			return false
		}
		constants = append(constants, n.get("const"))
	}
	return len(c.keysOf(constants, true)) == len(schemas)
}

// branch splits a shape by "if", and narrows the halves by "then" and "else", with apply or its opposite.
func (c *compiler) branch(s *shape, n *node, narrow func(*shape, *value) []*shape) []*shape {
	half := func(shapes []*shape, name string) []*shape {
		schema := n.get(name)
		if schema == nil {
			schema = always
		}
		return c.each(c.each(shapes, c.viable), func(s *shape) []*shape { return narrow(s, schema) })
	}
	condition := n.get("if")
	failing := c.refute(s, condition, condition)
	if isWhole(failing, s) {
		return half(failing, "else")
	}
	return c.union(half(c.apply(s, condition), "then"), half(failing, "else"))
}

// always is the schema that every value fits.
var always = &value{kind: kindBoolean, text: "true"}
