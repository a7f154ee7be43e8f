package schema

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func several(r *rand.Rand, most int, part func() string) string {
	parts := make([]string, 1+r.IntN(most))
	for i := range parts {
		parts[i] = part()
	}
	return strings.Join(parts, ",")
}

// members joins members that have different names.
func members(r *rand.Rand, names []string, most int, value func(name string) string) string {
	var parts []string
	for _, i := range r.Perm(len(names))[:min(len(names), 1+r.IntN(most))] {
		parts = append(parts, `"`+names[i]+`":`+value(names[i]))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// Random schemas and values are made of few names and numbers, so that their parts often meet.
var (
	someNames    = []string{"a", "b", "c", "ab"}
	someNumbers  = []string{"0", "1", "2", "3", "-1", "0.5", "1.0", "-2.5", "6", "0.1"}
	somePatterns = []string{"^a", "b$", "^[a-c]*$", "c", "^.$"}
)

func randomValue(r *rand.Rand, depth int) string {
	inner := func() string { return randomValue(r, depth-1) }
	switch n := r.IntN(8); {
	case depth > 0 && n < 2:
		return members(r, someNames, 3, func(string) string { return inner() })
	case depth > 0 && n == 2:
		return "[" + several(r, 3, inner) + "]"
	case n < 5:
		return pick(r, someNumbers...)
	}
	return pick(r, `"a"`, `"b"`, `"ab"`, `"é"`, `""`, "true", "false", "null", "[]", "{}")
}

var (
	logicKeywords = strings.Fields("anyOf oneOf oneOf allOf not not if then else enum const type")
	kindKeywords  = map[string][]string{
		"object": strings.Fields(`properties properties properties required required additionalProperties patternProperties
			propertyNames minProperties maxProperties dependentRequired dependentSchemas unevaluatedProperties`),
		"array":   strings.Fields("items prefixItems minItems maxItems contains minContains maxContains uniqueItems unevaluatedItems"),
		"string":  strings.Fields("minLength maxLength pattern"),
		"number":  strings.Fields("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
		"integer": strings.Fields("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
	}
)

func randomType(r *rand.Rand) string {
	return pick(r, "object", "object", "object", "array", "array", "string", "number", "integer")
}

// randomSchema makes a schema whose keywords are mostly about one type.
func randomSchema(r *rand.Rand, about string, depth int) string {
	if depth <= 0 {
		return pick(r, "true", "false", `{"type":"string"}`, `{"type":"integer"}`, `{"type":"number"}`, `{"required":["a"]}`,
			`{"const":`+randomValue(r, 0)+"}", `{"enum":["a","b",1]}`, `{"minimum":1}`)
	}
	same := func() string { return randomSchema(r, about, depth-1) }
	inner := func() string {
		if r.IntN(12) == 0 {
			return `{"$ref":"#"}`
		}
		return randomSchema(r, randomType(r), depth-1-r.IntN(2))
	}
	names := func() string { return pick(r, `["a"]`, `["b"]`, `["c"]`, `["a","b"]`, `["ab","c"]`) }
	chosen := []string{pick(r, kindKeywords[about]...), pick(r, kindKeywords[about]...), pick(r, logicKeywords...), pick(r, "type", "then", "if")}
	slices.Sort(chosen)
	return members(r, slices.Compact(chosen), 5, func(keyword string) string {
		switch keyword {
		case "type":
			return pick(r, `"`+about+`"`, `"`+about+`"`, `["null","`+about+`"]`)
		case "anyOf", "oneOf", "allOf":
			return "[" + several(r, 3, same) + "]"
		case "not", "if", "then", "else":
			return same()
		case "enum":
			return "[" + several(r, 6, func() string { return randomValue(r, 2) }) + "]"
		case "const":
			return randomValue(r, 1)
		case "properties":
			return members(r, someNames, 3, func(string) string { return inner() })
		case "patternProperties":
			return members(r, somePatterns, 2, func(string) string { return inner() })
		case "dependentSchemas":
			return members(r, someNames, 2, func(string) string { return same() })
		case "dependentRequired":
			return members(r, someNames, 2, func(string) string { return names() })
		case "propertyNames":
			return randomSchema(r, "string", depth-1)
		case "required":
			return names()
		case "prefixItems":
			return "[" + several(r, 2, inner) + "]"
		case "items", "contains", "additionalProperties", "unevaluatedProperties", "unevaluatedItems":
			return inner()
		case "uniqueItems":
			return "true"
		case "pattern":
			return `"` + pick(r, somePatterns...) + `"`
		case "multipleOf":
			return pick(r, "1", "2", "3", "0.5", "0.1")
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
			return pick(r, someNumbers...)
		}
		return pick(r, "0", "1", "1", "2", "3")
	})
}

// Whatever a random schema's grammar writes, or takes from among random values, must fit the schema.
func TestRandomSchemasAreNeverWrong(t *testing.T) {
	const schemas = 300
	r := rand.New(rand.NewPCG(1, 15))
	compiled, fitting, taken := 0, 0, 0
	for range schemas {
		schema := randomSchema(r, randomType(r), 3)
		validate := validator(schema)
		g, err := build(schema, Syntax{Compact: r.IntN(4) > 0})
		if err == nil {
			compiled++
			checkWalks(t, schema, g, r, 4)
		}
		for range 30 {
			text := randomValue(r, 2)
			fits := validate(text) == nil
			switch {
			case err != nil:
				if fits && strings.Contains(err.Error(), "no value fits") {
					t.Fatalf("%s: %v, but %s does", schema, err, text)
				}
			case accepts(g, text) && !fits:
				t.Fatalf("%s takes %s: %v", schema, text, validate(text))
			case accepts(g, text):
				taken++
				fallthrough
			case fits:
				fitting++
			}
		}
	}
	// A grammar may be narrower than its schema, mostly by the order of keys, but being empty is no way to be right.
	if compiled < schemas*7/10 || taken < fitting*8/10 {
		t.Errorf("%d of %d schemas compiled, and took %d of the %d values that fit", compiled, schemas, taken, fitting)
	}
}

func FuzzCompile(f *testing.F) {
	r := rand.New(rand.NewPCG(2, 15))
	for range 10 {
		f.Add(randomSchema(r, randomType(r), 2), uint64(0))
	}
	f.Add(`{"$id":"http://x/a","$defs":{"d":{"$anchor":"n","format":"date"}},"items":{"$ref":"a#n"}}`, uint64(1))
	f.Fuzz(func(t *testing.T, schema string, seed uint64) {
		for _, syntax := range []Syntax{qwen, gemma, lfm2} {
			_, _ = new(Allowance).CompileObject([]byte(schema), syntax)
		}
		NewMembers([]byte(schema))
		g, err := build(schema, Syntax{})
		if err != nil {
			return
		}
		text, finished := walk(t, g, rand.New(rand.NewPCG(seed, 0)))
		if finished && !json.Valid([]byte(text)) {
			t.Fatalf("%s writes %q, which is not JSON", schema, text)
		}
	})
}
