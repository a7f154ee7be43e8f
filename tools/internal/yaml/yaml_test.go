package yaml

import (
	"encoding/json"
	"strings"
	"testing"
)

func plain(n *Node) any {
	switch {
	case n.Map != nil:
		m := map[string]any{}
		for key, value := range n.Map {
			m[key] = plain(value)
		}
		return m
	case n.Items != nil:
		var items []any
		for _, item := range n.Items {
			items = append(items, plain(item))
		}
		return items
	}
	return n.Value
}

var documents = map[string]string{
	"---\n\"on\": [push, 'a, b'] # c\r\nb:\n":             `{"b":"","on":["push","a, b"]}`,
	"a:\n- x: 1\n  y: {k: [v], u: http://h}\n-\n  - z":    `{"a":[{"x":"1","y":{"k":["v"],"u":"http://h"}},["z"]]}`,
	"a: |\n  one\n  # kept\n\n    two\n# dropped\nb: c#d": `{"a":"one\n# kept\n\n  two\n","b":"c#d"}`,
	"a: >-\n  make x\n  || true\nb: 'it''s'":              `{"a":"make x || true","b":"it's"}`,
	"a: make x\n  || true\nb: ${{ matrix.os }}":           `{"a":"make x || true","b":"${{ matrix.os }}"}`,
	"a: &x 1":           "line 1: &x 1: anchors",
	"a: 1\na: 2":        "line 2: the key a is repeated",
	"a: [1,\n  2]":      "line 1: cannot read",
	"a:\n  b: 1\n c: 2": "line 3: unexpected",
	"a: 1\n  b: 2":      "line 2: a plain scalar",
	"a: 'x' y":          "line 1: unexpected y",
}

func TestParse(t *testing.T) {
	for text, want := range documents {
		var got []byte
		if n, err := Parse(text); err != nil {
			got = []byte(err.Error())
		} else if got, err = json.Marshal(plain(n)); err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(string(got), want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range documents {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := Parse(text); (n == nil) == (err == nil) {
			t.Errorf("got %v and %v", n, err)
		}
	})
}
