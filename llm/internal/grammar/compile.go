package grammar

// A compiler rebuilds an expression so that every part of it matches something, and what is known of each is right.
type compiler struct {
	*worker
	vocabulary *vocabulary

	seen   map[*Expr]bool
	depth  int
	bytes  int
	order  []*Expr // the nodes that are not regular, children first where no rule leads back
	facts  map[identity]facts
	result map[identity]*Expr
}

// facts are what a Rule cannot know of itself when it is made.
type facts struct {
	viable, nullable bool
	first            byteSet
}

// compile returns the expression to match with, and about how much memory it and e take.
func (w *worker) compile(e *Expr, v *vocabulary) (root *Expr, bytes int) {
	c := compiler{worker: w, vocabulary: v, seen: map[*Expr]bool{}, facts: map[identity]facts{}, result: map[identity]*Expr{}}
	c.gather(e)
	// Facts only grow, so this ends, as a rule in the third round.
	for changed := true; changed; {
		changed = false
		for _, node := range c.order {
			if f := c.infer(node); f != c.facts[node.id] {
				c.facts[node.id], changed = f, true
			}
		}
	}
	root = c.rebuild(e)
	cleared := map[identity]bool{}
	for _, node := range c.order {
		if rule := c.result[node.id]; node.kind == kindRule && rule != nil {
			c.checkStart(rule, cleared)
		}
	}
	return root, c.bytes + nodeBytes*len(c.result)
}

func (c *compiler) gather(e *Expr) {
	if c.seen[e] {
		return
	}
	c.seen[e] = true
	c.bytes += nodeBytes + len(e.text) + 8*len(e.parts)
	c.spend(len(e.parts))
	switch {
	case len(c.seen) > maxNodes:
		refuse("the grammar is %w: it has more than %d nodes", ErrLimit, maxNodes)
	case c.depth > maxDepth:
		refuse("the grammar is %w: it is more than %d nodes deep", ErrLimit, maxDepth)
	case e.kind == kindRule && e.a == nil:
		refuse("a rule of the grammar is not defined")
	case (e.kind == kindAnd || e.kind == kindExcept) && e.has(irregular):
		refuse("a part of And or Except: %w", errIrregular)
	}
	c.depth++
	e.children(c.gather)
	c.depth--
	if e.has(irregular) {
		c.order = append(c.order, e)
	}
}

func (c *compiler) factsOf(e *Expr) facts {
	c.spend(1)
	if e.has(irregular) {
		return c.facts[e.id]
	}
	e = c.prune(e, c.result)
	return facts{e != nothing, e.nullable, e.first}
}

// infer returns what follows for a node from what is known of its children so far.
func (c *compiler) infer(e *Expr) (f facts) {
	switch e.kind {
	case kindToken:
		f.viable = c.vocabulary.has(int32(e.min))
	case kindSeq:
		if a, b := c.factsOf(e.a), c.factsOf(e.b); a.viable && b.viable {
			f = facts{true, a.nullable && b.nullable, a.first}
			if a.nullable {
				f.first = f.first.or(b.first)
			}
		}
	case kindOr:
		for _, part := range e.parts {
			p := c.factsOf(part)
			f = facts{f.viable || p.viable, f.nullable || p.nullable, f.first.or(p.first)}
		}
	case kindRepeat:
		if f = c.factsOf(e.a); e.min == 0 {
			f.viable, f.nullable = true, true
		}
	case kindRule:
		f = c.factsOf(e.a)
	}
	return f
}

func (c *compiler) rebuild(e *Expr) *Expr {
	if !e.has(irregular) {
		return c.prune(e, c.result)
	}
	switch f := c.facts[e.id]; {
	case !f.viable:
		return nothing
	case c.result[e.id] != nil:
	case e.kind == kindRule:
		rule := &Expr{id: e.id, kind: kindRule, traits: irregular, nullable: f.nullable, first: f.first, longest: endless}
		c.result[e.id] = rule
		rule.a = c.rebuild(e.a)
	default:
		c.result[e.id] = e.rebuilt(c.rebuild)
	}
	return c.result[e.id]
}

// checkStart refuses a rule that can begin with itself. In cleared, the nodes that are still being checked are false.
func (c *compiler) checkStart(e *Expr, cleared map[identity]bool) {
	done, met := cleared[e.id]
	switch {
	case done, !e.has(irregular):
		return
	case met:
		refuse("a rule of the grammar is used at its own start")
	}
	cleared[e.id] = false
	if e.kind == kindSeq && !e.a.nullable {
		c.checkStart(e.a, cleared)
	} else {
		e.children(func(child *Expr) { c.checkStart(child, cleared) })
	}
	cleared[e.id] = true
}
