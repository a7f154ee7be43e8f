package openai

import (
	"slices"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// parseTools reads the tools and the choice among them. It reports whether they came in the older form, as "functions", in
// which an answer has at most one call.
func (r *request) parseTools(f fields) (legacy bool) {
	o := &r.Options
	for _, function := range f.Objects("functions", httpapi.MaxTools) {
		r.addTool(function, parseFunction(function))
		legacy = true
	}
	for _, tool := range f.Objects("tools", httpapi.MaxTools) {
		if legacy {
			f.Reject("invalid_value", "functions", "cannot be given with 'tools'")
		}
		function := functionOf(tool)
		r.addTool(function, parseFunction(function))
		tool.Done()
	}

	if legacy {
		parseFunctionChoice(f, o)
	} else {
		parseToolChoice(f, o)
	}
	parseParallelCalls(f, o)
	o.ToolChoice.Single = o.ToolChoice.Single || legacy
	return legacy
}

// addTool ends the parsing of the object that defines a tool.
func (r *request) addTool(function fields, tool llm.Tool) {
	function.Done()
	if _, taken := r.params[toolPart(tool.Name)]; taken {
		function.Reject("invalid_value", "name", "is %.64q, as is that of an earlier tool", tool.Name)
	}
	r.Options.Tools, r.params[toolPart(tool.Name)] = append(r.Options.Tools, tool), strings.TrimSuffix(function.Path(""), ".")
}

// parseParallelCalls ends the parsing of the choice among the tools, and reports whether an answer may have several calls.
func parseParallelCalls(f fields, o *llm.GenerateOptions) bool {
	parallel := true
	f.Take("parallel_tool_calls", "true or false", &parallel)
	if o.ToolChoice.Single = !parallel; len(o.Tools) == 0 {
		o.ToolChoice = llm.ToolChoice{} // frameworks send it all the same
	}
	return parallel
}

// functionOf opens the wrapper that chat completions put around a tool, a call or a choice.
func functionOf(f fields) fields {
	needKind(f, "function")
	f.Need("function")
	function, _ := f.Object("function")
	return function
}

// parseFunction reads a tool's definition.
func parseFunction(f fields) llm.Tool {
	return llm.Tool{Name: parseName(f), Description: f.Text("description"), Parameters: f.Schema("parameters"), Strict: f.Flag("strict")}
}

func parseName(f fields) string {
	f.Need("name")
	name := f.Text("name")
	if name == "" {
		f.Reject("invalid_value", "name", "cannot be empty")
	}
	return name
}

func parseToolChoice(f fields, o *llm.GenerateOptions) {
	const name = "tool_choice"
	if !f.Starts(name, '{') {
		o.ToolChoice = toolChoiceMode(f, name, o.Tools)
		return
	}
	choice, _ := f.Object(name)
	if choice.Peek("allowed_tools") == nil {
		o.ToolChoice.Name = chosenTool(functionOf(choice), o.Tools)
		choice.Done()
		return
	}
	needKind(choice, "allowed_tools")
	allowed, _ := choice.Object("allowed_tools")
	parseAllowedTools(allowed, o, func(tool fields) string { return chosenTool(functionOf(tool), o.Tools) })
	choice.Done()
}

// parseAllowedTools keeps only the tools that an object lists, whose names nameOf reads, and takes its mode.
func parseAllowedTools(allowed fields, o *llm.GenerateOptions, nameOf func(tool fields) string) {
	allowed.Need("tools")
	names := map[string]bool{}
	for _, tool := range allowed.Objects("tools", httpapi.MaxTools) {
		names[nameOf(tool)] = true
		tool.Done()
	}
	o.Tools = slices.DeleteFunc(o.Tools, func(tool llm.Tool) bool { return !names[tool.Name] })
	o.ToolChoice = toolChoiceMode(allowed, "mode", o.Tools)
	allowed.Done()
}

func parseFunctionChoice(f fields, o *llm.GenerateOptions) {
	const name = "function_call"
	if !f.Starts(name, '{') {
		o.ToolChoice = toolChoiceMode(f, name, o.Tools)
		return
	}
	function, _ := f.Object(name)
	o.ToolChoice.Name = chosenTool(function, o.Tools)
}

// toolChoiceMode reads a choice among the tools that is one word.
func toolChoiceMode(f fields, name string, tools []llm.Tool) llm.ToolChoice {
	mode := f.OneOf(name, "none", "auto", "required")
	if mode == "required" && len(tools) == 0 {
		f.Reject("invalid_value", name, "requires a call, but there are no tools")
	}
	return llm.ToolChoice{None: mode == "none", Required: mode == "required"}
}

// chosenTool reads the whole of an object that names one of the tools.
func chosenTool(f fields, tools []llm.Tool) string {
	name := parseName(f)
	if !slices.ContainsFunc(tools, func(tool llm.Tool) bool { return tool.Name == name }) {
		f.Reject("invalid_value", "name", "is %.64q, which is not among the tools", name)
	}
	f.Skip("description", "parameters", "strict") // some clients repeat the whole definition
	f.Done()
	return name
}
