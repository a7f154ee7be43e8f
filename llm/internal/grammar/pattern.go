package grammar

import "slices"

// PatternOptions adjust Pattern.
type PatternOptions struct {
	// Search lets the pattern match anywhere in the text unless it is anchored, as in JSON Schema.
	Search bool
	// Spell says how one character of some ranges is written, such as with JSON's escapes. Nil means Chars.
	// No spelling may begin with another.
	Spell func(ranges ...Range) *Expr
	// Generous settles the classes on which dialects differ, such as \s, \w and the dot, by taking the characters that any
	// has instead of those that all have. It is for a pattern that must not match.
	Generous bool
	// Spend, if set, is told how many steps the classes took to read, which the length of a pattern does not show.
	Spend func(steps int)
}

// Pattern parses a regular expression, of ECMAScript or Go. What cannot be enforced is refused by name, with an error that
// wraps errors.ErrUnsupported.
func Pattern(source string, opt PatternOptions) (e *Expr, err error) {
	defer catch(&err)
	t, ranges := parsePattern(source)
	if opt.Spend != nil {
		opt.Spend(ranges / rangesInStep)
	}
	b := builder{spell: opt.Spell, generous: opt.Generous, spelt: map[spelling]*Expr{}, ranges: new(int)}
	if b.spell == nil {
		b.spell = Chars
	}
	if !opt.Search {
		return b.before(t, plain(empty)).texts[1][1], nil
	}
	t.trim(true)
	t.trim(false)
	return concat(b.anything(), b.before(t, b.anything())).texts[1][1], nil
}

// trim cuts the repeats at one edge of a pattern down to their minimum. A search finds that if it finds more, and needs
// far fewer states for it. It reports whether the term now matches only the empty text, anywhere.
func (t *term) trim(front bool) (gone bool) {
	switch t.op {
	case opRepeat:
		t.max = t.min
		return t.min == 0
	case opAlternate:
		gone = true
		for _, sub := range t.subs {
			gone = sub.trim(front) && gone
		}
	case opConcat:
		subs := slices.All(t.subs)
		if !front {
			subs = slices.Backward(t.subs)
		}
		for _, sub := range subs {
			if !sub.trim(front) {
				return false
			}
		}
		return true
	}
	return gone
}

// A piece is what a part of a pattern matches. With anchors, that depends on where it stands.
type piece struct {
	// texts[s][e] is for a match that starts the whole text if s is 1, and ends it if e is 1.
	texts [2][2]*Expr
	// negates says that it holds a negative lookahead, and so may match less at the start than elsewhere.
	negates bool
}

func plain(e *Expr) piece { return piece{texts: [2][2]*Expr{{e, e}, {e, e}}} }

func (p piece) isPlain() bool { return p == plain(p.texts[0][0]) }

// byPlace makes a piece out of others.
func byPlace(from []piece, texts func(s, e int) *Expr) (p piece) {
	if !slices.ContainsFunc(from, func(p piece) bool { return !p.isPlain() }) {
		return plain(texts(0, 0))
	}
	p.negates = slices.ContainsFunc(from, func(p piece) bool { return p.negates })
	for s := range 2 {
		for e := range 2 {
			p.texts[s][e] = texts(s, e)
		}
	}
	return p
}

func concat(first, second piece) piece {
	a, b := first.texts, second.texts
	return byPlace([]piece{first, second}, func(s, e int) *Expr {
		// Where one of the two is empty, the other reaches both edges.
		secondAlone := a[s][0].nullable && b[s][e].id != b[0][e].id
		firstAlone := b[0][e].nullable && a[s][e].id != a[s][0].id
		before, whole := a[s][0], a[s][e]
		if second.negates && b[s][e].id != b[0][e].id {
			before, whole = Except(before, empty), Except(whole, empty)
		}
		ways := []*Expr{seq(before, b[0][e])}
		if secondAlone {
			ways = append(ways, b[s][e])
		}
		if firstAlone {
			ways = append(ways, whole)
		}
		if all := Or(ways...); all.nullable || !a[s][e].nullable || !b[s][e].nullable {
			return all
		}
		return Or(append(ways, empty)...)
	})
}

