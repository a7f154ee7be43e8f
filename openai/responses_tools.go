package openai

import (
	"slices"

	"github.com/weft/weft/internal/httpapi"
)

// responsesTools is what a response needs to know of a request's tools.
type responsesTools struct {
	// namespaced holds the namespace and the name of each function that is in one, by the name that the model sees.
	namespaced map[string][2]string
	// undecided holds what the response says of each function that left 'strict' out, by the same name.
	undecided map[string]object
}

// qualified is the name that the model sees.
func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "." + name
}

// parseFlatTools reads tools and a choice among them that have no wrapper around the function.
func (r *responsesRequest) parseFlatTools(f fields) {
	r.namespaced, r.undecided = map[string][2]string{}, map[string]object{}
	tools := []any{}
	for _, tool := range f.Objects("tools", httpapi.MaxTools) {
		if string(tool.Peek("type")) == `"namespace"` {
			tools = append(tools, r.parseNamespace(tool))
		} else {
			tools = append(tools, r.parseFlatFunction(tool, ""))
		}
	}
	r.settings["tools"], r.settings["tool_choice"] = tools, r.repeated(f, "tool_choice", "auto")
	r.parseFlatChoice(f)
	r.settings["parallel_tool_calls"] = parseParallelCalls(f, &r.Options)
}

// parseNamespace reads a group of functions, and returns it as the response repeats it.
func (r *responsesRequest) parseNamespace(f fields) object {
	name, functions := parseName(f), []any{}
	for _, function := range f.Objects("tools", httpapi.MaxTools) {
		functions = append(functions, r.parseFlatFunction(function, name))
	}
	namespace := object{"type": f.Text("type"), "name": name, "description": r.repeated(f, "description", ""), "tools": functions}
	f.Text("description")
	f.Done()
	return namespace
}

// parseFlatFunction reads a function, and returns it as the response repeats it.
func (r *responsesRequest) parseFlatFunction(f fields, namespace string) object {
	const maxNamespaceBytes = 64 // which each of its functions repeats
	if len(r.Options.Tools) == httpapi.MaxTools || len(namespace) > maxNamespaceBytes {
		f.Reject("invalid_value", "name", "is past a limit: %d functions in all, and %d bytes in a namespace's name",
			httpapi.MaxTools, maxNamespaceBytes)
	}
	needKind(f, "function")
	f.Lack("defer_loading", "false")
	f.Skip("output_schema")
	isUndecided := f.Peek("strict") == nil
	tool := parseFunction(f)
	tool.Strict = tool.Strict || isUndecided
	name := tool.Name
	repeated := object{"type": "function", "name": name, "description": tool.Description, "parameters": tool.Parameters, "strict": tool.Strict}
	if tool.Name = qualified(namespace, name); namespace != "" {
		r.namespaced[tool.Name] = [2]string{namespace, name}
	}
	if isUndecided {
		r.undecided[tool.Name] = repeated
	}
	r.addTool(f, tool)
	return repeated
}

// relaxTools stops holding the functions that left 'strict' out, and reports whether there were any. As at OpenAI they are
// strict if they can be, and a schema that cannot be enforced is no fault.
func (r *responsesRequest) relaxTools() bool {
	r.Options.Tools = slices.Clone(r.Options.Tools) // a wrapper may have kept the refused request
	for i, tool := range r.Options.Tools {
		if repeated, ok := r.undecided[tool.Name]; ok {
			r.Options.Tools[i].Strict, repeated["strict"] = false, false
		}
	}
	return len(r.undecided) > 0
}

func (r *responsesRequest) parseFlatChoice(f fields) {
	const name = "tool_choice"
	o := &r.Options
	if !f.Starts(name, '{') {
		o.ToolChoice = toolChoiceMode(f, name, o.Tools)
		return
	}
	chosen := func(function fields) string {
		needKind(function, "function")
		return chosenTool(function, o.Tools)
	}
	if choice, _ := f.Object(name); string(choice.Peek("type")) == `"allowed_tools"` {
		choice.Skip("type")
		parseAllowedTools(choice, o, chosen)
	} else {
		o.ToolChoice.Name = chosen(choice)
	}
}
