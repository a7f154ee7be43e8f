package typeschema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// ofStruct infers a schema from a flat copy of a struct, since jsonschema-go promotes embedded fields by Go's rules,
// which are not those of encoding/json. The copy has no name either, so the struct's own can be a reference to it.
func (in *inference) ofStruct(t reflect.Type) (*jsonschema.Schema, error) {
	fields, err := jsonFields(t)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 && reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &jsonschema.Schema{}, nil // only its method knows what it takes, and that is hardly {}
	}
	flat := make([]reflect.StructField, len(fields))
	for i, f := range fields {
		if err := in.visit(f.Type); err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		tag := reflect.StructTag(fmt.Sprintf("json:%q", f.key+","+f.options))
		flat[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: f.Type, Tag: tag}
	}
	s, err := in.forType(reflect.StructOf(flat))
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		s.Properties = map[string]*jsonschema.Schema{} // chat templates expect the key
	}
	for _, f := range fields {
		if err := f.applyTags(s.Properties[f.key]); err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
	}
	return s, nil
}

// field is one that encoding/json reads.
type field struct {
	reflect.StructField
	key, options string // from its json tag
	depth        int    // of embedding
	isNamed      bool   // by that tag
}

// jsonFields lists the fields of a struct in order, with those of embedded structs in their place.
func jsonFields(t reflect.Type) ([]field, error) {
	all, err := candidates(t, nil)
	// Of the fields with one key the shallowest counts, and then the one that a tag names. A tie hides them all.
	var shown []field
	for i, f := range all {
		hides := func(other field) bool {
			return other.key == f.key && (other.depth < f.depth || other.depth == f.depth && (other.isNamed || !f.isNamed))
		}
		if !slices.ContainsFunc(all[:i], hides) && !slices.ContainsFunc(all[i+1:], hides) {
			shown = append(shown, f)
		}
	}
	return shown, err
}

// candidates lists the fields of t, which is embedded in the structs outer, whether or not they hide each other.
func candidates(t reflect.Type, outer []reflect.Type) (fields []field, err error) {
	if slices.Contains(outer, t) {
		return nil, nil
	}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		key, options, _ := strings.Cut(tag, ",")
		embedsStruct := f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
		switch {
		case tag == "-" || !f.IsExported() && !embedsStruct:
		case !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf("JSON cannot be decoded into %v, which is embedded and not exported", f.Type)
		case embedsStruct && key == "":
			inner, err := candidates(pointee(f.Type), append(slices.Clip(outer), t))
			if err != nil {
				return nil, err
			}
			fields = append(fields, inner...)
		default:
			fields = append(fields, field{StructField: f, key: cmp.Or(key, f.Name), options: options, depth: len(outer), isNamed: key != ""})
		}
	}
	return fields, nil
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// keywordTag is how other libraries write the tag jsonschema, as in "minimum=1". Taken as a description, it would not be enforced.
var keywordTag = regexp.MustCompile(`^\S*=`)

// applyTags describes a field, and narrows its schema by its enum tag and by encoding/json's option to write a value as a string.
func (f field) applyTags(s *jsonschema.Schema) error {
	s.Description = f.Tag.Get("jsonschema")
	if keywordTag.MatchString(s.Description) {
		return fmt.Errorf("the tag jsonschema takes a plain description, not keywords as in %q", s.Description)
	}
	values, hasEnum := f.Tag.Lookup("enum")
	isQuoted := slices.Contains(strings.Split(f.options, ","), "string")
	switch {
	case hasEnum && isQuoted:
		return fmt.Errorf("it has both an enum and the option %q", "string")
	case hasEnum:
		return setEnum(s, f.Type, strings.Split(values, ","))
	case isQuoted:
		t := pointee(f.Type)
		if zero := reflect.Zero(t); !zero.CanInt() && !zero.CanUint() {
			return fmt.Errorf("the option %q is supported for integers alone", "string")
		}
		text, err := asText(t)
		if err == nil {
			text.Description = s.Description
			*s = *text
		}
		return err
	}
	return nil
}
