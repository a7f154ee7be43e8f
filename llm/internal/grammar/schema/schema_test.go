package schema

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	draft4 = `"$schema":"http://json-schema.org/draft-04/schema#",`
	draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`
)

// An example is a schema, with texts that its grammar takes and rejects. Each list has spaces between its texts.
type example struct{ schema, takes, rejects string }

func checkExamples(t *testing.T, examples []example) {
	t.Helper()
	r := rand.New(rand.NewPCG(3, 15))
	for _, e := range examples {
		checkWalks(t, e.schema, check(t, e.schema, Syntax{}, strings.Fields(e.takes), strings.Fields(e.rejects)), r, 5)
	}
}

func TestStrings(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"string"}`, `"" "é\n\/\u0041" "\ud83d\uDE00"`, `"\ud83d" "\ude00" "\ud83d\u0041" "\x41" "a` + " \"\x01\" \"\xff\""},
		{`{"type":"string","minLength":2,"maxLength":2}`, `"😀é" "\ud83d\ude00\n" "\\\u0041"`, `"\ud83d\ude00" "é" "\n" "abc"`},
		{`{"type":"string","pattern":"b+c"}`, `"abbcd"`, `"ac"`},
		{`{"type":"string","pattern":"^[^\"]\\\\$"}`, `"a\\" "\u00e9\\"`, `"\"\\" "\u0022\\"`},
		{`{"type":"string","pattern":"^[😀-🙏]$"}`, `"🙂" "\ud83d\ude4f"`, `"\ud83d\ude50" "\ud83d\uddff"`},
		{`{"type":"string","pattern":"^(ab)+$","maxLength":5,"not":{"const":"ab"}}`, `"abab"`, `"ab" "ababab" "\u0061b"`},
		{`{"enum":["é\"","b",1,null],"type":"string"}`, `"é\"" "\u00E9\"" "b"`, `1 null "é"`},
		{`{"enum":["a","bb","cc"],"minLength":2,"pattern":"c|a"}`, `"cc"`, `"a" "bb"`},
		{`{"type":"string","format":"no-such-format","contentEncoding":"base64","x-note":1}`, `"?"`, ``},
	})
}

func TestFormats(t *testing.T) {
	long := strings.Repeat("a", 63)
	var examples []example
	for name, texts := range map[string][2]string{
		"date":          {"2024-02-29 2000-02-29 0001-12-31", "2023-02-29 1900-02-29 2024-04-31 0000-01-01 2024-1-01"},
		"time":          {"23:59:59Z 08:30:00.123-07:00", "24:00:00Z 23:59:60Z 08:30:00"},
		"date-time":     {"2024-01-31T10:00:00+01:00", "2024-01-31t10:00:00z 2024-01-31T10:00:00"},
		"duration":      {"P1Y2M3DT4H5M6S PT36H P2W", "P PT P1S P1Y2W"},
		"email":         {"a.b+c@mail.example.org", "a..b@x.org .a@x.org a@x a@-x.org"},
		"hostname":      {"localhost a-b.ab-c.org " + long + ".com", "-a a- a..b ab--c " + long + "a"},
		"ipv4":          {"255.0.10.199", "256.0.0.1 01.2.3.4 1.2.3"},
		"ipv6":          {":: 1:2:3:4:5:6:7:8 fe80::1 ::ffff:1.2.3.4", "1::2::3 1:2:3:4:5:6:7 12345::"},
		"uuid":          {"123e4567-E89B-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"},
		"uri":           {"https://u:p@[::1]:80/a%20b?q=1#f urn:a:b", "/a http://a/%2 a#b#c"},
		"uri-reference": {"../a?b #c //host mailto:a@b", "1:a"},
		"uri-template":  {"/a/{b}{?c,d*}", "/a/{b"},
		"json-pointer":  {"/a~1b/0", "a /~"},
	} {
		quoted := func(texts string) string { return `"` + strings.ReplaceAll(texts, " ", `" "`) + `"` }
		examples = append(examples, example{`{"type":"string","format":"` + name + `"}`, quoted(texts[0]), quoted(texts[1])})
	}
	checkExamples(t, examples)
}

