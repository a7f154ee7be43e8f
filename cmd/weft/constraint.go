package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
)

// constraintFlags hold an answer to a form.
type constraintFlags struct {
	schema string // as it was given
	llm.Constraint
}

func addConstraintFlags(fs *flag.FlagSet) *constraintFlags {
	f := &constraintFlags{}
	// An empty value, as from a shell variable that is not set, must not leave the answer free.
	notEmpty := func(into *string) func(string) error {
		return func(s string) error {
			if *into = s; s == "" {
				return errors.New("it is empty")
			}
			return nil
		}
	}
	fs.Func("schema", "hold the answer to a JSON Schema: a `file`, or the JSON itself", notEmpty(&f.schema))
	fs.BoolVar(&f.JSON, "json", false, "answer with any JSON object")
	fs.Func("regex", "hold the whole answer to a regular `expression`", notEmpty(&f.Pattern))
	fs.Func("choice", "a `text` that the answer may be; repeat it for each", func(s string) error {
		f.Choices = append(f.Choices, s)
		return nil
	})
	fs.BoolVar(&f.Describe, "describe", true, "tell the model of -schema, -json, -regex or -choice in the system message")
	return f
}

func (f *constraintFlags) constraint(ctx context.Context, c *console) (form llm.Constraint, err error) {
	given := []bool{f.schema != "", f.JSON, f.Pattern != "", f.Choices != nil}
	if first := slices.Index(given, true); slices.Contains(given[first+1:], true) {
		return form, usagef("give only one of -schema, -json, -regex and -choice")
	}
	if form = f.Constraint; f.schema == "" {
		return form, nil
	}
	if form.Schema, err = c.readSchema(ctx, f.schema); err != nil {
		return form, err
	}
	return form, checkIsSchema(form.Schema)
}

// readSchema checks the syntax, so that a slip is reported before a model is loaded.
func (c *console) readSchema(ctx context.Context, given string) (schema json.RawMessage, err error) {
	if strings.HasPrefix(strings.TrimSpace(given), "{") {
		if err := json.Unmarshal([]byte(given), &schema); err != nil {
			return nil, usagef("-schema is not JSON: %v (if the shell takes its quotes, put it in a file)", err)
		}
		return schema, nil
	}
	text, err := c.readText(ctx, given)
	if err != nil {
		return nil, fmt.Errorf("-schema: %w", err)
	}
	if err = jsonfile.Impostor([]byte(text)); err == nil {
		err = json.Unmarshal([]byte(text), &schema)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), err)
	}
	if err != nil {
		return nil, fmt.Errorf("-schema %s is not JSON: %w", inputName(given), err)
	}
	return schema, nil
}

// checkIsSchema catches an example of an answer, or an API's wrapper, given in a schema's place. Its keys would be ignored as
// unknown keywords, and the answer left free.
func checkIsSchema(text json.RawMessage) error {
	var schema jsonschema.Schema
	if json.Unmarshal(text, &schema) != nil || len(schema.Extra) == 0 {
		return nil // the model's own check knows more drafts, and says more
	}
	if !reflect.DeepEqual(schema, jsonschema.Schema{Title: schema.Title, Description: schema.Description, Extra: schema.Extra}) {
		return nil
	}
	return fmt.Errorf(`-schema would allow any answer, since %.40q is no keyword of JSON Schema; want one such as {"type": "object", "properties": ...}`,
		slices.Min(slices.Collect(maps.Keys(schema.Extra))))
}
