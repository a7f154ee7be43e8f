package httpapi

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

// MaxMembers bounds an object whose members are parameters.
const MaxMembers = 256

// Fields is a JSON object of a request. Each member is taken out as it is
// understood, so that whatever is left is known to be unknown.
// A null counts as absent.
type Fields struct {
	members map[string][]byte // parts of the body
	path    string            // such as "messages[0]."
	*findings
}

// findings are those of a whole request.
type findings struct {
	strict  bool // an unknown member is a fault
	unknown unknownNames
	totals  map[string]int // see count
	err     error          // the first fault
}

func parseBody(body []byte, strict bool) (Fields, error) {
	f := Fields{findings: &findings{strict: strict, totals: map[string]int{}}}
	text, err := jsonfile.Strict(body)
	if err != nil {
		return f, Refusal(http.StatusBadRequest, "invalid_json", "", "the request's body is not a valid JSON object: %v", err)
	}
	if text[0] != '{' {
		return f, Refusal(http.StatusBadRequest, "invalid_json", "", "the request's body must be a JSON object")
	}
	var ok bool
	if f.members, ok = membersOf(text); !ok {
		return f, Refusal(http.StatusBadRequest, "invalid_value", "", "the request has more than %d parameters", MaxMembers)
	}
	return f, nil
}

// membersOf splits an object, unless it has too many members.
func membersOf(raw []byte) (members map[string][]byte, ok bool) {
	members = map[string][]byte{}
	var name string
	items := 0
	for item := range jsonfile.Items(raw) {
		if items++; items > 2*MaxMembers {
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

// Child returns an object that lies within f.
func (f Fields) Child(name string, raw []byte) Fields {
	c := Fields{path: f.path + name + ".", findings: f.findings}
	var ok bool
	if raw[0] != '{' {
		f.Reject("invalid_type", name, "must be an object")
	} else if c.members, ok = membersOf(raw); !ok {
		f.Reject("invalid_value", name, "has more than %d members", MaxMembers)
	}
	return c
}

// Elements yields those of a list that lies within f, until the request has a fault. More than most are one.
func (f Fields) Elements(name string, raw []byte, most int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		i := 0
		for item := range jsonfile.Items(raw) {
			if i == most {
				f.Reject("invalid_value", name, "has more than %d elements", most)
			}
			if f.Failed() || !yield(i, item) {
				return
			}
			i++
		}
	}
}

// Path returns a member's name from the top of the request, as errors give it.
func (f Fields) Path(name string) string { return fmt.Sprintf("%s%.*s", f.path, maxNameLength, name) }

// Failed reports whether the request has a fault.
func (f Fields) Failed() bool { return f.err != nil }

// Reject gives the request a fault in a member, unless it has one. The message follows the member's quoted path.
func (f Fields) Reject(code, name, format string, args ...any) {
	if !f.Failed() {
		param := f.Path(name)
		f.err = Refusal(http.StatusBadRequest, code, param, "'%s' "+format, append([]any{param}, args...)...)
	}
}

// Peek returns a member and leaves it in, or returns nil if there is none. What outlives the parsing must be copied, or it
// keeps the whole body in memory.
func (f Fields) Peek(name string) []byte {
	if raw := f.members[name]; string(raw) != "null" {
		return raw
	}
	return nil
}

// Starts reports whether a member is there and starts with that byte, which tells its type: '{', '[' or '"'.
func (f Fields) Starts(name string, first byte) bool {
	raw := f.Peek(name)
	return raw != nil && raw[0] == first
}

// Raw is Peek, but takes the member out.
func (f Fields) Raw(name string) []byte {
	raw := f.Peek(name)
	delete(f.members, name)
	return raw
}

// Object takes a member that is an object, and reports whether there is one. If not, the result has no members.
func (f Fields) Object(name string) (Fields, bool) {
	raw := f.Raw(name)
	if raw == nil {
		return Fields{path: f.path + name + ".", findings: f.findings}, false
	}
	return f.Child(name, raw), true
}

// Objects takes a member that is a list of objects, and yields them as Elements does.
func (f Fields) Objects(name string, most int) iter.Seq2[int, Fields] {
	raw := f.Raw(name)
	if raw != nil && raw[0] != '[' {
		f.Reject("invalid_type", name, "must be a list of objects")
	}
	return func(yield func(int, Fields) bool) {
		for i, item := range f.Elements(name, raw, most) {
			if !yield(i, f.Child(fmt.Sprintf("%s[%d]", name, i), item)) {
				return
			}
		}
	}
}

// Take decodes a member into v and reports whether it did. want describes the type to a client.
func (f Fields) Take(name, want string, v any) bool {
	raw := f.Raw(name)
	if raw == nil {
		return false
	}
	if json.Unmarshal(raw, v) != nil {
		f.Reject("invalid_type", name, "must be %s", want)
		return false
	}
	return true
}

// Need rejects a member that is absent.
func (f Fields) Need(name string) {
	if f.Peek(name) == nil {
		f.Reject("missing_required_parameter", name, "is required")
	}
}

// Flag takes true or false, and is false if the member is absent.
func (f Fields) Flag(name string) (b bool) {
	f.Take(name, "true or false", &b)
	return b
}

// Text takes a string, and is empty if the member is absent.
func (f Fields) Text(name string) (s string) {
	f.Take(name, "a string", &s)
	return s
}

// Texts reads a string or a list of them, and reports whether raw is either.
func (f Fields) Texts(name string, raw []byte, most int) (texts []string, ok bool) {
	add := func(item []byte) bool {
		texts = append(texts, "")
		return json.Unmarshal(item, &texts[len(texts)-1]) == nil
	}
	if raw[0] != '[' {
		ok = add(raw)
		return texts, ok
	}
	for _, item := range f.Elements(name, raw, most) {
		if !add(item) {
			return nil, false
		}
	}
	return texts, true
}

func takeNumber[T int | float64](f Fields, name, want string, absent, low, high T) T {
	var v T
	if !f.Take(name, want, &v) {
		return absent
	}
	if v < low || v > high {
		f.Reject("invalid_value", name, "must be from %v to %v, not %v", low, high, v)
		return absent
	}
	return v
}

// Integer takes one from low to high.
func (f Fields) Integer(name string, absent, low, high int) int {
	return takeNumber(f, name, "an integer", absent, low, high)
}

// Number takes one from low to high.
func (f Fields) Number(name string, absent, low, high float64) float64 {
	return takeNumber(f, name, "a number", absent, low, high)
}

// Lack refuses a member for a feature that is missing, unless its value, as
// compact JSON, is one that asks for nothing. Frameworks send those unasked.
func (f Fields) Lack(name string, harmless ...string) {
	raw := f.Raw(name)
	var compact bytes.Buffer
	if raw != nil && (json.Compact(&compact, raw) != nil || !slices.Contains(harmless, compact.String())) {
		f.Reject("unsupported_parameter", name, "is not supported by this server on this route")
	}
}

// Skip takes out members that have no bearing on the answer.
func (f Fields) Skip(names ...string) {
	for _, name := range names {
		delete(f.members, name)
	}
}

// Done deals with the members that have not been taken.
func (f Fields) Done() {
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		switch {
		case f.Raw(name) == nil:
		case f.strict:
			f.Reject("unknown_parameter", name, "is not a parameter that this server supports")
		default:
			f.unknown.add(f.path, name)
		}
	}
}