func TestNumbers(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"integer"}`, `0 -9223372036854775808 9223372036854775807`, `9223372036854775808 1.0 1e2 -0 01`},
		{`{"type":"integer","format":"uint64"}`, `18446744073709551615`, `18446744073709551616 -1`},
		{`{"type":"number"}`, `-0.0 1e-05 1.5E+300 0.00012345678901234567`, `1e308 1. .5 +1 NaN ` + strings.Repeat("1", 21)},
		{`{"type":"number","format":"float"}`, `1e+30 -2.5`, `1e39`},
		{`{"type":"integer","minimum":-1.5,"exclusiveMaximum":2.5}`, `-1 2`, `-2 3`},
		{`{"type":"integer","minimum":1e20}`, `100000000000000000000`, `99999999999999999999`},
		{`{"type":"integer","exclusiveMinimum":9007199254740992}`, `9007199254740994`, `9007199254740993`},
		{`{"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1}`, `0.5 0.9999999999999999`, `0 0.0 -0.0 1 0.99999999999999999`},
		{`{"type":"number","exclusiveMinimum":0.1}`, `0.11 7 1e+16`, `0.1 0.10000000000000000001 1e-5`},
		{`{"type":"number","minimum":0,"maximum":1}`, `0 1.00 1e-07`, `1.01 -0 1e1`},
		{`{"type":"number","minimum":1e-30,"maximum":2e-30}`, `0.` + strings.Repeat("0", 29) + `15`, `0`},
		{`{` + draft4 + `"type":"integer","minimum":1,"exclusiveMinimum":true,"maximum":3,"exclusiveMaximum":false}`, `2 3`, `1 4`},
		{`{"type":"integer","multipleOf":7,"maximum":100}`, `-14 0 98`, `15 105`},
		{`{"type":"number","multipleOf":0.25}`, `3 -1.75 0.50`, `0.1 0.255`},
		{`{"type":"number","multipleOf":0.1,"minimum":0,"maximum":1}`, `0.2 1 1.0`, `0.25 0.3`}, // 0.3/0.1 is not 3
		{`{"type":"integer","enum":[1.0,2.5,-0]}`, `1 0`, `1.0 2.5 -0`},
		{`{"enum":[1.0,2.50]}`, `1 1.0 2.5`, `2`},
		{`{"oneOf":[{"type":"integer"},{"type":"number"}]}`, `0.5`, `1 1.0 1.00000000000000000001`},
		{`{"type":"integer","not":{"enum":[0,2]}}`, `-1 1 3`, `0 2`},
	})
}

// Every number of two places is taken exactly if it is within the bounds.
func TestRangesAreExact(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 15))
	hundredths := func(n int) string { return fmt.Sprint(float64(n) / 100) }
	for range 40 {
		scale := pick(r, 30, 300, 30_000)
		lo := r.IntN(2*scale) - scale
		hi := lo + r.IntN(scale)
		schema := fmt.Sprintf(`{"minimum":%s,"exclusiveMaximum":%s}`, hundredths(lo), hundredths(hi))
		g := must(build(schema, Syntax{}))
		for range 200 {
			n := pick(r, lo, hi, 0) + r.IntN(2*scale+1)/pick(r, 1, 10, scale)*pick(r, 1, -1)
			if accepts(g, hundredths(n)) != (lo <= n && n < hi) {
				t.Fatalf("%s is wrong about %s", schema, hundredths(n))
			}
		}
	}
}

