package chat

import (
	"strings"
)

// maxSchemaNodes bounds a walk of a schema, whose references may go round.
const maxSchemaNodes = 1000

// typesOf returns the JSON types that a schema names for a property.
func typesOf(root any, property string) map[string]bool {
	types := map[string]bool{}
	for _, object := range branches(root, root) {
		properties, _ := object["properties"].(map[string]any)
		declared, ok := properties[property]
		if !ok {
			declared = object["additionalProperties"]
		}
		for _, branch := range branches(root, declared) {
			addTypes(types, branch)
		}
	}
	return types
}

func addTypes(types map[string]bool, schema map[string]any) {
	names, _ := schema["type"].([]any)
	for _, name := range append(names, schema["type"]) {
		if name, ok := name.(string); ok {
			types[name] = true
		}
	}
	values, _ := schema["enum"].([]any)
	if value, ok := schema["const"]; ok {
		values = []any{value}
	}
	for _, value := range values {
		switch value.(type) {
		case string:
			types["string"] = true
		case nil:
			types["null"] = true
		}
	}
}

// branches returns a schema and those that it refers to or combines.
func branches(root, schema any) []map[string]any {
	var found []map[string]any
	for queue := []any{schema}; len(queue) > 0 && len(found) < maxSchemaNodes; queue = queue[1:] {
		object, ok := queue[0].(map[string]any)
		if !ok {
			continue
		}
		found = append(found, object)
		if ref, ok := object["$ref"].(string); ok {
			queue = append(queue, resolve(root, ref))
		}
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			parts, _ := object[keyword].([]any)
			queue = append(queue, parts...)
		}
	}
	return found
}

// resolve follows a reference such as "#/$defs/Unit".
func resolve(root any, ref string) any {
	for _, key := range strings.Split(ref, "/")[1:] {
		object, _ := root.(map[string]any)
		root = object[key]
	}
	return root
}
