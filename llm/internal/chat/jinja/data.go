package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// A Field is one entry of a mapping whose order matters.
type Field struct {
	Name  string
	Value any
}

// adopt converts a variable, and grants the work that its size deserves.
func (m *machine) adopt(v any) value {
	m.work += workPerByte * itemCost
	switch v := v.(type) {
	case nil, bool:
		return v
	case string:
		m.work += workPerByte * int64(len(v))
		return Text{s: v}
	case Trusted:
		return own(string(v))
	case []any:
		items := make([]value, len(v))
		for i, item := range v {
			items[i] = m.adopt(item)
		}
		return list(items)
	case []Field:
		d := m.newDict()
		for _, f := range v {
			m.put(d, own(f.Name), m.adopt(f.Value))
		}
		return d
	}
	data, err := json.Marshal(v)
	checkVariable(err)
	m.work += workPerByte * int64(len(data))
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return m.decode(decoder)
}

func checkVariable(err error) {
	if err != nil {
		panic(fault{fmt.Errorf("a template variable is not JSON: %w", err)})
	}
}

func (m *machine) decode(decoder *json.Decoder) value {
	m.enter()
	defer m.leave()
	m.afford(1)
	token, err := decoder.Token()
	checkVariable(err)
	switch token := token.(type) {
	case string:
		return Text{s: token}
	case json.Number:
		if n, err := token.Int64(); err == nil && !strings.ContainsAny(string(token), ".eE") {
			return n
		}
		f, err := token.Float64()
		checkVariable(err)
		return f
	case json.Delim:
		var items []value
		for decoder.More() {
			items = append(items, m.decode(decoder))
		}
		_, err := decoder.Token()
		if checkVariable(err); token == '[' {
			return list(items)
		}
		return m.dictOf(items)
	}
	return token
}

// dictOf makes a dict from keys and values in turn.
func (m *machine) dictOf(items []value) *dict {
	d := m.newDict()
	for i := 0; i < len(items); i += 2 {
		m.put(d, items[i], items[i+1])
	}
	return d
}
