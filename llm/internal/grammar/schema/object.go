package schema

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/llm/internal/grammar"
)

// maxClasses limits the ways in which the patterns of one object's patternProperties may overlap.
const maxClasses = 128

// A frame is the text around and between an object's members.
type frame struct {
	open, close, empty, between *grammar.Expr
	bareKeys                    bool
	reserved                    []string // what a bare key cannot hold
	taken                       []string // names that are written only where a shape mentions them
	// member writes one member, given how its key is written.
	member func(name *grammar.Expr, k key, terms []term) *grammar.Expr
}

func (c *compiler) braces() frame {
	return frame{
		open: c.openBrace, close: c.closeBrace, empty: c.emptyBraces, between: c.comma,
		bareKeys: c.syntax.BareKeys, reserved: []string{":", ",", "{", "}"},
		member: func(name *grammar.Expr, _ key, terms []term) *grammar.Expr {
			return seq(name, c.colon, c.write(terms))
		},
	}
}

// writeObject writes the members that a shape mentions, in order, and then any others.
func (c *compiler) writeObject(s *shape, f frame) *grammar.Expr {
	names := c.namesOf(s)
	if c.err != nil {
		return nil
	}
	w := objectWriter{
		compiler: c, shape: s, between: f.between, index: map[string]int{},
		needed: make([]bool, len(names)), memo: map[objectState]*grammar.Expr{},
	}
	for i, name := range names {
		var member *grammar.Expr
		if k := c.key(name); c.allowsName(s, name) && !s.bars(name) {
			member = f.member(c.writeKey(name, f), k, c.member(s, k))
		}
		w.index[name], w.named = i, append(w.named, member)
	}
	for _, name := range s.required {
		i := w.index[name]
		w.needed[i] = true
		if w.named[i] == nil {
			c.emptyHint = fmt.Sprintf(": it requires the property %.80q, but allows it no value", name)
		}
	}
	for _, class := range c.otherKeys(s, add(names, f.taken...), f.bareKeys) {
		if terms := c.member(s, class.key); !s.onlyNamed && !c.impossible(terms) {
			w.other = or(w.other, f.member(c.writeOtherKey(class.names, f.bareKeys), class.key, terms))
		}
	}
	start := objectState{unmet: strings.Repeat("?", len(s.clauses))}
	filled := seq(f.open, w.from(start), f.close)
	if w.tooFew && filled == nil {
		c.fail(s.minFrom.place().refusal(`it needs several keys that "properties" does not name, and those could repeat`))
	}
	if c.admitsObject(s, &value{}) {
		return or(f.empty, filled)
	}
	return filled
}

// namesOf returns the names that are written out one by one, in their order.
func (c *compiler) namesOf(s *shape) []string {
	names := c.mentioned(s)
	for _, allowed := range c.set(s.names).shapes {
		for _, v := range allowed.values {
			if c.spend(len(names) / 16); v.kind == kindString && len(names) <= maxProperties && !slices.Contains(names, v.text) {
				names = append(names, v.text)
			}
		}
	}
	if len(names) > maxProperties {
		c.fail(pastLimit(maxProperties, "properties in one object"))
		return nil
	}
	if c.syntax.SortedKeys {
		slices.SortStableFunc(names, compareFolded)
	}
	return names
}

func compareFolded(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) }

// An objectWriter writes an object's members, one state at a time.
type objectWriter struct {
	*compiler
	shape   *shape
	named   []*grammar.Expr // each member that has a name, or nil if it cannot be there
	needed  []bool
	index   map[string]int
	other   *grammar.Expr // a member of any other name
	between *grammar.Expr
	memo    map[objectState]*grammar.Expr
	tooFew  bool // whether minProperties needed more than one other member somewhere
}

// An objectState is what the members so far mean for the rest.
type objectState struct {
	next  int    // the index of the named member to come
	count int    // of members, up to the most that makes a difference
	unmet string // for each clause, '?' if it does not hold yet
}

// from writes the members from a state on. There is at least one in all.
func (w *objectWriter) from(at objectState) *grammar.Expr {
	e, known := w.memo[at]
	if known || !w.spend(8+len(at.unmet)) {
		return e
	}
	between := w.between
	if at.count == 0 {
		between = noText
	}
	if at.next == len(w.named) {
		e = w.others(at, between)
	} else {
		var with, without *grammar.Expr
		present, mayHave := w.after(at, true)
		if mayHave {
			with = w.from(present)
		}
		absent, mayLack := w.after(at, false)
		if mayLack {
			without = w.from(absent)
		}
		if mayHave && mayLack && present == absent {
			e = seq(optional(seq(between, w.named[at.next])), with)
		} else {
			e = or(seq(between, w.named[at.next], with), without)
		}
	}
	w.memo[at] = e
	return e
}

