package httpapi

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// Limits on a request in any format.
const (
	MaxMessages       = 1 << 16
	MaxParts          = 1 << 16 // of one message
	MaxTools          = 1 << 10 // and calls in one message
	MaxStops          = 64
	MaxTemplateValues = 1 << 14
	MaxSchemaValues   = 1 << 18 // in all its schemas together
	MaxArgumentValues = 1 << 18 // in all its earlier calls together

	maxStopBytes = 1024
)

// count adds a member's n things to the request's total of their kind, and rejects the member that takes it past most.
func (f Fields) count(name string, n int, kind string, most int) {
	if f.totals[kind] += n; f.totals[kind] > most {
		f.Reject("invalid_value", name, "takes the request past %d %s", most, kind)
	}
}

// CountCall bounds the calls of a request's earlier answers, since a chat template needs many times their size. name is the
// member that holds the arguments.
func (f Fields) CountCall(name, arguments string) {
	f.count(name, 1, "calls", MaxMessages) // each has a message for its result
	if raw := []byte(arguments); json.Valid(raw) {
		f.count(name, jsonfile.Values(raw), "values in the arguments of its calls", MaxArgumentValues)
	}
}

// OneOf takes a string that must be one of those values, and is empty if the member is absent.
func (f Fields) OneOf(name string, values ...string) (s string) {
	if f.Take(name, "a string", &s) && !slices.Contains(values, s) {
		f.Reject("invalid_value", name, "must be one of %s, not %.40q", strings.Join(values, ", "), s)
		return ""
	}
	return s
}

// Schema takes a JSON Schema as it was written, with its keys in their order. It is nil if the member is absent.
func (f Fields) Schema(name string) json.RawMessage {
	raw := f.Raw(name)
	if raw != nil && raw[0] != '{' && string(raw) != "true" && string(raw) != "false" {
		f.Reject("invalid_type", name, "must be a JSON Schema, which is an object")
		return nil
	}
	f.count(name, jsonfile.Values(raw), "values in its schemas", MaxSchemaValues)
	return bytes.Clone(raw) // which lets go of the body
}

// Stops takes a stop string or a list of them, and drops those that are empty.
func (f Fields) Stops(name string) []string {
	raw := f.Raw(name)
	if raw == nil {
		return nil
	}
	stops, ok := f.Texts(name, raw, MaxStops)
	if !ok {
		f.Reject("invalid_type", name, "must be a string or a list of strings")
	}
	if slices.ContainsFunc(stops, func(s string) bool { return len(s) > maxStopBytes }) {
		f.Reject("invalid_value", name, "may hold strings of up to %d bytes", maxStopBytes)
	}
	return slices.DeleteFunc(stops, func(s string) bool { return s == "" })
}

// TemplateVars takes chat_template_kwargs, vLLM's and llama.cpp's way to set a chat template's variables.
func (f Fields) TemplateVars() map[string]any {
	const name = "chat_template_kwargs"
	if jsonfile.Values(f.Peek(name)) > MaxTemplateValues {
		f.Reject("invalid_value", name, "holds more than %d values", MaxTemplateValues)
		return nil
	}
	given, _ := f.Object(name)
	if len(given.members) == 0 {
		return nil
	}
	vars := map[string]any{}
	for variable, value := range given.members {
		vars[variable] = json.RawMessage(bytes.Clone(value))
	}
	return vars
}
