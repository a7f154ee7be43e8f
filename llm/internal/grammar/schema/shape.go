package schema

import (
	"encoding/binary"
	"slices"

	"github.com/weft/weft/llm/internal/grammar"
)

// A term says that a value fits a schema or, if negated, that it fails it.
type term struct {
	schema  *value
	negated *value // the keyword, such as "not" or "oneOf", that asks for the failure
}

// A shape is a set of values of one kind. It is not changed once it is made: see with.
type shape struct {
	kind kind
	// values, unless nil, lists the whole set. They satisfy all the other fields.
	values []*value
	// min and max count a string's characters, an array's items or an object's members.
	min, max int
	minFrom  *value // the keyword that set min

	stringRules
	numberRules
	arrayRules
	objectRules

	// pending is the negations that are still to be applied. They come last, since the more that is known of a shape, the
	// more often they turn out to leave it whole.
	pending []func(*shape) []*shape
}

// everything is a shape for each kind.
var everything = []*shape{
	{kind: kindObject, max: unlimited},
	{kind: kindArray, max: unlimited},
	{kind: kindString, max: unlimited},
	{kind: kindNumber, max: unlimited},
	{kind: kindBoolean, max: unlimited, values: []*value{{kind: kindBoolean, text: "true"}, {kind: kindBoolean, text: "false"}}},
	{kind: kindNull, max: unlimited, values: []*value{{kind: kindNull, text: "null"}}},
}

// add appends to a copy of a list, which other shapes may share.
func add[T any](list []T, more ...T) []T { return append(slices.Clip(list), more...) }

// with returns a narrower copy of a shape, or none if that is plainly empty.
//
// Like all functions that narrow a shape, it returns the shape itself only if nothing was taken from it: see isWhole.
func (c *compiler) with(s *shape, change func(*shape)) []*shape {
	if !c.spend(4 + len(s.values)) {
		return nil
	}
	t := *s
	change(&t)
	if t.min > t.max || t.min == unlimited {
		return nil
	}
	if t.values == nil {
		return []*shape{&t}
	}
	t.values = slices.DeleteFunc(slices.Clone(t.values), func(v *value) bool { return !c.admits(&t, v) })
	switch {
	case len(t.values) == 0:
		return nil
	case len(t.values) == len(s.values) && t.integer == s.integer && t.kind > kindArray:
		return []*shape{s}
	}
	return []*shape{&t}
}

// isWhole reports whether narrowing a shape took nothing from it.
func isWhole(narrowed []*shape, s *shape) bool { return len(narrowed) == 1 && narrowed[0] == s }

// later returns the shape with a step put off until finish.
func (c *compiler) later(s *shape, step func(*shape) []*shape) []*shape {
	c.spend(4 + len(s.pending))
	t := *s
	t.pending = add(t.pending, step)
	return []*shape{&t}
}

// finish takes a shape's pending steps, but for the first keep.
func (c *compiler) finish(s *shape, keep int) []*shape {
	if len(s.pending) == keep {
		return []*shape{s}
	}
	bare := *s
	bare.pending = s.pending[:keep]
	shapes := []*shape{&bare}
	for _, step := range s.pending[keep:] {
		shapes = c.each(shapes, func(s *shape) []*shape {
			return c.each(step(s), func(s *shape) []*shape { return c.finish(s, keep) })
		})
	}
	return shapes
}

// each narrows every shape of a list, and joins the results.
func (c *compiler) each(shapes []*shape, narrow func(*shape) []*shape) []*shape {
	var all []*shape
	for _, s := range shapes {
		if all = c.union(all, narrow(s)); c.err != nil {
			return nil
		}
	}
	return all
}

func (c *compiler) union(a, b []*shape) []*shape {
	if !c.spend(1) {
		return nil
	}
	if len(a)+len(b) > maxShapes {
		c.fail(pastLimit(maxShapes, "alternatives for one value, from anyOf, oneOf, allOf, not and if"))
		return nil
	}
	if len(a) == 0 {
		return slices.Clip(b)
	}
	return append(a, b...)
}

// A set is the values that satisfy some terms. There is one for each list of terms, so recursion comes back to it.
type set struct {
	terms    []term // without those that all values satisfy
	shapes   []*shape
	known    bool            // false while shapes is being worked out
	narrowed place           // the keyword for which it lacks values that may satisfy the terms, if it does
	fails    map[*value]bool // allFail's answers

	expr    *grammar.Expr
	written bool
	writing bool
}

