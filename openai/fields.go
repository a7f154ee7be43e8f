package openai

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/weft/weft/internal/jsonfile"
)

// fields is a JSON object of a request. Each member is taken out as it is
// understood, so that whatever is left can be refused rather than ignored.
// A null counts as absent. Only a request's first fault is kept.
type fields struct {
	members map[string]json.RawMessage
	path    string // such as "messages[0]."
	err     *error
}

func parseBody(body []byte) (fields, error) {
	f := fields{err: new(error)}
	if text := bytes.TrimSpace(body); len(text) == 0 || text[0] == '[' {
		return f, refusal(http.StatusBadRequest, "invalid_json", "", "the request's body must be a JSON object")
	}
	if err := jsonfile.Decode(body, &f.members); err != nil {
		return f, refusal(http.StatusBadRequest, "invalid_json", "", "the request's body is not a valid JSON object: %v", err)
	}
	return f, nil
}

// child returns an object that lies within f.
func (f fields) child(name string, raw json.RawMessage) fields {
	c := fields{path: f.path + name + ".", err: f.err}
	if json.Unmarshal(raw, &c.members) != nil {
		f.reject("invalid_type", name, "must be an object")
	}
	return c
}

func (f fields) failed() bool { return *f.err != nil }

func (f fields) reject(code, name, format string, args ...any) {
	if !f.failed() {
		*f.err = refusal(http.StatusBadRequest, code, f.path+name, "'%s' "+format, append([]any{f.path + name}, args...)...)
	}
}

// raw takes a member out, and returns nil if there is none.
func (f fields) raw(name string) json.RawMessage {
	raw := f.members[name]
	delete(f.members, name)
	if string(raw) == "null" {
		return nil
	}
	return raw
}

// take decodes a member into v and reports whether it did. want describes the type to a client.
func (f fields) take(name, want string, v any) bool {
	raw := f.raw(name)
	if raw == nil {
		return false
	}
	if json.Unmarshal(raw, v) != nil {
		f.reject("invalid_type", name, "must be %s", want)
		return false
	}
	return true
}

func (f fields) need(name string) {
	if raw := f.members[name]; raw == nil || string(raw) == "null" {
		f.reject("missing_required_parameter", name, "is required")
	}
}

func (f fields) flag(name string) (b bool) {
	f.take(name, "true or false", &b)
	return b
}

func (f fields) text(name string) (s string) {
	f.take(name, "a string", &s)
	return s
}

func takeNumber[T int | float64](f fields, name, want string, absent, low, high T) T {
	var v T
	if !f.take(name, want, &v) {
		return absent
	}
	if v < low || v > high {
		f.reject("invalid_value", name, "must be from %v to %v, not %v", low, high, v)
		return absent
	}
	return v
}

func (f fields) integer(name string, absent, low, high int) int {
	return takeNumber(f, name, "an integer", absent, low, high)
}

func (f fields) number(name string, absent, low, high float64) float64 {
	return takeNumber(f, name, "a number", absent, low, high)
}

// lack refuses a member for a feature that is missing, unless its value, as
// compact JSON, is one that asks for nothing. Frameworks send those unasked.
func (f fields) lack(name string, harmless ...string) {
	raw := f.raw(name)
	var compact bytes.Buffer
	if raw != nil && (json.Compact(&compact, raw) != nil || !slices.Contains(harmless, compact.String())) {
		f.reject("unsupported_parameter", name, "is not supported by this server")
	}
}

// done refuses what has not been taken, and returns the request's first fault.
func (f fields) done() error {
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		if f.raw(name) != nil {
			f.reject("unknown_parameter", name, "is not a parameter that this server supports")
		}
	}
	return *f.err
}
