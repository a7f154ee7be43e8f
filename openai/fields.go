package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/weft/weft/internal/jsonfile"
)

// maxMembers bounds an object whose members are parameters.
const maxMembers = 256

// fields is a JSON object of a request. Each member is taken out as it is
// understood, so that whatever is left is known to be unknown.
// A null counts as absent.
type fields struct {
	members map[string][]byte // parts of the body
	path    string            // such as "messages[0]."
	*findings
}

// findings are those of a whole request.
type findings struct {
	strict  bool // an unknown member is a fault
	unknown unknownNames
	err     error // the first fault
}

func parseBody(body []byte, strict bool) (fields, error) {
	f := fields{findings: &findings{strict: strict}}
	text, err := jsonfile.Strict(body)
	if err != nil {
		return f, refusal(http.StatusBadRequest, "invalid_json", "", "the request's body is not a valid JSON object: %v", err)
	}
	if text[0] != '{' {
		return f, refusal(http.StatusBadRequest, "invalid_json", "", "the request's body must be a JSON object")
	}
	var ok bool
	if f.members, ok = membersOf(text); !ok {
		return f, refusal(http.StatusBadRequest, "invalid_value", "", "the request has more than %d parameters", maxMembers)
	}
	return f, nil
}

// membersOf splits an object, unless it has too many members.
func membersOf(raw []byte) (members map[string][]byte, ok bool) {
	members = map[string][]byte{}
	var name string
	items := 0
	for item := range jsonfile.Items(raw) {
		if items++; items > 2*maxMembers {
			return nil, false
		}
		if isName := items%2 == 1; isName {
			_ = json.Unmarshal(item, &name) // it is a valid string
		} else {
			members[name] = item
		}
	}
	return members, true
}

// child returns an object that lies within f.
func (f fields) child(name string, raw []byte) fields {
	c := fields{path: f.path + name + ".", findings: f.findings}
	var ok bool
	if raw[0] != '{' {
		f.reject("invalid_type", name, "must be an object")
	} else if c.members, ok = membersOf(raw); !ok {
		f.reject("invalid_value", name, "has more than %d members", maxMembers)
	}
	return c
}

// elements yields those of a list that lies within f, until the request has a fault. More than most are one.
func (f fields) elements(name string, raw []byte, most int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		i := 0
		for item := range jsonfile.Items(raw) {
			if i == most {
				f.reject("invalid_value", name, "has more than %d elements", most)
			}
			if f.failed() || !yield(i, item) {
				return
			}
			i++
		}
	}
}

func (f fields) failed() bool { return f.err != nil }

func (f fields) reject(code, name, format string, args ...any) {
	if !f.failed() {
		param := fmt.Sprintf("%s%.*s", f.path, maxNameLength, name)
		f.err = refusal(http.StatusBadRequest, code, param, "'%s' "+format, append([]any{param}, args...)...)
	}
}

// raw takes a member out, and returns nil if there is none.
func (f fields) raw(name string) []byte {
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

// texts reads a string or a list of them, and reports whether raw is either.
func (f fields) texts(name string, raw []byte, most int) (texts []string, ok bool) {
	add := func(item []byte) bool {
		texts = append(texts, "")
		return json.Unmarshal(item, &texts[len(texts)-1]) == nil
	}
	if raw[0] != '[' {
		ok = add(raw)
		return texts, ok
	}
	for _, item := range f.elements(name, raw, most) {
		if !add(item) {
			return nil, false
		}
	}
	return texts, true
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

// skip takes out members that have no bearing on the answer.
func (f fields) skip(names ...string) {
	for _, name := range names {
		delete(f.members, name)
	}
}

// done deals with the members that have not been taken.
func (f fields) done() {
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		switch {
		case f.raw(name) == nil:
		case f.strict:
			f.reject("unknown_parameter", name, "is not a parameter that this server supports")
		default:
			f.unknown.add(f.path, name)
		}
	}
}
