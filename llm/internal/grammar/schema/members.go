package schema

import "slices"

// objectRules are what a shape knows of an object.
type objectRules struct {
	members   []memberRule
	extra     []namedTerm
	names     []term // that every key satisfies
	required  []string
	clauses   []clause
	onlyNamed bool // no key is written that the shape does not mention
}

// A memberRule gives schemas to an object's members by their names.
type memberRule struct {
	named, patterns *value // "properties" and "patternProperties", or nil
	// rest, unless nil, is for the names that this rule does not otherwise cover, nor any rule in besides.
	rest    *value
	besides []memberRule
	silent  bool // it covers nothing when it is in besides
}

// A namedTerm is for one member's value.
type namedTerm struct {
	name string
	term
}

// A clause holds if any of its names is present, or absent, as it says.
type clause []presence

type presence struct {
	name    string
	present bool
}

// A key is a member's name, or a class of names that the rules treat alike.
type key struct {
	name  string
	known bool // false for a class, none of whose names the shape mentions
	// matches reports whether a pattern surely matches or, if generous, whether it may.
	matches func(pattern *value, generous bool) bool
}

func (c *compiler) key(name string) key {
	return key{name, true, func(pattern *value, generous bool) bool {
		return c.matches(pattern.name, pattern.parent.place(), name, generous)
	}}
}

// lists reports whether a rule's properties or patterns surely cover a key.
func (r memberRule) lists(k key) bool {
	return k.known && r.named.get(k.name) != nil ||
		slices.ContainsFunc(r.patterns.list(), func(p *value) bool { return k.matches(p, false) })
}

// member returns the terms that a member's value satisfies.
func (c *compiler) member(s *shape, k key) []term {
	c.spend(len(s.members) + len(s.extra))
	var terms []term
	for _, r := range s.members {
		if schema := r.named.get(k.name); k.known && schema != nil {
			terms = append(terms, term{schema: schema})
		}
		for _, p := range r.patterns.list() {
			if k.matches(p, true) {
				terms = append(terms, term{schema: p})
			}
		}
		covers := func(other memberRule) bool { return !other.silent && (other.rest != nil || other.lists(k)) }
		if r.rest != nil && !r.lists(k) && !slices.ContainsFunc(r.besides, covers) {
			terms = append(terms, term{schema: r.rest})
		}
	}
	for _, e := range s.extra {
		if k.known && e.name == k.name {
			terms = append(terms, e.term)
		}
	}
	return terms
}

// mentioned returns the names that a shape speaks of, those of "properties" first.
func (c *compiler) mentioned(s *shape) []string {
	var names []string
	seen := map[string]bool{}
	mention := func(name string) {
		if c.spend(1); !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	for _, r := range s.members {
		for _, p := range r.named.list() {
			mention(p.name)
		}
	}
	for _, name := range s.required {
		mention(name)
	}
	for _, e := range s.extra {
		mention(e.name)
	}
	for _, cl := range s.clauses {
		for _, p := range cl {
			mention(p.name)
		}
	}
	return names
}

func (n *node) memberRule() memberRule {
	return memberRule{named: n.keyword("properties"), patterns: n.get("patternProperties"), rest: n.get("additionalProperties")}
}

func (c *compiler) applyToObject(s *shape, n *node, k *value) []*shape {
	switch k.name {
	case "properties", "patternProperties", "additionalProperties":
		// The three make one rule, which takes its turn where "properties" stands, since that decides the order of keys.
		if r := n.memberRule(); k == r.named || r.named == nil && (k == r.patterns || r.patterns == nil) {
			return c.with(s, func(s *shape) { s.members = add(s.members, r) })
		}
	case "required":
		return c.with(s, func(s *shape) { s.required = add(s.required, texts(k)...) })
	case "propertyNames":
		return c.with(s, func(s *shape) { s.names = add(s.names, term{schema: k}) })
	case "dependencies", "dependentRequired", "dependentSchemas":
		shapes := []*shape{s}
		for _, d := range k.items {
			shapes = c.each(shapes, func(s *shape) []*shape { return c.depend(s, d) })
		}
		return shapes
	}
	return []*shape{s}
}

func texts(list *value) []string {
	var all []string
	for _, item := range list.items {
		all = append(all, item.text)
	}
	return all
}

// depend applies what the presence of one member asks for: other members, or a schema.
func (c *compiler) depend(s *shape, d *value) []*shape {
	absent := presence{name: d.name}
	if isSchema(d) {
		return c.later(s, func(s *shape) []*shape {
			present := c.each(c.demand(s, clause{{d.name, true}}), func(s *shape) []*shape { return c.apply(s, d) })
			return c.union(present, c.demand(s, clause{absent}))
		})
	}
	return c.with(s, func(s *shape) {
		s.clauses = slices.Clip(s.clauses)
		for _, name := range texts(d) {
			s.clauses = append(s.clauses, clause{absent, {name, true}})
		}
	})
}

// settled reports whether all of a shape's objects have a member, or all lack it, and which.
func (c *compiler) settled(s *shape, name string) (present, settled bool) {
	c.spend(1 + (len(s.required)+len(s.clauses))/16)
	if slices.Contains(s.required, name) {
		return true, true
	}
	return false, s.bars(name) || c.impossible(c.member(s, c.key(name)))
}

func (s *shape) bars(name string) bool {
	return slices.ContainsFunc(s.clauses, func(cl clause) bool { return len(cl) == 1 && cl[0] == presence{name: name} })
}

// demand narrows a shape to the objects for which a clause holds.
func (c *compiler) demand(s *shape, cl clause) []*shape {
	var open clause
	for _, p := range cl {
		if present, settled := c.settled(s, p.name); !settled {
			open = append(open, p)
		} else if present == p.present {
			return []*shape{s}
		}
	}
	switch {
	case len(open) == 0:
		return nil
	case len(open) == 1 && open[0].present:
		return c.with(s, func(s *shape) { s.required = add(s.required, open[0].name) })
	}
	return c.with(s, func(s *shape) { s.clauses = add(s.clauses, open) })
}

// viable drops a shape that requires a member which it cannot have.
func (c *compiler) viable(s *shape) []*shape {
	for _, name := range s.required {
		if s.bars(name) || c.impossible(c.member(s, c.key(name))) {
			return nil
		}
	}
	return []*shape{s}
}

func (c *compiler) admitsObject(s *shape, v *value) bool {
	lacks := func(name string) bool { return v.get(name) == nil }
	broken := func(cl clause) bool {
		return !slices.ContainsFunc(cl, func(p presence) bool { return p.present != lacks(p.name) })
	}
	misfit := func(item *value) bool {
		return !c.allowsName(s, item.name) || !c.fits(item, c.member(s, c.key(item.name)))
	}
	return s.min <= len(v.items) && len(v.items) <= s.max && !slices.ContainsFunc(s.required, lacks) &&
		!slices.ContainsFunc(s.clauses, broken) && !slices.ContainsFunc(v.items, misfit)
}

func (c *compiler) allowsName(s *shape, name string) bool {
	return len(s.names) == 0 || c.fits(&value{kind: kindString, text: name}, s.names)
}
