package openai

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/weft/weft/llm"
)

const maxConstraintChoices = 10_000 // as in package llm

// A constraintForm reads a member that holds a constraint.
type constraintForm func(f fields, name string) llm.Constraint

// parseConstraint reads the members that hold an answer to a form: OpenAI's, vLLM's old and new ones, llama.cpp's and
// SGLang's. At most one may ask for something, and param is its path.
func parseConstraint(f fields) (c llm.Constraint, param string) {
	read := func(f fields, name string, form constraintForm) {
		if f.Peek(name) == nil {
			return
		}
		next := form(f, name)
		if next.Schema == nil && !next.JSON && next.Pattern == "" && next.Choices == nil {
			return
		}
		if param != "" {
			f.Reject("invalid_value", name, "cannot be given with '%s': an answer has one form", param)
		}
		c, param = next, f.Path(name)
	}
	read(f, "response_format", parseResponseFormat)
	read(f, "json_schema", parseSchemaOrString)
	read(f, "guided_json", parseSchemaOrString)
	read(f, "guided_regex", parsePattern)
	read(f, "guided_choice", parseChoices)
	read(f, "regex", parsePattern)

	outputs, _ := f.Object("structured_outputs")
	read(outputs, "json", parseSchemaOrString)
	read(outputs, "json_object", func(f fields, name string) llm.Constraint { return llm.Constraint{JSON: f.Flag(name)} })
	read(outputs, "regex", parsePattern)
	read(outputs, "choice", parseChoices)
	refuseLacking(outputs, lackingInStructuredOutputs)
	outputs.Skip("disable_fallback")
	outputs.Done()
	if param != "" {
		f.Lack("guided_whitespace_pattern")
	}
	return c, param
}

// parseResponseFormat has the model told of the form, as OpenAI does.
func parseResponseFormat(request fields, name string) (c llm.Constraint) {
	f, _ := request.Object(name)
	f.Need("type")
	switch kind := f.Text("type"); {
	case kind == "text":
	case kind == "json_object", kind == "json_schema" && f.Peek("schema") != nil: // llama.cpp takes a schema beside either
		c = parseJSONSchema(f)
	case kind == "json_schema":
		f.Need("json_schema")
		wrapper, _ := f.Object("json_schema")
		c = parseJSONSchema(wrapper)
		wrapper.Done()
	default:
		f.Reject("unsupported_value", "type", "is %.40q, which is not supported by this server: text, json_object and json_schema are", kind)
	}
	f.Done()
	return c
}

// parseJSONSchema reads OpenAI's wrapper around a schema. An answer is held to it, strict or not. Without one, any object will do.
func parseJSONSchema(f fields) llm.Constraint {
	f.Skip("name")
	f.Flag("strict")
	description, schema := f.Text("description"), f.Schema("schema")
	if description != "" && bytes.HasPrefix(schema, []byte("{")) && f.Child("schema", schema).Peek("description") == nil {
		schema = withDescription(schema, description)
	}
	return llm.Constraint{Schema: schema, JSON: schema == nil, Describe: true}
}

// withDescription puts a description first in a schema that is an object, where the model sees it.
func withDescription(schema []byte, description string) []byte {
	quoted, _ := json.Marshal(description) // a string cannot fail
	rest, separator := bytes.TrimSpace(schema[1:]), ", "
	if rest[0] == '}' {
		separator = ""
	}
	return fmt.Appendf(nil, `{"description": %s%s%s`, quoted, separator, rest)
}

// parseSchemaOrString also takes a schema that is written inside a string, as vLLM does.
func parseSchemaOrString(f fields, name string) llm.Constraint {
	if !f.Starts(name, '"') {
		return llm.Constraint{Schema: f.Schema(name)}
	}
	schema := []byte(f.Text(name))
	if !json.Valid(schema) {
		f.Reject("invalid_value", name, "is a string that does not hold JSON")
	}
	return llm.Constraint{Schema: schema}
}

func parsePattern(f fields, name string) llm.Constraint {
	pattern := f.Text(name)
	if pattern == "" {
		f.Reject("invalid_value", name, "cannot be empty")
	}
	return llm.Constraint{Pattern: pattern}
}

func parseChoices(f fields, name string) llm.Constraint {
	raw := f.Raw(name)
	choices, ok := f.Texts(name, raw, maxConstraintChoices)
	if !ok || raw[0] != '[' {
		f.Reject("invalid_type", name, "must be a list of strings")
	}
	if len(choices) == 0 {
		f.Reject("invalid_value", name, "must hold at least one string")
	}
	return llm.Constraint{Choices: choices}
}
