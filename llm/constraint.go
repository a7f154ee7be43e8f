package llm

import (
	"encoding/json"
)

// Constraint holds an answer to a form. At most one of Schema, JSON, Pattern and Choices is set, and the zero value
// allows any text. It starts after the model's reasoning, and with tools it applies if the model calls none.
type Constraint struct {
	// Schema is a JSON Schema. One with a keyword that cannot be enforced is refused, by the keyword's name.
	Schema json.RawMessage
	// JSON asks for any JSON object.
	JSON bool
	// Pattern is a regular expression that the whole answer matches.
	Pattern string
	// Choices are the texts of which the answer is one.
	Choices []string

	// Describe also tells the model the form, in the conversation's system message.
	Describe bool
}

func (c *Constraint) isSet() bool {
	return len(c.Schema) > 0 || c.JSON || c.Pattern != "" || c.Choices != nil
}

// isConstrained reports whether an answer has a form that it must reach before it may end.
func (o *GenerateOptions) isConstrained() bool {
	return o.Constraint.isSet() || o.ToolChoice.forces()
}
