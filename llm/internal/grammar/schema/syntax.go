package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
)

// Syntax says how values are written. The zero value is JSON; models write a tool's arguments in other ways too.
type Syntax struct {
	// Null, True and False are allowed beside JSON's words, as Python's are by models that mix the two.
	Null, True, False string
	// SingleQuotes allows a string in single quotes too, as Python does.
	SingleQuotes bool
	// Quote, if set, stands on both sides of a string, which then has no escapes and cannot hold QuoteText.
	Quote     *grammar.Expr
	QuoteText string
	// BareKeys writes an object's keys without quotes.
	BareKeys bool
	// SortedKeys writes the keys that the schema names in alphabetical order, instead of the schema's.
	SortedKeys bool
	// Compact allows no whitespace.
	Compact bool
	// Arguments, if set, is the layout of the outermost value, which must then be an object.
	Arguments *Layout
}

// maxIndent is the most spaces and tabs after a line break.
const maxIndent = 64

// gap is what may follow a comma or an opening bracket, or come before a closing one.
var gap = lexeme(optional(or(grammar.Text(" "), seq(
	optional(grammar.Text("\r")), grammar.Text("\n"), repeat(grammar.Chars(only(' '), only('\t')), 0, maxIndent),
))))

// notation is the fixed parts of a syntax.
type notation struct {
	comma, colon                             *grammar.Expr
	openBrace, closeBrace, emptyBraces       *grammar.Expr
	openBracket, closeBracket, emptyBrackets *grammar.Expr
	spellings                                []*spelling // one for each kind of quotation mark
}

var spaced, compact = punctuation(gap, optional(grammar.Text(" "))), punctuation(noText, noText)

func punctuation(gap, space *grammar.Expr) notation {
	text := grammar.Text
	return notation{
		comma: seq(text(","), gap), colon: seq(text(":"), space),
		openBrace: seq(text("{"), gap), closeBrace: seq(gap, text("}")), emptyBraces: seq(text("{"), gap, text("}")),
		openBracket: seq(text("["), gap), closeBracket: seq(gap, text("]")), emptyBrackets: seq(text("["), gap, text("]")),
	}
}

func newNotation(syntax Syntax) *notation {
	n := spaced
	if syntax.Compact {
		n = compact
	}
	n.spellings = []*spelling{jsonSpelling}
	if syntax.SingleQuotes {
		n.spellings = pythonSpellings
	}
	return &n
}

// quote writes a string, given its characters.
func (c *compiler) quote(body spelled) *grammar.Expr {
	if q := c.syntax.Quote; q != nil {
		return seq(q, lexeme(lacking(body(plain), c.syntax.QuoteText)), q)
	}
	var ways *grammar.Expr
	for _, sp := range c.spellings {
		ways = or(ways, seq(sp.mark, body(sp), sp.mark))
	}
	return lexeme(ways)
}

// lacking returns the texts of e that do not hold another.
func lacking(e *grammar.Expr, text string) *grammar.Expr {
	if text == "" {
		return e
	}
	return except(e, seq(plain.anyText, grammar.Text(text), plain.anyText))
}

// shared returns the same expression each time for a key.
func (c *compiler) shared(key string, build func() *grammar.Expr) *grammar.Expr {
	e, known := c.literals[key]
	if !known {
		e = build()
		c.literals[key] = e
	}
	return e
}

// writeStrings writes any one of some strings.
func (c *compiler) writeStrings(texts ...string) *grammar.Expr {
	if c.syntax.Quote != nil && c.syntax.QuoteText != "" {
		texts = slices.DeleteFunc(texts, func(s string) bool { return strings.Contains(s, c.syntax.QuoteText) })
	}
	return c.quote(func(sp *spelling) *grammar.Expr { return c.spellAny(texts, sp) })
}

func (c *compiler) spellAny(texts []string, sp *spelling) *grammar.Expr {
	var ways []*grammar.Expr
	for _, s := range texts {
		if c.spend(1) {
			ways = append(ways, c.text(sp, s))
		}
	}
	return or(ways...)
}

func (c *compiler) writeKey(name string, f frame) *grammar.Expr {
	if !f.bareKeys {
		return c.shared("key "+name, func() *grammar.Expr { return c.writeStrings(name) })
	}
	holds := func(reserved string) bool { return reserved != "" && strings.Contains(name, reserved) }
	if name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name[:1], `"'<]`) || holds("\n") ||
		slices.ContainsFunc(f.reserved, holds) {
		c.fail(fmt.Errorf("the schema's property %q cannot be written in this model's calls, whose names have no quotes", name))
	}
	return lexeme(grammar.Text(name))
}

// writeValues writes any one of a shape's listed values.
func (c *compiler) writeValues(s *shape) *grammar.Expr {
	var ways []*grammar.Expr
	var texts []string
	for _, v := range s.values {
		switch v.kind {
		case kindString:
			texts = append(texts, v.text)
		case kindNumber:
			ways = append(ways, numberLiteral(v, s.integer))
		default:
			ways = append(ways, c.writeValue(v))
		}
	}
	if texts != nil {
		return c.writeStrings(texts...)
	}
	if s.values[0].kind == kindNumber {
		return lexeme(or(ways...))
	}
	return or(ways...)
}

func (c *compiler) writeValue(v *value) *grammar.Expr {
	if !c.spend(50) {
		return nil
	}
	switch v.kind {
	case kindString:
		return c.writeStrings(v.text)
	case kindNumber:
		return lexeme(numberLiteral(v, true))
	case kindObject:
		return c.writeListed(v, c.braces(), func(name *grammar.Expr, item *value) *grammar.Expr {
			return seq(name, c.colon, c.writeValue(item))
		})
	case kindArray:
		var items []*grammar.Expr
		for _, item := range v.items {
			items = append(items, c.writeValue(item))
		}
		return frame{open: c.openBracket, close: c.closeBracket, empty: c.emptyBrackets, between: c.comma}.enclose(items)
	}
	return word(v, c.syntax)
}

// word writes true, false or null.
func word(v *value, syntax Syntax) *grammar.Expr {
	other := syntax.Null
	if v.isTrue() {
		other = syntax.True
	} else if v.isFalse() {
		other = syntax.False
	}
	if other == "" {
		return grammar.Text(v.text)
	}
	return or(grammar.Text(v.text), grammar.Text(other))
}

// writeListed writes an object of an enum or a const.
func (c *compiler) writeListed(v *value, f frame, member func(name *grammar.Expr, item *value) *grammar.Expr) *grammar.Expr {
	items := slices.Clone(v.items)
	if c.syntax.SortedKeys {
		slices.SortStableFunc(items, func(a, b *value) int { return compareFolded(a.name, b.name) })
	}
	var members []*grammar.Expr
	for _, item := range items {
		members = append(members, member(c.writeKey(item.name, f), item))
	}
	return f.enclose(members)
}

func (f frame) enclose(items []*grammar.Expr) *grammar.Expr {
	if len(items) == 0 {
		return f.empty
	}
	parts := []*grammar.Expr{f.open}
	for _, item := range items {
		parts = append(parts, item, f.between)
	}
	parts[len(parts)-1] = f.close
	return seq(parts...)
}
