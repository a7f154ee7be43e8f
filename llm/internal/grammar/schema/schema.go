// Package schema turns a JSON Schema into the grammar of the values that fit it.
package schema

import (
	"errors"

	"github.com/weft/weft/llm/internal/grammar"
)

// Syntax says how values are written. The zero value is JSON; models write a tool's arguments in other ways too.
type Syntax struct {
	// Null, True and False replace JSON's words, as Python's do.
	Null, True, False string
	// Quote, if set, stands on both sides of a string, which then has no escapes and cannot hold QuoteText.
	Quote     *grammar.Expr
	QuoteText string
	// BareKeys writes an object's keys without quotes.
	BareKeys bool
	// Compact allows no whitespace.
	Compact bool
	// Arguments, if set, is the layout of the outermost value, which must then be an object.
	Arguments *Layout
}

// A Layout writes an object as Open, its members with Between between them, and Close. A member is BeforeName, the bare
// name, AfterName, the value and AfterValue.
type Layout struct {
	Open, BeforeName, AfterName, AfterValue, Between, Close string
	// BareStrings writes a member that is a string as its own text, which cannot hold AfterValue.
	BareStrings bool
}

// Compile returns the grammar of the values that fit a schema, with no whitespace before or after them.
func Compile(schema []byte, syntax Syntax) (*grammar.Expr, error) {
	return nil, errors.New("PLACEHOLDER")
}

// CompileObject is Compile for the values that are objects too, as a tool's arguments are. An empty schema allows only {}.
func CompileObject(schema []byte, syntax Syntax) (*grammar.Expr, error) {
	return nil, errors.New("PLACEHOLDER")
}
