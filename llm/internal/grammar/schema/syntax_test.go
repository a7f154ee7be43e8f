package schema

import (
	"strings"
	"testing"

	"github.com/weft/weft/llm/internal/grammar"
)

var (
	qwen = Syntax{Arguments: &Layout{
		BeforeName: "<parameter=", AfterName: ">\n", AfterValue: "\n</parameter>\n", Close: "</function>", BareStrings: true,
	}}
	gemma = Syntax{Null: "None", Quote: grammar.Text(`<|"|>`), QuoteText: `<|"|>`, BareKeys: true, SortedKeys: true, Compact: true}
	lfm2  = Syntax{
		Null: "None", True: "True", False: "False", SingleQuotes: true,
		Arguments: &Layout{Open: "(", AfterName: "=", Between: ", ", Close: ")"},
	}
)

const weather = `{"type":"object","required":["city"],"additionalProperties":true,"properties":{
	"city":{"type":"string","maxLength":20}, "Days":{"type":"integer","maximum":7}, "exact":{"type":["boolean","null"]},
	"tags":{"type":"array","items":{"enum":["it's","b"]}}, "at":{"type":"object","properties":{"y":{},"x":{"type":"boolean"}}}}}`

// xml lays out names and values as Qwen does.
func xml(pairs ...string) (text string) {
	for i := 0; i < len(pairs); i += 2 {
		text += "<parameter=" + pairs[i] + ">\n" + pairs[i+1] + "\n</parameter>\n"
	}
	return text + "</function>"
}

func TestQwenArguments(t *testing.T) {
	check(t, weather, qwen,
		list(xml("city", "\"New\"\nYork \\"), xml("city", ""), xml("city", "x", "exact", "null", "other", "any <b> text"),
			xml("city", "x", "Days", "3", "exact", "True", "tags", `["it's", "b"]`, "at", `{"x": true}`)),
		list(xml(), xml("city", "a</parameter>"), xml("city", strings.Repeat("x", 21)), xml("city", "x", "Days", "8"),
			xml("city", "x", "at", `{"x": True}`), xml("city", "x", "city", "y"), xml("city", "x", "a>b", "1")))
}

// Whatever the grammar writes for a member must fit when it is read as Members says.
func TestBareMembersAgreeWithTheirReading(t *testing.T) {
	for _, c := range []struct {
		member         string
		reading        Reading
		takes, rejects []string
	}{
		{`{"type":"string"}`, AsString, list("null", "5"), nil},
		{`{"$ref":"#/$defs/digits"}`, AsString, list("1"), list(`"1"`, "3")},
		{`{"type":["string","null"],"minLength":5}`, AsStringOrNull, list("null", "None", "hello"), list("four")},
		{`{"anyOf":[{"type":"integer"},{"type":"string","pattern":"^a"}]}`, AsString, list("ab"), list("5")},
		{`{"anyOf":[{"type":"integer"},{"enum":["auto","1.5","True"]}]}`, AsJSON, list("5", "auto", `"1.5"`), list("1.5", "True")},
		{`{"minimum":3}`, AsJSON, list("4", `"2"`, "None"), list("2")},
		{`{}`, AsJSON, list("4", "some text", "[1"), nil},
	} {
		schema := `{"$defs":{"digits":{"enum":["1","2"]}},"additionalProperties":false,"properties":{"p":` + c.member + `}}`
		if got := NewMembers([]byte(schema)).Reading("p"); got != c.reading {
			t.Errorf("%s is read as %d, want %d", c.member, got, c.reading)
		}
		for _, texts := range [][]string{c.takes, c.rejects} {
			for i := range texts {
				texts[i] = xml("p", texts[i])
			}
		}
		check(t, schema, qwen, c.takes, c.rejects)
	}
	// A reading holds for all branches, so a branch must not write what would be misread for another's sake.
	check(t, `{"anyOf":[{"properties":{"p":{"type":"null"}},"required":["p","q"],"propertyNames":{"enum":["p","q"]}},{"additionalProperties":{"type":"string"}}]}`, qwen,
		list(xml("p", "null", "q", "1"), xml("r", "null")), list(xml("p", "null")))
	check(t, `{"const":{"p":"x","q":[1]}}`, qwen, list(xml("p", "x", "q", "[1]")), list(xml("p", "x")))
}

func TestMembersOfAnUnusableSchema(t *testing.T) {
	m := NewMembers([]byte(`{"properties":{"a":{"$ref":"other.json"},"b":{"anyOf":[{"type":"string"},{"type":["null"]}]},"c":{"type":"string"}}}`))
	if a, b, c := m.Reading("a"), m.Reading("b"), m.Reading("c"); a != AsJSON || b != AsStringOrNull || c != AsString {
		t.Errorf("the readings are %d, %d and %d", a, b, c)
	}
	if got := NewMembers([]byte("{")).Reading("a"); got != AsJSON {
		t.Errorf("with no schema the reading is %d", got)
	}
}

func TestGemmaArguments(t *testing.T) {
	quoted := func(texts ...string) []string {
		for i := range texts {
			texts[i] = strings.ReplaceAll(texts[i], "^", `<|"|>`)
		}
		return texts
	}
	check(t, weather, gemma,
		quoted("{city:^\"a\"\n\\^}", "{at:{x:true,y:[1,{k:^v^}]},city:^x^,Days:3,exact:None,tags:[^it's^,^b^]}"),
		quoted(`{city:"x"}`, "{city:^a^b^}", "{city: ^x^}", "{Days:3,city:^x^}", "{city:^x^,city:^y^}"))
	if _, err := build(`{"properties":{"a:b":{}}}`, gemma); err == nil || !strings.Contains(err.Error(), `"a:b"`) {
		t.Errorf("a name with a colon gives %v", err)
	}
}

func TestPythonArguments(t *testing.T) {
	check(t, weather, lfm2,
		list(`(city='a"b\'')`, `(city="a'b\"")`, `(city='x', Days=3, exact=None, tags=["it's", 'b', 'it\'s'], at={"x": true})`,
			`(city='x', at={'x': False})`),
		list(`()`, `(city='a'b')`, `(city='a")`, `(city="\/")`, `(city=x)`, `(city='x', at={'x': 1})`))
}

func TestCompileObject(t *testing.T) {
	for schema, want := range map[string][2]string{
		"": {"{}", `{"a":1}`}, `{}`: {`{"a":1}`, "1"}, `{"items":{"$ref":"#"}}`: {"{}", "[]"},
		`{"properties":{"a":{}}}`:                             {`{"a":{"b":1}}`, `{"a":1,"b":1}`},
		`{"properties":{"a":{}},"required":["b"]}`:            {`{"b":1}`, `{"b":1,"c":1}`},
		`{"properties":{"a":{}},"additionalProperties":true}`: {`{"a":1,"b":1}`, "1"},
	} {
		g := must(cache().Get("object "+schema, func() (*grammar.Expr, error) { return new(Allowance).CompileObject([]byte(schema), Syntax{}) }))
		if !accepts(g, want[0]) || accepts(g, want[1]) {
			t.Errorf("%q should take %s and not %s", schema, want[0], want[1])
		}
	}
	if _, err := new(Allowance).CompileObject([]byte(`{"type":"string"}`), Syntax{}); err == nil || !strings.Contains(err.Error(), "no object fits") {
		t.Errorf("a schema of strings gives %v", err)
	}
}
