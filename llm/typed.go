package llm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/weft/weft/llm/internal/typeschema"
)

// chatAsRounds is ChatAs's limit on rounds of tool calls.
const chatAsRounds = 10

// ChatAs answers a conversation with a T. The model is told T's schema and is held to it, so an answer that finishes is a T.
// One that does not finish is a [*CutOffError].
//
// The schema follows encoding/json. A field is required unless it has omitempty or omitzero, and a pointer may be null.
// The tag jsonschema:"..." describes a field. The tag enum:"a,b,c" lists its values, as a method Enum() []E does for a type E.
// opt.Constraint.Schema, if it is set, is used instead.
//
// With opt.Tools it runs them as [ChatWithTools] does, in at most 10 rounds.
func ChatAs[T any](ctx context.Context, r Runner, messages []Message, opt GenerateOptions) (T, error) {
	var value, zero T
	if c := &opt.Constraint; c.JSON || c.Pattern != "" || c.Choices != nil {
		return zero, invalid("ChatAs takes no Constraint but a Schema")
	}
	if len(opt.Constraint.Schema) == 0 {
		schema, err := typeschema.For(reflect.TypeFor[T]())
		if err != nil {
			return zero, invalid("%w", err)
		}
		opt.Constraint.Schema = bytes.Clone(schema.JSON)
	}
	opt.Constraint.Describe, opt.Reasoning.Inline = true, false

	_, messages, err := ChatWithTools(ctx, r, messages, chatAsRounds, opt)
	if err != nil {
		return zero, err
	}
	if err := json.Unmarshal([]byte(messages[len(messages)-1].Content), &value); err != nil {
		return zero, fmt.Errorf("the answer is no %v: %w", reflect.TypeFor[T](), err)
	}
	return value, nil
}

// NewTool makes a strict tool of a function. The schema of its parameters is taken from the struct In, as by [ChatAs], and
// arguments that do not fit it never reach the function. The model is shown an Out that is a string as it is, and any other
// as JSON. If In has no schema, a request that offers the tool fails with [ErrInvalid].
func NewTool[In, Out any](name, description string, f func(context.Context, In) (Out, error)) Tool {
	tool := Tool{Name: name, Description: description, Strict: true}
	schema, err := typeschema.For(reflect.TypeFor[In]())
	if err == nil && !schema.IsObject {
		err = fmt.Errorf("its function takes a %v; want a struct or a map", reflect.TypeFor[In]())
	}
	if err != nil {
		tool.err = err
		tool.Call = func(context.Context, string) (string, error) { return "", err }
		return tool
	}
	tool.Parameters = bytes.Clone(schema.JSON)
	if f == nil {
		return tool
	}
	tool.Call = func(ctx context.Context, arguments string) (string, error) {
		if arguments == "" {
			arguments = "{}"
		}
		var in In
		if err := schema.Decode(arguments, &in); err != nil {
			return "", fmt.Errorf("invalid arguments: %w", err)
		}
		out, err := f(ctx, in)
		if err != nil {
			return "", err
		}
		if text, ok := any(out).(string); ok {
			return text, nil
		}
		return plainJSON(out)
	}
	return tool
}
