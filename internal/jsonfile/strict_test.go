package jsonfile

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestStrictRefusesWhatOnlyPythonWrites(t *testing.T) {
	for _, text := range []string{`{"a": NaN}`, `[Infinity]`, `[-Infinity]`, `{"a": 1,}`, ``} {
		if _, err := Strict([]byte(text)); err == nil || !strings.Contains(err.Error(), "not valid JSON") {
			t.Errorf("%s: %v", text, err)
		}
	}
	if got, err := Strict([]byte("\ufeff [1e2, \"NaN\"]\r\n")); string(got) != `[100, "NaN"]` {
		t.Errorf("got %s and %v", got, err)
	}
}

// checkItems holds Items to encoding/json.
func checkItems(t *testing.T, text string) {
	data, err := Strict([]byte(text))
	if err != nil {
		return
	}
	var items []json.RawMessage
	for item := range Items(data) {
		items = append(items, item)
	}
	var list []json.RawMessage
	var members map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &list) == nil:
		if len(items)+len(list) > 0 && !reflect.DeepEqual(items, list) || Values(data) <= len(list) {
			t.Errorf("%s: got %s and %d values", data, items, Values(data))
		}
	case json.Unmarshal(data, &members) == nil:
		got := map[string]json.RawMessage{}
		for pair := range slices.Chunk(items, 2) {
			var name string
			_ = json.Unmarshal(pair[0], &name)
			got[name] = pair[1]
		}
		if !reflect.DeepEqual(got, members) {
			t.Errorf("%s: got %s", data, items)
		}
	}
}

func TestItemsOfRandomJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var value func(depth int) any
	value = func(depth int) any {
		texts := []string{"", `\`, `"],:{`, "é"}
		list, members := []any{}, map[string]any{}
		for range random.IntN(depth + 1) {
			list = append(list, value(depth-1))
			members[texts[random.IntN(4)]] = value(depth - 1)
		}
		return []any{list, members, texts[random.IntN(4)], 1.5, nil}[random.IntN(5)]
	}
	for i := range 500 {
		text, _ := json.MarshalIndent(value(3), "", strings.Repeat(" ", i%2))
		checkItems(t, string(text))
	}
}

func FuzzItems(f *testing.F) {
	f.Add(`{"a": [1, {"b": "],"}], "c\"": [ ]}`)
	f.Fuzz(checkItems)
}
