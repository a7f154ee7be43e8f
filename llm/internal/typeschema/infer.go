package typeschema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// inference works through the types that one type is made of, the innermost first.
type inference struct {
	root reflect.Type
	// known are the schemas that jsonschema-go is to use in place of its own.
	known map[reflect.Type]*jsonschema.Schema
	// open are the named types whose parts are being visited. One that is met again holds itself.
	open map[reflect.Type]bool
	// recursive has the key in defs of each such type, other than the root.
	recursive map[reflect.Type]string
	defs      map[string]*jsonschema.Schema
}

func infer(t reflect.Type) (*jsonschema.Schema, error) {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	in := &inference{
		root: t, known: map[reflect.Type]*jsonschema.Schema{}, open: map[reflect.Type]bool{},
		recursive: map[reflect.Type]string{}, defs: map[string]*jsonschema.Schema{},
	}
	if err := in.visit(t); err != nil {
		return nil, err
	}
	s, err := in.forType(t)
	if err != nil {
		return nil, err
	}
	s.Defs = in.defs
	mendNulls(s)
	return s, nil
}

func (in *inference) forType(t reflect.Type) (*jsonschema.Schema, error) {
	return jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: in.known})
}

// visit adds to known whatever a type and its parts need.
func (in *inference) visit(t reflect.Type) error {
	switch {
	case in.known[t] != nil:
		return nil
	case in.open[t]:
		return in.refer(t)
	}
	in.open[t] = t.Name() != ""
	defer delete(in.open, t)
	s, err := in.correct(t)
	if name, ok := in.recursive[t]; ok {
		in.defs[name] = s
	} else {
		in.known[t] = s
	}
	return err
}

// refer has a reference stand for a type that holds itself.
func (in *inference) refer(t reflect.Type) error {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Array {
		return fmt.Errorf("%v holds itself, which only a struct, a slice or a map may", t)
	}
	in.known[t] = &jsonschema.Schema{Ref: "#"}
	if t != in.root {
		in.recursive[t] = fmt.Sprint("type", len(in.recursive)+1) // a type's own name may be taken, or need escapes
		in.known[t].Ref = "#/$defs/" + in.recursive[t]
	}
	return nil
}

// correct returns the schema of a type, or nil if that of jsonschema-go will do.
func (in *inference) correct(t reflect.Type) (*jsonschema.Schema, error) {
	if s, err := enumOfType(t); s != nil || err != nil {
		return s, err
	}
	if s := leaf(t); s != nil {
		return s, nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return in.ofStruct(t)
	case reflect.Map:
		return in.ofMap(t)
	case reflect.Slice:
		if err := in.visit(t.Elem()); err != nil {
			return nil, err
		}
		return in.forType(reflect.SliceOf(t.Elem())) // without its name, which may stand for a reference
	case reflect.Pointer, reflect.Array:
		return nil, in.visit(t.Elem())
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return nil, fmt.Errorf("JSON cannot be decoded into the interface %v", t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return nil, fmt.Errorf("JSON cannot be decoded into %v", t)
	default:
	}
	return nil, nil
}

var leafTypes = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	reflect.TypeFor[big.Int]():         {Type: "integer"},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[json.RawMessage](): {},
}

// leaf returns the schema of a type that is read in a way of its own, or whose range jsonschema-go leaves open.
// The ranges are given as OpenAPI's formats, since a model is shown the schema, and bounds of 20 digits distract it.
func leaf(t reflect.Type) *jsonschema.Schema {
	switch zero := reflect.Zero(t); {
	case leafTypes[t] != nil:
		return leafTypes[t]
	case isReadFromText(t):
		return &jsonschema.Schema{Type: "string"}
	case zero.CanInt() && t.Bits() == 64:
		return &jsonschema.Schema{Type: "integer", Format: "int64"}
	case zero.CanUint() && t.Bits() == 64:
		return &jsonschema.Schema{Type: "integer", Format: "uint64", Minimum: new(0.0)}
	case t.Kind() == reflect.Float64:
		return &jsonschema.Schema{Type: "number", Format: "double"}
	case t.Kind() == reflect.Float32:
		return &jsonschema.Schema{Type: "number", Format: "float"}
	}
	return nil
}

func isReadFromText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func (in *inference) ofMap(t reflect.Type) (*jsonschema.Schema, error) {
	keys, err := asText(t.Key())
	if err != nil {
		return nil, fmt.Errorf("the keys of %v: %w", t, err)
	}
	if err := in.visit(t.Elem()); err != nil {
		return nil, err
	}
	s, err := in.forType(reflect.MapOf(reflect.TypeFor[string](), t.Elem()))
	if err == nil && (keys.Pattern != "" || keys.Enum != nil || keys.Format != "") {
		s.PropertyNames = keys
	}
	return s, err
}

// asText returns the schema of a value that is written as a string, as a map's key is.
func asText(t reflect.Type) (*jsonschema.Schema, error) {
	s, err := enumOfType(t)
	if err != nil {
		return nil, err
	}
	if s != nil {
		for i, value := range s.Enum {
			s.Enum[i] = fmt.Sprint(value)
		}
		s.Type = "string"
		return s, nil
	}
	// The digits that an integer of so many bits always holds.
	digits := map[int]int{8: 2, 16: 4, 32: 9, 64: 18}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String || isReadFromText(t):
		return &jsonschema.Schema{Type: "string", Format: cmp.Or(leafTypes[t], &jsonschema.Schema{}).Format}, nil
	case zero.CanInt():
		return &jsonschema.Schema{Type: "string", Pattern: fmt.Sprintf("^(0|-?[1-9][0-9]{0,%d})$", digits[t.Bits()]-1)}, nil
	case zero.CanUint():
		return &jsonschema.Schema{Type: "string", Pattern: fmt.Sprintf("^(0|[1-9][0-9]{0,%d})$", digits[t.Bits()]-1)}, nil
	}
	return nil, fmt.Errorf("%v is neither a string nor an integer", t)
}

// mendNulls goes over the places where jsonschema-go allows null, which it does by adding it to a schema's types.
func mendNulls(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	switch {
	case !slices.Contains(s.Types, "null"):
	case slices.Contains(s.Types, "array"): // an empty one says the same, and a model that is offered null takes it
		s.Type, s.Types = "array", nil
	case s.Ref != "":
		s.AnyOf = []*jsonschema.Schema{{Ref: s.Ref}, {Type: "null"}}
		s.Ref, s.Types = "", nil
	case len(s.Types) == 1: // it was any value
		s.Types = nil
	case s.Enum != nil:
		s.Enum = append(slices.Clip(s.Enum), nil)
	}
	mendNulls(s.Items)
	mendNulls(s.AdditionalProperties)
	for _, part := range s.Properties {
		mendNulls(part)
	}
	for _, part := range s.Defs {
		mendNulls(part)
	}
}
