package schema

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/weft/weft/llm/internal/grammar"
)

// stringRules are what a shape knows of a string. All but notStrings are the values of keywords.
type stringRules struct {
	patterns, notPatterns, formats []*value
	notStrings                     []*value
}

type patternKey struct {
	source   string
	spelling *spelling
	generous bool
}

// pattern returns the strings in which every validator finds a pattern or, if generous, in which any might.
func (c *compiler) pattern(source string, where place, sp *spelling, generous bool) *grammar.Expr {
	key := patternKey{source, sp, generous}
	if e := c.patterns[key]; e != nil || !c.spend(4*len(source)) {
		return e
	}
	spell := func(ranges ...grammar.Range) *grammar.Expr { return c.char(sp, ranges...) }
	spend := func(steps int) { c.spend(steps) }
	e, err := grammar.Pattern(source, grammar.PatternOptions{Search: true, Spell: spell, Generous: generous, Spend: spend})
	if c.failAt(where, err); err != nil {
		return nil
	}
	if generous {
		e = seq(e, optional(c.text(sp, "\n"))) // Python's $ matches before a last line break
	}
	c.patterns[key] = e
	return e
}

func (c *compiler) matches(source string, where place, text string, generous bool) bool {
	return c.holds(c.pattern(source, where, plain, generous), where, text)
}

func (c *compiler) holds(e *grammar.Expr, where place, text string) bool {
	if !c.spend(10 + len(text)) {
		return false
	}
	matches, err := c.examiner.Matches(e, text)
	c.failAt(where, err)
	return matches
}

func (c *compiler) admitsString(s *shape, text string) bool {
	if n := utf8.RuneCountInString(text); n < s.min || n > s.max {
		return false
	}
	return !slices.ContainsFunc(s.notStrings, func(v *value) bool { return v.text == text }) &&
		!slices.ContainsFunc(s.patterns, func(k *value) bool { return !c.matches(k.text, k.place(), text, false) }) &&
		!slices.ContainsFunc(s.notPatterns, func(k *value) bool { return c.matches(k.text, k.place(), text, true) }) &&
		!slices.ContainsFunc(s.formats, func(k *value) bool { return !c.holds(c.format(k, plain), k.place(), text) })
}

// cause returns the first keyword that restricts a string's content, or nil.
func (r stringRules) cause() *value {
	if all := slices.Concat(r.patterns, r.formats, r.notPatterns, r.notStrings); len(all) > 0 {
		return all[0]
	}
	return nil
}

func (c *compiler) writeString(s *shape) *grammar.Expr {
	if s.cause() == nil {
		return c.shared(fmt.Sprint("string ", s.min, s.max), func() *grammar.Expr {
			return c.quote(func(sp *spelling) *grammar.Expr { return repeat(sp.freeChar, s.min, s.max) })
		})
	}
	return c.quote(func(sp *spelling) *grammar.Expr { return c.stringBody(s, sp) })
}

// stringBody writes a shape's strings, without their quotes.
func (c *compiler) stringBody(s *shape, sp *spelling) *grammar.Expr {
	if s.values != nil {
		return c.spellAny(texts(&value{items: s.values}), sp)
	}
	var all, none []*grammar.Expr
	for _, k := range s.patterns {
		all = append(all, c.pattern(k.text, k.place(), sp, false))
	}
	for _, k := range s.formats {
		all = append(all, c.format(k, sp))
	}
	if len(all) == 0 || s.min > 0 || s.max < unlimited {
		all = append(all, repeat(sp.anyChar, s.min, s.max))
	}
	for _, k := range s.notPatterns {
		none = append(none, c.pattern(k.text, k.place(), sp, true))
	}
	for _, v := range s.notStrings {
		none = append(none, c.text(sp, v.text))
	}
	if !c.spend(len(all) + len(none)) {
		return nil
	}
	if len(all) == 1 && len(none) == 0 {
		return all[0]
	}
	return c.inhabited(except(and(all...), or(none...)), s.cause().place())
}