// after returns the state that follows the next named member's presence or absence, and whether that is allowed.
func (w *objectWriter) after(at objectState, present bool) (objectState, bool) {
	s := w.shape
	if present && (w.named[at.next] == nil || at.count == s.max) || !present && w.needed[at.next] {
		return at, false
	}
	unmet := []byte(at.unmet)
	for i, cl := range s.clauses {
		if unmet[i] != '?' {
			continue
		}
		w.spend(len(cl))
		if slices.ContainsFunc(cl, func(p presence) bool { return w.index[p.name] == at.next && p.present == present }) {
			unmet[i] = ' '
		} else if !slices.ContainsFunc(cl, func(p presence) bool { return w.index[p.name] > at.next }) {
			return at, false
		}
	}
	if capped := s.max < len(w.named) || s.max < unlimited && w.other != nil; present && (capped || at.count < max(s.min, 1)) {
		at.count++
	}
	at.next, at.unmet = at.next+1, string(unmet)
	return at, true
}

// others writes the members that follow the named ones. Their keys may repeat, so together they count as one towards
// minProperties.
func (w *objectWriter) others(at objectState, between *grammar.Expr) *grammar.Expr {
	missing, room := max(w.shape.min, 1)-at.count, less(w.shape.max, at.count)
	another := seq(w.between, w.other)
	switch {
	case missing <= 0:
		return repeat(another, 0, room)
	case missing == 1:
		return seq(between, w.other, repeat(another, 0, less(room, 1)))
	}
	w.tooFew = w.tooFew || w.other != nil
	return nil
}

// A class is the names that the same patterns match.
type class struct {
	key
	names spelled
}

// otherKeys divides the names that are allowed, other than those given, by the patterns that they match.
func (c *compiler) otherKeys(s *shape, named []string, bare bool) []class {
	if s.closed() {
		return nil
	}
	allowed := func(sp *spelling) *grammar.Expr { return c.otherNames(s, named, bare, sp) }
	if len(s.names) > 0 && allowed(plain) == nil {
		return nil
	}
	classes := []class{{key{matches: func(*value, bool) bool { return false }}, allowed}}
	for _, r := range s.members {
		for _, p := range r.patterns.list() {
			var split []class
			for _, whole := range classes {
				split = append(split, c.divide(whole, p)...)
			}
			if classes = split; len(classes) > maxClasses {
				c.fail(pastLimit(maxClasses, "overlaps among the patterns at "+r.patterns.pointer()))
				return nil
			}
		}
	}
	return classes
}

// closed reports whether a shape plainly has no members but those that it mentions.
func (s *shape) closed() bool {
	return slices.ContainsFunc(s.members, func(r memberRule) bool { return r.rest.isFalse() && r.patterns == nil && r.besides == nil })
}

// divide returns the parts of a class that surely match a pattern, and that surely do not.
func (c *compiler) divide(whole class, p *value) []class {
	var parts []class
	where := p.parent.place()
	for _, inside := range []bool{true, false} {
		part := class{
			key{matches: func(q *value, generous bool) bool { return q == p && inside || q != p && whole.matches(q, generous) }},
			remember(func(sp *spelling) *grammar.Expr {
				names, pattern := whole.names(sp), c.pattern(p.name, where, sp, !inside)
				if inside {
					return and(names, pattern)
				}
				return except(names, pattern)
			}),
		}
		if c.inhabited(part.names(plain), where) != nil {
			parts = append(parts, part)
		}
	}
	return parts
}

// bareName is what a key may be when it has no quotes, unless the schema names it.
var bareName = sync.OnceValue(func() *grammar.Expr { return mustPattern(`[A-Za-z_][A-Za-z0-9_-]{0,63}`, plain) })

// otherNames returns the names that propertyNames allows, other than those given.
func (c *compiler) otherNames(s *shape, named []string, bare bool, sp *spelling) *grammar.Expr {
	names := sp.anyText
	if len(s.names) > 0 {
		names = nil
		for _, allowed := range c.set(s.names).shapes {
			if allowed.kind == kindString && allowed.values == nil {
				names = or(names, c.stringBody(allowed, sp))
			}
		}
	}
	if bare {
		names = and(names, bareName())
	}
	return except(names, c.spellAny(named, sp))
}

func (c *compiler) writeOtherKey(names spelled, bare bool) *grammar.Expr {
	if bare {
		return lexeme(names(plain))
	}
	return c.quote(names)
}
