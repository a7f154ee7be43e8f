package schema

import (
	"slices"

	"github.com/weft/weft/llm/internal/grammar"
)

// or is grammar.Or where nil is the empty set.
func or(ways ...*grammar.Expr) *grammar.Expr {
	var kept []*grammar.Expr
	for _, e := range ways {
		if e != nil {
			kept = append(kept, e)
		}
	}
	switch len(kept) {
	case 0:
		return nil
	case 1:
		return kept[0]
	}
	return grammar.Or(kept...)
}

// seq is grammar.Seq where nil is the empty set.
func seq(parts ...*grammar.Expr) *grammar.Expr {
	if slices.Contains(parts, nil) {
		return nil
	}
	return grammar.Seq(parts...)
}

// and is grammar.And where nil is the empty set.
func and(parts ...*grammar.Expr) *grammar.Expr {
	if slices.Contains(parts, nil) {
		return nil
	}
	return grammar.And(parts...)
}

// except is grammar.Except where nil is the empty set.
func except(e, other *grammar.Expr) *grammar.Expr {
	if e == nil || other == nil {
		return e
	}
	return grammar.Except(e, other)
}

// noText is the empty text.
var noText = grammar.Seq()

// repeat is grammar.Repeat where nil is the empty set, and most may be unlimited.
func repeat(e *grammar.Expr, least, most int) *grammar.Expr {
	switch {
	case least > most || e == nil && least > 0:
		return nil
	case e == nil || most == 0:
		return noText
	case most >= unlimited:
		most = grammar.Unbounded
	}
	return grammar.Repeat(e, least, most)
}

func optional(e *grammar.Expr) *grammar.Expr { return repeat(e, 0, 1) }

func lexeme(e *grammar.Expr) *grammar.Expr {
	if e == nil {
		return nil
	}
	return grammar.Lexeme(e)
}

// less subtracts from a count that may be unlimited.
func less(count, n int) int {
	if count == unlimited {
		return count
	}
	return count - n
}

// inhabited returns a regular expression, or nil if it matches nothing.
func (c *compiler) inhabited(e *grammar.Expr, blame place) *grammar.Expr {
	if e == nil || !c.spend(20) {
		return nil
	}
	empty, err := c.examiner.IsEmpty(e)
	if c.failAt(blame, err); empty || err != nil {
		return nil
	}
	return e
}
