package typeschema

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type colour string

func (colour) Enum() []colour { return []colour{"red", "green"} }

type grade uint8

func (*grade) Enum() []grade { return []grade{1, 2} }

type serial int64

func (serial) Enum() []serial { return []serial{1<<62 + 1} }

type opaque struct{}

func (*opaque) UnmarshalJSON([]byte) error { return nil }

type node struct {
	Next     *node  `json:"next"`
	Children []node `json:"children,omitempty"`
}

type (
	Base struct {
		ID     bool `json:"id"`
		Hidden bool `json:"name"`
		Tie    bool
	}
	other struct{ Tie, Extra bool }
	Inner struct{ A bool }
	Label string
	loop  []loop
	ring  *ring
	empty string
)

func (empty) Enum() []empty { return nil }

// object writes the schema of a struct, with ' for ".
func object(properties, required string) string {
	if required != "" {
		required = "'required':[" + required + "],"
	}
	return "{'type':'object','properties':{" + properties + "}," + required + "'additionalProperties':false}"
}

func TestSchemas(t *testing.T) {
	const boolean = "{'type':'boolean'}"
	nodeAt := func(ref string) string {
		return object("'next':{'anyOf':[{'$ref':'"+ref+"'},{'type':'null'}]},'children':{'type':'array','items':{'$ref':'"+ref+"'}}", "'next'")
	}
	for _, c := range []struct {
		value any
		want  string
	}{
		{new(0), "{'type':'integer','format':'int64'}"},
		{int8(0), "{'type':'integer','minimum':-128,'maximum':127}"},
		{[]*float32{}, "{'type':'array','items':{'type':['null','number'],'format':'float'}}"},
		{time.Time{}, "{'type':'string','format':'date-time'}"},
		{netip.Addr{}, "{'type':'string'}"},
		{slog.LevelInfo, "{'type':'string'}"},
		{[]*json.RawMessage{}, "{'type':'array','items':true}"},
		{[]*colour{}, "{'type':'array','items':{'type':['null','string'],'enum':['red','green',null]}}"},
		{[1]grade{}, "{'type':'array','items':{'type':'integer','enum':[1,2]},'minItems':1,'maxItems':1}"},
		{map[string]any{}, "{'type':'object','additionalProperties':true}"},
		{map[colour]bool{}, "{'type':'object','additionalProperties':" + boolean + ",'propertyNames':{'type':'string','enum':['red','green']}}"},
		{map[uint8]bool{}, "{'type':'object','additionalProperties':" + boolean + ",'propertyNames':{'type':'string','pattern':'^(0|[1-9][0-9]{0,1})$'}}"},
		{map[grade]bool{}, "{'type':'object','additionalProperties':" + boolean + ",'propertyNames':{'type':'string','enum':['1','2']}}"},
		{serial(0), "{'type':'integer','enum':[4611686018427387905]}"},
		{[]*opaque{}, "{'type':'array','items':true}"},
		{struct{}{}, object("", "")},
		{node{}, nodeAt("#")},
		{loop{}, "{'type':'array','items':{'$ref':'#'}}"},
		{[]node{}, "{'type':'array','items':{'$ref':'#/$defs/type1'},'$defs':{'type1':" + nodeAt("#/$defs/type1") + "}}"},
		{
			struct {
				Z    []string `json:"z,omitzero" enum:"a, b" jsonschema:"why"`
				N    *int     `enum:"1,2"`
				Text int8     `json:",string"`
				Skip func()   `json:"-"`
			}{},
			object("'z':{'type':'array','items':{'type':'string','enum':['a','b']},'description':'why'},'N':{'type':['null','integer'],'enum':[1,2,null]},"+
				"'Text':{'type':'string','pattern':'^(0|-?[1-9][0-9]{0,1})$'}", "'N','Text'"),
		},
		{
			struct {
				Name string `json:"name"`
				*Base
				other
				Inner `json:"inner"`
				Label
			}{},
			object("'name':{'type':'string'},'id':"+boolean+",'Extra':"+boolean+",'inner':"+object("'A':"+boolean, "'A'")+",'Label':{'type':'string'}",
				"'name','id','Extra','inner','Label'"),
		},
	} {
		s, err := For(reflect.TypeOf(c.value))
		if err != nil {
			t.Errorf("%T: %v", c.value, err)
		} else if got := strings.ReplaceAll(string(s.JSON), `"`, "'"); got != c.want {
			t.Errorf("%T:\n got %s\nwant %s", c.value, got, c.want)
		}
	}
}

func TestTypesWithNoSchema(t *testing.T) {
	for want, value := range map[string]any{
		"field C: JSON cannot be decoded into chan int": struct{ C chan int }{},
		"fmt.Stringer":      struct{ S fmt.Stringer }{},
		"ring holds itself": ring(nil),
		"keys of":           map[bool]int{},
		"not exported":      struct{ *other }{},
		"returns no values": empty(""),
		`"300", which is no`: struct {
			N int8 `enum:"300"`
		}{},
		"field N: the tag jsonschema takes a plain description": struct {
			N int `jsonschema:"minimum=1"`
		}{},
		"integers alone": struct {
			F float64 `json:",string"`
		}{},
	} {
		if _, err := For(reflect.TypeOf(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q", value, err, want)
		}
	}
}

func TestDecodeValidates(t *testing.T) {
	s, err := For(reflect.TypeFor[node]())
	if err != nil {
		t.Fatal(err)
	}
	for text, fits := range map[string]bool{`{"next":{"next":null}}`: true, `{"next":{}}`: false, `{"next":null,"x":1}`: false, `{`: false} {
		if err := s.Decode(text, new(node)); (err == nil) != fits {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestDecodeChecksAnEnumOfIntegers(t *testing.T) {
	for _, c := range []struct {
		into any
		text string
		fits bool
	}{{new(grade), "2", true}, {new(grade), "3", false}, {new(serial), "4611686018427387905", true}} {
		s, err := For(reflect.TypeOf(c.into))
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Decode(c.text, c.into); (err == nil) != c.fits {
			t.Errorf("%s: got %v", c.text, err)
		}
	}
}
