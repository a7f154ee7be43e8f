package httpapi

import (
	"bytes"
	"encoding/json"
	"iter"
	"maps"
	"slices"
)

// An Object is a JSON object of a response. Its keys need no escapes.
type Object map[string]any

// A List is a JSON array whose elements are made as they are written, so that it is never in memory whole.
type List iter.Seq[any]

// ListOf returns the list of what element makes of each item.
func ListOf[T any](items iter.Seq[T], element func(T) any) List {
	return func(yield func(any) bool) {
		for item := range items {
			if !yield(element(item)) {
				return
			}
		}
	}
}

// An encoder turns values into JSON, and passes it on whenever it has a block. It keeps the first error.
type encoder struct {
	buffer bytes.Buffer
	plain  *json.Encoder // writes to buffer
	send   func([]byte) error
	err    error
}

// encode sends prefix, v as one line of JSON, and suffix.
func (e *encoder) encode(send func([]byte) error, prefix string, v any, suffix string) error {
	if e.plain == nil {
		e.plain = json.NewEncoder(&e.buffer)
		e.plain.SetEscapeHTML(false)
	}
	e.send, e.err = send, nil
	e.buffer.WriteString(prefix)
	e.value(v)
	e.buffer.WriteString(suffix)
	e.flush()
	return e.err
}

func (e *encoder) flush() {
	if e.err == nil {
		e.err = e.send(e.buffer.Bytes())
	}
	e.buffer.Reset()
}

func (e *encoder) value(v any) {
	if e.err != nil {
		return
	}
	switch v := v.(type) {
	case Object:
		e.object(v)
	case List:
		e.list(v)
	case []any:
		e.list(List(slices.Values(v)))
	default:
		if e.err = e.plain.Encode(v); e.err == nil {
			e.buffer.Truncate(e.buffer.Len() - len("\n"))
		}
	}
	if e.buffer.Len() >= WriteBlock {
		e.flush()
	}
}

func (e *encoder) object(o Object) {
	e.buffer.WriteByte('{')
	for i, key := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			e.buffer.WriteByte(',')
		}
		e.buffer.WriteString(`"` + key + `":`)
		e.value(o[key])
	}
	e.buffer.WriteByte('}')
}

func (e *encoder) list(elements List) {
	e.buffer.WriteByte('[')
	separator := ""
	for element := range elements {
		e.buffer.WriteString(separator)
		separator = ","
		if e.value(element); e.err != nil {
			return
		}
	}
	e.buffer.WriteByte(']')
}
