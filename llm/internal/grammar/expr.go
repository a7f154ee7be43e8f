// Package grammar turns a description of a text into the tokens that may come next in it.
package grammar

import "errors"

// An Expr is a set of texts. It is immutable, apart from a Rule's one Define, and may be shared among expressions.
//
// An expression is regular if it holds no Rule and no Token.
type Expr struct{} // PLACEHOLDER: the whole file

// Unbounded is Repeat's max for no limit.
const Unbounded = -1

// A Range is the characters from Lo to Hi.
type Range struct{ Lo, Hi rune }

// Text is exactly s.
func Text(s string) *Expr { return nil }

// Chars is one character of those ranges, in UTF-8. Surrogates are left out.
func Chars(ranges ...Range) *Expr { return nil }

// Token is one token, such as a marker. It is the only way to allow a special token, which has no text.
func Token(id int32) *Expr { return nil }

// Seq is its parts in turn. With none it is the empty text.
func Seq(parts ...*Expr) *Expr { return nil }

// Or is any of its parts, which may overlap. With none it matches nothing.
func Or(parts ...*Expr) *Expr { return nil }

// Repeat is e from min to max times. Large counts cost no more than small ones.
func Repeat(e *Expr, min, max int) *Expr { return nil }

// Optional is e or the empty text.
func Optional(e *Expr) *Expr { return nil }

// And is the texts that all its parts match. They must be regular.
func And(parts ...*Expr) *Expr { return nil }

// Except is the texts of e that are not in other. Both must be regular.
func Except(e, other *Expr) *Expr { return nil }

// Lexeme is e, which must be regular, marked as a unit that many places share, such as a string, a number or a key.
func Lexeme(e *Expr) *Expr { return nil }

// Rule is an expression that can be used before it is defined, and so within itself, though not at its own start.
func Rule() *Expr { return nil }

// Define gives a Rule its body.
func (e *Expr) Define(body *Expr) {}

// MultipleOf is the runs of one or more decimal digits whose value is a multiple of n.
func MultipleOf(n uint32) *Expr { return nil }

// IsEmpty reports whether a regular expression matches nothing. It fails with ErrLimit if that is too dear to find out.
func IsEmpty(e *Expr) (bool, error) { return false, nil }

// Matches reports whether a regular expression matches the whole of a text.
func Matches(e *Expr, text string) (bool, error) { return false, nil }

// PatternOptions adjust Pattern.
type PatternOptions struct {
	// Search lets the pattern match anywhere in the text unless it is anchored, as in JSON Schema.
	Search bool
	// Spell says how one character of some ranges is written, such as with JSON's escapes. Nil means Chars.
	Spell func(ranges ...Range) *Expr
	// Generous settles the classes on which dialects differ, such as \s, \w and the dot, by taking the characters that any
	// has instead of those that all have. It is for a pattern that must not match.
	Generous bool
}

// Pattern parses a regular expression, of ECMAScript or Go. What cannot be enforced is refused by name.
func Pattern(source string, opt PatternOptions) (*Expr, error) { return nil, nil }

// ErrLimit is wrapped by the error for a grammar that is past a stated limit.
var ErrLimit = errors.New("too large")
