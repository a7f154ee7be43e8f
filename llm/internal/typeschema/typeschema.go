// Package typeschema takes a JSON Schema from a Go type.
//
// jsonschema-go infers it, but describes what a type marshals to. A model's answer goes the other way, so this package
// narrows the schema to what encoding/json will unmarshal, and adds enums and recursive types.
package typeschema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema is the schema of a type.
type Schema struct {
	JSON     json.RawMessage // must not be changed
	IsObject bool

	resolved *jsonschema.Resolved
}

var schemas sync.Map // from a reflect.Type to its *Schema

// For returns the schema of a type. The value as a whole is never null, even if the type is a pointer.
func For(t reflect.Type) (*Schema, error) {
	if kept, ok := schemas.Load(t); ok {
		return kept.(*Schema), nil
	}
	root, err := infer(t)
	if err != nil {
		return nil, fmt.Errorf("type %v has no schema: %w", t, err)
	}
	s := &Schema{IsObject: root.Type == "object"}
	if s.JSON, err = json.Marshal(root); err != nil {
		return nil, err
	}
	if s.resolved, err = root.Resolve(nil); err != nil {
		return nil, err
	}
	schemas.Store(t, s)
	return s, nil
}

// Decode is json.Unmarshal for a text that must fit the schema.
func (s *Schema) Decode(text string, into any) error {
	var value any
	if err := decodeExactly([]byte(text), &value); err != nil {
		return err
	}
	if err := s.resolved.Validate(value); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}
