package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/llm/internal/grammar"
)

func TestRefusalsNameTheirCause(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties":{"a/b":{"uniqueItems":true}}}`:               `"uniqueItems" at #/properties/a~1b/uniqueItems`,
		`{"items":{"format":"regex"}}`:                              `"format" at #/items/format`,
		`{"pattern":"(a)\\1"}`:                                      `"pattern" at #/pattern`,
		`{"patternProperties":{"(":{}}}`:                            `"patternProperties" at #/patternProperties`,
		`{"multipleOf":0.01}`:                                       `"multipleOf" at #/multipleOf`,
		`{"minProperties":2}`:                                       `"minProperties" at #/minProperties`,
		`{"$dynamicRef":"#a"}`:                                      `"$dynamicRef" at #/$dynamicRef`,
		`{"$ref":"other.json#/a"}`:                                  "never fetched",
		`{"$ref":"#/$defs/a"}`:                                      `nothing at "#/$defs/a"`,
		`{"anyOf":[{"not":{"$ref":"#"}}]}`:                          "leads back to itself",
		`{"items":{"oneOf":[{"format":"ipv4"},{"format":"ipv6"}]}}`: `"oneOf" at #/items/oneOf`,
		`{"$schema":"http://json-schema.org/draft-03/schema#"}`:     `"$schema"`,
		`{"type":"str"}`:                                            `"type" at #/type must be`,
		`{"required":true}`:                                         `"required" at #/required must be`,
		`{"maxLength":-1}`:                                          `"maxLength" at #/maxLength must be`,
		`{"multipleOf":0}`:                                          `"multipleOf" at #/multipleOf must be`,
		`{"type":"string","type":"null"}`:                           `"type" twice`,
		`{"const":"\ud800"}`:                                        "half of a surrogate pair",
		"{\"const\":\"\xff\"}":                                      "not UTF-8",
		`{} {}`:                                                     "not JSON",
		``:                                                          "not JSON",
		`[]`:                                                        "must be an object, true or false",
		`false`:                                                     "no value fits",
		`{"type":"integer","minimum":0.2,"maximum":0.8}`:                  "no value fits",
		`{"type":"string","pattern":"^a$","minLength":2}`:                 "no value fits",
		`{"type":"object","required":["a"],"additionalProperties":false}`: `no value fits the schema: it requires the property "a"`,
		`{"type":"array","minItems":1,"items":{"$ref":"#"}}`:              grammar.ErrEmpty.Error(),
	} {
		if _, err := build(schema, Syntax{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", schema, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	chain := func(n int, link string) string {
		return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s,"%d":{}}}`, numbered(n, `"@":`+link), n)
	}
	for want, schema := range map[string]string{
		"bytes":         `{"title":"` + strings.Repeat("a", maxBytes) + `"}`,
		"JSON values":   `{"const":[` + strings.Repeat("0,", maxValues) + `0]}`,
		"nesting":       strings.Repeat(`{"items":`, maxNesting+1) + "true" + strings.Repeat("}", maxNesting+1),
		"references":    chain(maxDepth, `{"items":{"$ref":"#/$defs/+"}}`),
		"digits":        `{"minimum":1e999999999999999999999}`,
		"properties":    `{"properties":{` + numbered(maxProperties+1, `"@":{}`) + `}}`,
		"in one object": `{"required":["other"],"properties":{` + numbered(maxProperties, `"@":{}`) + `}}`,
		"enum":          `{"enum":[` + numbered(maxEnum+1, "@") + `]}`,
		"alternatives":  `{"allOf":[` + numbered(30, `{"anyOf":[{"required":["a@"]},{"required":["b@"]}]}`) + `]}`,
		"steps":         chain(60, `{"allOf":[{"$ref":"#/$defs/+"},{"$ref":"#/$defs/+"}]}`),
		"overlaps":      `{"patternProperties":{` + numbered(8, `"^[ab]{@}a":{}`) + `}}`,
		"to count":      `{"contains":{},"minContains":100}`,
	} {
		if _, err := Compile([]byte(schema), Syntax{}); !errors.Is(err, grammar.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want the limit on %s", schema, err, want)
		}
	}
	check(t, `{"properties":{`+numbered(maxProperties, `"@":{"type":"integer"}`)+`},"additionalProperties":false}`, Syntax{}, list(`{"7":1,"4999":2}`), list(`{"7":""}`))
	check(t, `{"enum":[`+numbered(maxEnum, `"value @"`)+`]}`, Syntax{}, list(`"value 9999"`), list(`"value 10000"`))
	check(t, `{"maxItems":1e30,"items":{"maxLength":1000000}}`, Syntax{}, list(`["a"]`), nil)
}

func TestToolsShareOneAllowance(t *testing.T) {
	// Each link doubles the work, and this many take a good part of it.
	schema := `{"$ref":"#/$defs/0","$defs":{` + numbered(15, `"@":{"allOf":[{"$ref":"#/$defs/+"},{"$ref":"#/$defs/+"}]}`) + `,"15":{}}}`
	var allowance Allowance
	for tool := range 20 {
		if _, err := allowance.CompileObject([]byte(schema), Syntax{}); err != nil {
			if tool == 0 || !errors.Is(err, grammar.ErrLimit) || !strings.Contains(err.Error(), "earlier tools") {
				t.Errorf("tool %d: %v", tool, err)
			}
			return
		}
	}
	t.Error("none was refused")
}

func TestReadingAClassCountsAsWork(t *testing.T) {
	// The class is short to write and comes to one range, but has thousands on the way.
	var allowance Allowance
	must(allowance.CompileObject([]byte(`{"properties":{"a":{"pattern":"[\\s\\S`+strings.Repeat(`\\pL`, 20)+`]"}}}`), Syntax{}))
	if allowance.steps < 20*700 {
		t.Errorf("it took %d steps", allowance.steps)
	}
}
