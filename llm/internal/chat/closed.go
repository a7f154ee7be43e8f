package chat

import (
	"bytes"
	"encoding/json"
	"slices"
)

// plainKeywords are those of a schema that says no more of its object than which properties it has.
var plainKeywords = []string{"type", "properties", "required", "title", "description", "$schema", "$defs", "definitions"}

// closed returns a tool's schema with no room for arguments that it does not name. JSON Schema allows those unless told
// otherwise, and small models invent them, but the function behind a tool seldom takes them. A schema that says
// anything more of its object, or refers to itself, is left as it is.
func closed(parameters json.RawMessage) json.RawMessage {
	var (
		keywords, properties map[string]json.RawMessage
		required             []string
	)
	if json.Unmarshal(parameters, &keywords) != nil || json.Unmarshal(keywords["properties"], &properties) != nil {
		return parameters
	}
	for keyword := range keywords {
		if !slices.Contains(plainKeywords, keyword) {
			return parameters
		}
	}
	_ = json.Unmarshal(keywords["required"], &required) // the compiler reports one that is malformed
	isUnnamed := func(name string) bool { return properties[name] == nil }
	if slices.ContainsFunc(required, isUnnamed) || bytes.Contains(parameters, []byte(`"#"`)) {
		return parameters
	}
	// The text is added to, since the order of the properties counts.
	return slices.Concat(parameters[:bytes.LastIndexByte(parameters, '}')], []byte(`,"additionalProperties":false}`))
}
