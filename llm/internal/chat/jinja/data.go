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

// A List makes its items as they are asked for, so that a long one is not held twice.
type List struct {
	Len  int
	Item func(i int) any
}

// SealedJSON is a JSON value whose strings and keys are all [Sealed].
type SealedJSON string

// adopt converts a variable, and grants the work that its size deserves.
func (m *machine) adopt(v any) value {
	m.work += workPerValue
	switch v := v.(type) {
	case nil, bool:
		return v
	case string:
		m.grant(len(v))
		return Text{s: v}
	case Sealed:
		return m.adopt(seal(string(v)))
	case Text:
		m.grant(len(v.s))
		return v
	case SealedJSON:
		return m.adoptJSON([]byte(v), seal)
	case Trusted:
		return m.ownOnce(string(v))
	case List:
		items := make([]value, v.Len)
		for i := range items {
			items[i] = m.adopt(v.Item(i))
		}
		return list(items)
	case []Field:
		d := m.newDict()
		d.keys, d.values = make([]value, 0, len(v)), make([]value, 0, len(v))
		for _, f := range v {
			m.put(d, m.ownOnce(f.Name), m.adopt(f.Value))
		}
		return d
	}
	data, err := json.Marshal(v)
	checkVariable(err)
	return m.adoptJSON(data, func(s string) Text { return Text{s: s} })
}

func (m *machine) adoptJSON(data []byte, text func(string) Text) value {
	m.grant(len(data))
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return m.decode(decoder, text)
}

// grant raises the limits for so many bytes of data.
func (m *machine) grant(bytes int) {
	m.work += workPerByte * int64(bytes)
	m.maxText += textPerByte * bytes
}

// ownOnce is own for the names and roles that every message repeats.
func (m *machine) ownOnce(s string) value {
	if m.owned[s] == nil {
		m.owned[s] = own(s)
	}
	return m.owned[s]
}

func checkVariable(err error) {
	if err != nil {
		panic(fault{fmt.Errorf("a template variable is not JSON: %w", err)})
	}
}

func (m *machine) decode(decoder *json.Decoder, text func(string) Text) value {
	m.enter()
	defer m.leave()
	m.afford(1)
	token, err := decoder.Token()
	checkVariable(err)
	switch token := token.(type) {
	case string:
		return text(token)
	case json.Number:
		if n, err := token.Int64(); err == nil && !strings.ContainsAny(string(token), ".eE") {
			return n
		}
		f, _ := token.Float64() // one that is too large is infinite, as in Python
		return f
	case json.Delim:
		var items []value
		for decoder.More() {
			items = append(items, m.decode(decoder, text))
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
