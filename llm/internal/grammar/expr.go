// Package grammar turns a description of a text into the tokens that may come next in it.
//
// A place in a text is itself an expression: the texts that may still follow, which is called a derivative. Each
// derivative that is met becomes a state of one automaton, which all the grammars of a Cache share, and a state keeps its
// mask. docs/grammar.md has the outline.
package grammar

import (
	"slices"
	"sync/atomic"
	"unicode/utf8"
)

// Unbounded is Repeat's max for no limit.
const Unbounded = -1

// Text is exactly s. If that is not valid UTF-8, it matches nothing.
func Text(s string) *Expr {
	if !utf8.ValidString(s) {
		return nothing
	}
	const piece = 64 // each derivative hashes what is left of a piece
	e := empty
	for ; len(s) > piece; s = s[:len(s)-piece] {
		e = seq(literal(s[len(s)-piece:]), e)
	}
	return seq(literal(s), e)
}

// Token is one token, such as a marker. It is the only way to allow a special token, which has no text.
func Token(id int32) *Expr {
	return sealed(Expr{kind: kindToken, min: int(id), traits: irregular, shortest: 1, longest: 1})
}

// Seq is its parts in turn. With none it is the empty text.
func Seq(parts ...*Expr) *Expr {
	e := empty
	for _, part := range slices.Backward(parts) {
		e = seq(part, e)
	}
	return e
}

// Or is any of its parts, which may overlap. With none it matches nothing.
func Or(parts ...*Expr) *Expr {
	const small = 16 // to copy out larger choices would make a chain of them quadratic
	flat := make([]*Expr, 0, len(parts))
	for _, part := range parts {
		if part.kind == kindOr && len(part.parts) <= small {
			flat = append(flat, part.parts...)
		} else {
			flat = append(flat, part)
		}
	}
	return choice(flat)
}

// Repeat is e from min to max times. Large counts cost no more than small ones.
func Repeat(e *Expr, min, max int) *Expr {
	if max != Unbounded && (max < min || max < 0) {
		return nothing
	}
	if min < 0 || e.nullable {
		min = 0
	}
	switch {
	case max == 0, e == empty, e == nothing && min == 0:
		return empty
	case e == nothing, max == 1 && (min == 1 || e.nullable), e.kind == kindRepeat && e.min == 0 && e.max == Unbounded:
		return e
	}
	return repeat(e, min, max)
}

// Optional is e or the empty text.
func Optional(e *Expr) *Expr { return Repeat(e, 0, 1) }

// And is the texts that all its parts match. They must be regular.
func And(parts ...*Expr) *Expr {
	if len(parts) == 0 {
		return Repeat(Chars(anyChar), 0, Unbounded)
	}
	var flat []*Expr
	for _, part := range parts {
		if part = part.unmarked(); part.kind == kindAnd {
			flat = append(flat, part.parts...)
		} else {
			flat = append(flat, part)
		}
	}
	if slices.ContainsFunc(parts, (*Expr).isLexeme) {
		return Lexeme(intersection(flat))
	}
	return intersection(flat)
}

// Except is the texts of e that are not in other. Both must be regular.
func Except(e, other *Expr) *Expr {
	if e.isLexeme() {
		return Lexeme(difference(e.a, other.unmarked()))
	}
	return difference(e, other.unmarked())
}

// Lexeme is e, which must be regular, marked as a unit that many places share, such as a string, a number or a run of
// whitespace. The mark changes only the speed: the tokens that fit within a lexeme are worked out once for all its places.
// It serves best where the lexeme has a clear end, so a string's should hold its quotes.
func Lexeme(e *Expr) *Expr {
	if e == nothing || e == empty || e.kind == kindText || e.isLexeme() || e.has(irregular) {
		return e
	}
	marked := Expr{kind: kindLexeme, a: e, traits: marks, nullable: e.nullable, first: e.first, shortest: e.shortest, longest: e.longest}
	return sealed(marked)
}

var rulesMade atomic.Uint64

// Rule is an expression that can be used before it is defined, and so within itself, though not at its own start.
func Rule() *Expr {
	return &Expr{kind: kindRule, id: hash([2]uint64{uint64(kindRule), rulesMade.Add(1)}), traits: irregular, longest: endless}
}

// Define gives a Rule its body.
func (e *Expr) Define(body *Expr) {
	if e.kind != kindRule || e.a != nil {
		panic("grammar: Define needs a Rule that has no body yet")
	}
	e.a = body
}

// MultipleOf is the runs of one or more decimal digits whose value is a multiple of n.
func MultipleOf(n uint32) *Expr {
	if n == 0 {
		return Repeat(Text("0"), 1, Unbounded)
	}
	var starts []*Expr
	for digit := range uint32(10) {
		starts = append(starts, seq(literal(string(rune('0'+digit))), multiple(n, digit%n)))
	}
	return choice(starts)
}