// exact reports whether the shapes hold every value of the set, so that what is true of them is true of it.
func (s *set) exact() bool { return s.known && s.narrowed.keyword == "" }

func (c *compiler) set(terms []term) *set {
	if !c.spend(1 + len(terms) + len(terms)*len(terms)/128) {
		terms = nil
	}
	var key []byte
	var kept []term
	for _, t := range terms {
		n := c.node(t.schema)
		for c.err == nil && n.target != nil && len(n.keywords) == 1 {
			n = c.node(n.target)
		}
		t.schema = n.value
		trivial := t.negated == nil && len(n.keywords) == 0 && !n.isFalse()
		repeated := slices.ContainsFunc(kept, func(k term) bool { return k.schema == t.schema && (k.negated == nil) == (t.negated == nil) })
		if trivial || repeated {
			continue
		}
		kept = append(kept, t)
		if t.negated == nil {
			key = binary.AppendVarint(key, int64(n.id))
		} else {
			key = binary.AppendVarint(key, -int64(n.id))
		}
	}
	if known := c.sets[string(key)]; known != nil {
		return known
	}
	s := &set{terms: kept, fails: map[*value]bool{}}
	c.sets[string(key)] = s
	before := c.narrowings
	s.shapes, s.known = c.satisfy(everything, kept), true
	if c.narrowings != before {
		s.narrowed = c.narrowed
	}
	c.narrowings = before // the set answers for its own
	return s
}

// satisfy narrows shapes to the values that satisfy some terms.
func (c *compiler) satisfy(shapes []*shape, terms []term) []*shape {
	for _, t := range terms {
		shapes = c.each(shapes, func(s *shape) []*shape {
			if t.negated != nil {
				return c.later(s, func(s *shape) []*shape { return c.refute(s, t.schema, t.negated) })
			}
			return c.apply(s, t.schema)
		})
	}
	return c.each(shapes, func(s *shape) []*shape { return c.finish(s, 0) })
}

// impossible reports whether it is plain that no value satisfies some terms.
func (c *compiler) impossible(terms []term) bool {
	s := c.set(terms)
	return s.exact() && len(s.shapes) == 0
}

// fits reports whether a value is sure to satisfy some terms.
func (c *compiler) fits(v *value, terms []term) bool {
	return len(c.satisfy([]*shape{{kind: v.kind, max: unlimited, values: []*value{v}}}, terms)) > 0
}

// admits reports whether a value of a shape's kind is sure to follow its rules.
func (c *compiler) admits(s *shape, v *value) bool {
	if !c.spend(1 + len(v.items) + (len(v.text)+len(s.notStrings))/64) {
		return false
	}
	switch s.kind {
	case kindString:
		return c.admitsString(s, v.text)
	case kindNumber:
		return c.admitsNumber(s, v)
	case kindArray:
		return c.admitsArray(s, v)
	case kindObject:
		return c.admitsObject(s, v)
	}
	return true
}

// write returns the expression for the values that satisfy some terms.
func (c *compiler) write(terms []term) *grammar.Expr {
	s := c.set(terms)
	if s.writing && s.expr == nil {
		s.expr = grammar.Rule()
	}
	if s.written || s.writing || !c.descend() {
		return s.expr
	}
	defer c.ascend()
	s.writing = true
	var ways []*grammar.Expr
	for _, shape := range s.shapes {
		ways = append(ways, c.writeShape(shape))
	}
	body := or(ways...)
	if body == nil && s.narrowed.keyword != "" && !slices.ContainsFunc(s.terms, func(t term) bool { return t.negated != nil }) {
		c.fail(s.narrowed.refusal(unproven))
	}
	switch {
	case s.expr == nil:
		s.expr = body
	case body == nil:
		s.expr.Define(grammar.Or())
		s.expr = nil
	default:
		s.expr.Define(body)
	}
	s.writing, s.written = false, true
	return s.expr
}

func (c *compiler) writeShape(s *shape) *grammar.Expr {
	switch {
	case !c.spend(1):
		return nil
	case s.values != nil:
		return c.writeValues(s)
	case s.kind == kindString:
		return c.writeString(s)
	case s.kind == kindNumber:
		return c.writeNumber(s)
	case s.kind == kindArray:
		return c.writeArray(s)
	}
	return c.writeObject(s, c.braces())
}