func alternate(pieces []piece) piece {
	return byPlace(pieces, func(s, e int) *Expr {
		ways := make([]*Expr, len(pieces))
		for i, p := range pieces {
			ways[i] = p.texts[s][e]
		}
		return Or(ways...)
	})
}

func repeated(p piece, least, most int) piece {
	if p.isPlain() || most == 0 {
		return plain(Repeat(p.texts[0][0], least, most))
	}
	x := p.texts
	return byPlace([]piece{p}, func(s, e int) *Expr {
		var ways []*Expr
		if least == 0 || x[s][e].nullable {
			ways = append(ways, empty)
		}
		least := least
		if x[s][0].nullable || x[0][e].nullable { // empty rounds at an edge make up the count
			least = 0
		}
		if least <= 1 {
			ways = append(ways, x[s][e])
		}
		if most == Unbounded {
			ways = append(ways, Seq(x[s][0], Repeat(x[0][0], least-2, Unbounded), x[0][e]))
		} else if most >= 2 {
			ways = append(ways, Seq(x[s][0], Repeat(x[0][0], least-2, most-2), x[0][e]))
		}
		return Or(ways...)
	})
}

// A builder turns terms into expressions.
type builder struct {
	spell    func(...Range) *Expr
	generous bool
	spelt    map[spelling]*Expr
	ranges   *int // in spelt
}

type spelling struct {
	class    *class
	generous bool
}

var anyClass = everywhere(charSet{anyChar})

func (b builder) char(c *class) *Expr {
	key := spelling{c, b.generous}
	if b.spelt[key] == nil {
		b.spelt[key] = nothing
		if set := c.settle(b.generous); len(set) > 0 {
			if *b.ranges += len(set); *b.ranges > maxPatternRanges {
				tooManyRanges()
			}
			b.spelt[key] = b.spell(slices.Clone(set)...)
		}
	}
	return b.spelt[key]
}

func (b builder) anything() piece { return plain(Repeat(b.char(&anyClass), 0, Unbounded)) }

// piece builds a term that has no lookahead.
func (b builder) piece(t *term) piece {
	subs := make([]piece, len(t.subs))
	for i, sub := range t.subs {
		subs[i] = b.piece(sub)
	}
	switch t.op {
	case opClass:
		return plain(b.char(t.class))
	case opStart:
		return piece{texts: [2][2]*Expr{{nothing, nothing}, {empty, empty}}}
	case opEnd:
		return piece{texts: [2][2]*Expr{{nothing, empty}, {nothing, empty}}}
	case opAlternate:
		return alternate(subs)
	case opRepeat:
		return repeated(subs[0], t.min, t.max)
	}
	all := plain(empty)
	for _, sub := range slices.Backward(subs) {
		all = concat(sub, all)
	}
	return all
}

// before builds a term with rest after it, which runs to the end of the text. A lookahead is a condition on that rest.
func (b builder) before(t *term, rest piece) piece {
	switch {
	case !t.looks:
		return concat(b.piece(t), rest)
	case t.op == opConcat:
		for _, sub := range slices.Backward(t.subs) {
			rest = b.before(sub, rest)
		}
		return rest
	case t.op == opAlternate:
		ways := make([]piece, len(t.subs))
		for i, sub := range t.subs {
			ways[i] = b.before(sub, rest)
		}
		return alternate(ways)
	case t.op == opRepeat:
		switch {
		case t.max == 0:
			return rest
		case t.max != 1:
			unsupported("a lookahead within a repeat")
		case t.min == 0:
			return alternate([]piece{b.before(t.subs[0], rest), rest})
		}
		return b.before(t.subs[0], rest)
	}

	negative := t.op == opNotAhead
	b.generous = b.generous != negative
	ahead := b.before(t.subs[0], b.anything())
	p := byPlace([]piece{rest, ahead}, func(s, _ int) *Expr {
		if negative {
			return Except(rest.texts[s][1], ahead.texts[s][1])
		}
		return And(rest.texts[s][1], ahead.texts[s][1])
	})
	p.negates = p.negates || negative && !p.isPlain()
	return p
}
