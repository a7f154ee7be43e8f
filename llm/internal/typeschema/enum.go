package typeschema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// enumOfType returns the schema of a type T with the method Enum() []T, and nil for any other.
func enumOfType(t reflect.Type) (*jsonschema.Schema, error) {
	method := reflect.New(t).MethodByName("Enum")
	if !method.IsValid() || method.Type() != reflect.FuncOf(nil, []reflect.Type{reflect.SliceOf(t)}, false) {
		return nil, nil
	}
	s := &jsonschema.Schema{}
	// Through JSON, so that a value with a MarshalText is given as its text.
	encoded, err := json.Marshal(pointersTo(method.Call(nil)[0]))
	if err == nil {
		err = decodeExactly(encoded, &s.Enum)
	}
	if err != nil {
		return nil, fmt.Errorf("%v.Enum: %w", t, err)
	}
	if len(s.Enum) == 0 {
		return nil, fmt.Errorf("%v.Enum returns no values", t)
	}
	if _, isText := s.Enum[0].(string); isText {
		s.Type = "string"
	} else if zero := reflect.Zero(t); zero.CanInt() || zero.CanUint() {
		s.Type = "integer"
	} else {
		return nil, fmt.Errorf("%v.Enum returns neither strings nor integers", t)
	}
	return s, nil
}

// decodeExactly keeps a number's digits, which a float64 would round.
func decodeExactly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// pointersTo lists a slice's elements so that encoding/json writes an array, even of bytes.
func pointersTo(slice reflect.Value) (list []any) {
	for i := range slice.Len() {
		list = append(list, slice.Index(i).Addr().Interface())
	}
	return list
}

// setEnum holds a field to the values of its tag or, if it is a list, each of its elements.
func setEnum(s *jsonschema.Schema, t reflect.Type, values []string) error {
	for s.Items != nil {
		s, t = s.Items, pointee(t).Elem()
	}
	s.Enum, s.Format = nil, ""
	for _, text := range values {
		text = strings.TrimSpace(text)
		encoded := []byte(text)
		if s.Type == "string" || slices.Contains(s.Types, "string") {
			encoded, _ = json.Marshal(text) // a string cannot fail
		}
		var value any
		if json.Unmarshal(encoded, reflect.New(t).Interface()) != nil || decodeExactly(encoded, &value) != nil {
			return fmt.Errorf("its enum has %q, which is no %v", text, t)
		}
		s.Enum = append(s.Enum, value)
	}
	return nil
}
