package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

// Constraint holds an answer to a form. At most one of Schema, JSON, Pattern and Choices is set, and the zero value
// allows any text. It starts after the model's reasoning, and with tools it applies if the model calls none.
type Constraint struct {
	// Schema is a JSON Schema. One with a keyword that cannot be enforced is refused, by the keyword's name.
	Schema json.RawMessage `json:",omitempty"` // or a saved nil would be read back as the schema null
	// JSON asks for any JSON object.
	JSON bool
	// Pattern is a regular expression that the whole answer matches.
	Pattern string
	// Choices are the texts, up to 10,000, of which the answer is one. A list that is empty but not nil is refused.
	Choices []string

	// Describe also tells the model the form, in the conversation's system message.
	Describe bool
}

const (
	maxChoices         = 10_000
	maxConstraintBytes = 4 << 20 // schemas and patterns have tighter limits of their own
)

func (c *Constraint) isSet() bool { return c.forms() > 0 }

// forms counts the fields that are set.
func (c *Constraint) forms() (n int) {
	for _, isSet := range []bool{len(c.Schema) > 0, c.JSON, c.Pattern != "", c.Choices != nil} {
		if isSet {
			n++
		}
	}
	return n
}

func (c *Constraint) size() int {
	size := len(c.Schema) + len(c.Pattern)
	for _, choice := range c.Choices {
		size += len(choice)
	}
	return size
}

// isConstrained reports whether an answer has a form that it must reach before it may end.
func (o *GenerateOptions) isConstrained() bool { return o.Constraint.isSet() || o.ToolChoice.forces() }

func (c *Constraint) check() error {
	switch {
	case c.forms() > 1:
		return refused(errors.New("it has more than one of Schema, JSON, Pattern and Choices"))
	case c.Choices != nil && (len(c.Choices) == 0 || len(c.Choices) > maxChoices):
		return refused(fmt.Errorf("it has %d choices; want 1 to %d", len(c.Choices), maxChoices))
	case c.size() > maxConstraintBytes:
		return refused(fmt.Errorf("it takes %d bytes; want at most %d", c.size(), maxConstraintBytes))
	case slices.ContainsFunc(c.Choices, func(choice string) bool { return !utf8.ValidString(choice) }):
		return refused(errors.New("a choice is not UTF-8"))
	}
	return nil
}

// refused starts with the words by which a server knows which of its parameters to blame.
func refused(cause error) error { return invalid("the constraint: %w", cause) }

// compile returns the grammar of a constraint that is set. A key starts with its kind, so that no two kinds share one.
func (c *Constraint) compile(cache *grammar.Cache) (g *grammar.Grammar, err error) {
	switch {
	case c.Pattern != "":
		g, err = cache.Get("answer pattern "+c.Pattern, func() (*grammar.Expr, error) {
			return grammar.Pattern(c.Pattern, grammar.PatternOptions{})
		})
	case c.Choices != nil:
		g, err = cache.Get(fmt.Sprintf("answer choices %q", c.Choices), func() (*grammar.Expr, error) {
			texts := make([]*grammar.Expr, len(c.Choices))
			for i, choice := range c.Choices {
				texts[i] = grammar.Text(choice)
			}
			return grammar.Or(texts...), nil
		})
	default:
		source := c.Schema
		if c.JSON {
			source = json.RawMessage(`{"type":"object"}`)
		}
		g, err = cache.Get("answer schema "+string(source), func() (*grammar.Expr, error) { return schema.Compile(source, schema.Syntax{}) })
	}
	if err != nil {
		return nil, refused(err)
	}
	return g, nil
}