func TestArrays(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"array","items":{"type":"null"},"minItems":1,"maxItems":2}`, `[null] [null,null]`, `[] [null,null,null] [null,] [1]`},
		{`{"prefixItems":[{"const":1},{"const":2}],"items":false}`, `[] [1] [1,2]`, `[2] [1,2,3]`},
		{`{` + draft7 + `"items":[{"const":1}],"additionalItems":{"const":2},"minItems":3}`, `[1,2,2,2]`, `[1,2] [1,2,1]`},
		{`{"items":{"const":1},"additionalItems":false}`, `[1,1]`, `[2]`},
		{`{"contains":{"const":1},"minContains":2,"maxContains":3,"items":{"type":"integer"}}`, `[1,0,1] [1,1,1,2]`, `[] [1,2] [1,1,1,1]`},
		{`{"items":{"enum":[1,1.0,2,"a"]},"uniqueItems":true}`, `[] ["a",2,1]`, `[1,1] [1,2,1.0]`},
		{`{"items":{"enum":[0,1,2,3,4,5,6,7,8,9,10]},"uniqueItems":true,"minItems":2,"maxItems":3}`, `[0,10] [1,2,9]`, `[1] [1,1] [1,2,3,4]`},
		{`{"allOf":[{"prefixItems":[true]}],"unevaluatedItems":false}`, `[1]`, `[1,2]`},
		{`{"enum":[[1,{"a":"x"}],[2]],"items":{"not":{"const":2}}}`, `[1,{"a":"x"}]`, `[2]`},
	})
}

func TestObjects(t *testing.T) {
	checkExamples(t, []example{
		{`{"properties":{"a":{"const":1},"é":{"const":2}},"required":["é","c"]}`, `{"a":1,"é":2,"c":0,"d":0} {"\u00e9":2,"c":[]}`,
			`{"é":2} {"é":2,"c":0,"a":2} {"é":2,"c":0,"\u0061":2} {"é":2,"c":0,"\u00E9":3} {"é":2,"c":0,}`},
		{`{"properties":{"__proto__":{"const":1},"a/\"":{"const":1},"":{"const":1}}}`, `{"__proto__":1,"a/\"":1,"":1}`, `{"a\/\"":2} {"":2}`},
		{`{"properties":{"a":false,"b":{"type":"string","minLength":2,"maxLength":1}}}`, `{} {"c":1}`, `{"a":1} {"b":"x"}`},
		{`{"properties":{"ab":{"minimum":2}},"patternProperties":{"^a":{"type":"integer"},"b$":{"maximum":3}},"additionalProperties":false}`,
			`{"ab":2,"a":9,"b":"","acb":3}`, `{"ab":4} {"ab":1} {"acb":4} {"acb":""} {"c":1}`},
		{`{"propertyNames":{"enum":["x","y"]},"minProperties":2}`, `{"x":1,"y":1}`, `{"x":1,"x":1} {"x":1,"z":1}`},
		{`{"type":"object","properties":null,"required":null,"enum":null,"additionalProperties":false}`, `{}`, `{"a":1}`},
		{`{"propertyNames":{"maxLength":1},"properties":{"ab":{}}}`, `{"a":1}`, `{"ab":1} {"cd":1}`},
		{`{"properties":{"a":{}},"minProperties":2,"maxProperties":3}`, `{"a":1,"b":1,"c":1}`, `{"b":1,"b":1} {"a":1} {"a":1,"b":1,"c":1,"d":1}`},
		{`{"properties":{"a":{},"b":{}},"dependentRequired":{"b":["a"]}}`, `{} {"a":1} {"a":1,"b":1}`, `{"b":1}`},
		{`{` + draft7 + `"properties":{"a":{},"b":{}},"dependencies":{"a":{"properties":{"b":{"const":1}}}}}`, `{"b":2} {"a":0,"b":1}`, `{"a":0,"b":2}`},
		{`{"allOf":[{"properties":{"a":{}}}],"not":{"not":{"properties":{"b":{}}}},"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1} {"c":1}`},
	})
}

func TestNullableAddsNothing(t *testing.T) {
	check(t, `{"type":"string","nullable":true}`, Syntax{}, list(`""`), list(`null`))
}

func TestLogic(t *testing.T) {
	checkExamples(t, []example{
		{`{"allOf":[{"properties":{"a":{"minimum":1}}},{"properties":{"a":{"maximum":2},"b":{}},"additionalProperties":false}]}`,
			`{"a":2,"b":0}`, `{"a":0} {"a":3} {"c":0}`},
		{`{"oneOf":[{"required":["a"]},{"required":["b","c"]}]}`, `{"a":1} {"a":1,"b":1} {"b":1,"c":1}`, `{} {"a":1,"b":1,"c":1} 1`},
		{`{"type":"string","oneOf":[{"pattern":"^a"},{"maxLength":1}]}`, `"ab" "b"`, `"a" "bb"`},
		{`{"oneOf":[{"items":{"type":"string"}},{"items":{"type":"integer"}}]}`, `["a"] [1,2]`, `[] null`},
		{`{"properties":{"k":{"enum":[1,2]},"v":{}},"if":{"properties":{"k":{"const":1}}},"then":{"required":["v"]},"else":{"maxProperties":1}}`,
			`{"k":1,"v":0} {"k":2} {"v":0}`, `{"k":1} {"k":2,"v":0} {}`},
		{`{"oneOf":[` + numbered(7, `{"properties":{"k@":{"type":"null"}},"required":["k@"]}`) + `]}`, `{"k0":null} {"k6":null}`, `{"k0":null,"k6":null}`},
		{`{"oneOf":[{"const":1,"title":"one"},{"const":2}]}`, `1 2`, `3`},
		{`{"oneOf":[{"const":1},{"const":2},{"const":1.0}]}`, `2`, `1`},
		{`{"not":{"type":["object","array","number","string"]}}`, `true null`, `1 "" {}`},
		{`{` + draft4 + `"type":"integer","anyOf":[{"const":1},{"not":{"const":2}}]}`, `1`, `3`}, // draft 4 has no const to fail
	})
}

