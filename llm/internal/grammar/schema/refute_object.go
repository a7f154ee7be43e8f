package schema

import "slices"

// plainlyFails looks for what tells most branches of a oneOf apart: a required member whose values the other rules out.
func (c *compiler) plainlyFails(s *shape, n *node, why *value) bool {
	properties := n.keyword("properties")
	return slices.ContainsFunc(s.required, func(name string) bool {
		schema := properties.get(name)
		return schema != nil && c.allFail(c.member(s, c.key(name)), schema, why)
	})
}

func (c *compiler) refuteObject(s *shape, n *node, k, why *value) []*shape {
	switch k.name {
	case "required":
		return c.demand(s, anyAbsent(k))
	case "properties":
		var failures []namedTerm
		for _, p := range k.items {
			failures = append(failures, namedTerm{p.name, term{p, why}})
		}
		return c.failMember(s, failures)
	case "patternProperties", "additionalProperties":
		return c.failUnlisted(s, n, k, why)
	case "dependencies", "dependentRequired", "dependentSchemas":
		return c.anyOf(s, k.items, func(d *value) []*shape {
			return c.each(c.demand(s, clause{{d.name, true}}), func(s *shape) []*shape {
				if isSchema(d) {
					return c.refute(s, d, why)
				}
				return c.demand(s, anyAbsent(d))
			})
		})
	}
	c.narrow(why.place())
	return nil
}

func anyAbsent(names *value) clause {
	var cl clause
	for _, name := range names.items {
		cl = append(cl, presence{name: name.text})
	}
	return cl
}

// failUnlisted refutes patternProperties or additionalProperties, by one of the members that the shape mentions.
func (c *compiler) failUnlisted(s *shape, n *node, k, why *value) []*shape {
	names := c.mentioned(s)
	for _, v := range s.values {
		for _, item := range v.items {
			names = append(names, item.name)
		}
	}
	var failures []namedTerm
	r := n.memberRule()
	for _, name := range names {
		listed := r.named.get(name) != nil
		for _, p := range r.patterns.list() {
			listed = listed || c.key(name).matches(p, true)
			if k == r.patterns && c.key(name).matches(p, false) {
				failures = append(failures, namedTerm{name, term{p, why}})
			}
		}
		if k == r.rest && !listed {
			failures = append(failures, namedTerm{name, term{k, why}})
		}
	}
	if !k.isTrue() && !s.closed() {
		c.narrow(why.place()) // a member of another name might fail it too
	}
	return c.failMember(s, failures)
}

// failMember narrows a shape to the objects that have a member which satisfies one of some negated terms.
func (c *compiler) failMember(s *shape, failures []namedTerm) []*shape {
	var byPresence clause // of the members that fail whatever their value
	var byValue []*shape
	for _, f := range failures {
		if present, settled := c.settled(s, f.name); settled && !present {
			continue
		}
		terms := c.member(s, c.key(f.name))
		if c.allFail(terms, f.schema, f.negated) {
			byPresence = append(byPresence, presence{f.name, true})
		} else if !c.impossible(append(terms, f.term)) {
			byValue = c.union(byValue, c.with(s, func(s *shape) {
				s.required, s.extra = add(s.required, f.name), add(s.extra, f)
			}))
		}
	}
	present := c.demand(s, byPresence)
	if isWhole(present, s) {
		return present
	}
	return c.union(present, byValue)
}