func TestReferences(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"object","properties":{"next":{"$ref":"#"}},"additionalProperties":false}`, `{"next":{"next":{}}}`, `{"next":{"next":1}}`},
		{`{"type":"array","items":{"allOf":[{"$ref":"#"},{"maxItems":1}]}}`, `[[[]],[]]`, `[[[],[]]]`},
		{`{"if":{"properties":{"a":{"$ref":"#"}}},"then":{"required":["b"]},"type":"object"}`, `{"b":1} {"a":1}`, `{} {"a":{"b":1}}`},
		{`{"$defs":{"a/b~ c":{"const":1}},"$ref":"#/$defs/a~1b~0%20c"}`, `1`, `2`},
		{`{"$defs":{"d":{"$anchor":"n","type":"integer"}},"$ref":"#n","minimum":1}`, `1`, `0`},
		{`{` + draft7 + `"definitions":{"d":{"$id":"#n","type":"integer"}},"items":{"$ref":"#n","minimum":1}}`, `[0]`, `[""]`},
		{`{` + draft4 + `"id":"http://x.test/a/","definitions":{"d":{"id":"b","enum":[1]}},"items":{"$ref":"http://x.test/a/b"}}`, `[1]`, `[2]`},
		{`{"$defs":{"n":{"const":1},"d":{"$id":"d","$defs":{"n":{"const":2}},"$ref":"#/$defs/n"}},"$ref":"d"}`, `2`, `1`},
		{`{"$defs":{"unused":{"$ref":"other.json"}},"const":1}`, `1`, `2`},
		{"\uFEFF" + `{"const":1}`, `1`, `2`},
	})
}

func TestWhitespaceIsBounded(t *testing.T) {
	indented := func(n int) string { return "[\n" + strings.Repeat(" ", n) + "1]" }
	check(t, `{}`, Syntax{},
		list(`{"a": [1, 2], "b": { }}`, "{\r\n\t\"a\": [\n    1\n  ]\n}", indented(maxIndent)),
		list(" 1", "1\n", "[\n\n1]", "[1,  2]", indented(maxIndent+1)))
	check(t, `{}`, Syntax{Compact: true}, list(`{"a":[1,2]}`), list(`{"a": 1}`, "[ ]"))
}

func TestSchemasOfLibraries(t *testing.T) {
	type order struct {
		ID    uint8              `json:"id"`
		Notes []string           `json:"notes,omitempty"`
		Price *float64           `json:"price"`
		Sizes map[string][2]int8 `json:"sizes"`
	}
	checkExamples(t, []example{
		{string(must(must(jsonschema.For[order](nil)).MarshalJSON())), `{"id":255,"price":null,"sizes":{"a":[1,-128]}}`,
			`{"id":256,"price":1,"sizes":{}} {"id":1,"price":1,"sizes":{"a":[1]}}`},
		// In the manner of pydantic: a discriminated union, an optional field and a Decimal.
		{`{"$defs":{"Cat":{"properties":{"kind":{"const":"cat","type":"string"}},"required":["kind"],"type":"object"},
			"Dog":{"properties":{"kind":{"const":"dog","type":"string"},"age":{"anyOf":[{"type":"integer"},{"type":"null"}],"default":null}},
			"required":["kind"],"type":"object"}},"discriminator":{"propertyName":"kind"},"oneOf":[{"$ref":"#/$defs/Cat"},{"$ref":"#/$defs/Dog"}]}`,
			`{"kind":"cat"} {"kind":"dog","age":null}`, `{"kind":"dog","age":""} {"kind":"dog","kind":"cat"}`},
		{`{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}`, `"-1.50"`, `"-" ""`},
		// In the manner of zod: an integer, an email address, and undefined as a branch.
		{`{"type":"integer","minimum":-9007199254740991,"maximum":9007199254740991}`, `-9007199254740991`, `9007199254740992`},
		{`{"type":"string","format":"email","pattern":"^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$"}`,
			`"jo.e@example.com"`, `"jo!e@example.com"`},
		{`{"anyOf":[{"not":{}},{"type":"boolean"}]}`, `true`, `null`},
	})
}
