package langchaingo

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tmc/langchaingo/llms"

	"github.com/weft/weft/llm"
)

// applyTools takes a call's tools and its legacy functions, which langchaingo's own agent still uses.
func applyTools(opt *llm.GenerateOptions, call *llms.CallOptions) error {
	functions := slices.Clone(call.Functions)
	for i, tool := range call.Tools {
		if tool.Function == nil || cmp.Or(tool.Type, "function") != "function" {
			return invalid("tool %d has type %.40q, or no Function; only functions are supported", i, tool.Type)
		}
		functions = append(functions, *tool.Function)
	}
	if len(functions) > 0 {
		opt.Tools = make([]llm.Tool, len(functions))
	}
	for i, f := range functions {
		opt.Tools[i] = llm.Tool{Name: f.Name, Description: f.Description, Strict: f.Strict}
		parameters, err := json.Marshal(f.Parameters)
		if err != nil {
			return invalid("the parameters of tool %.64q: %w", f.Name, err)
		}
		if string(parameters) != "null" {
			opt.Tools[i].Parameters = parameters
		}
	}
	if call.ToolChoice != nil {
		return applyToolChoice(&opt.ToolChoice, call.ToolChoice)
	}
	behavior := call.FunctionCallBehavior
	switch {
	case behavior == "":
		return nil
	case json.Valid([]byte(behavior)): // {"name": "f"}
		return applyToolChoice(&opt.ToolChoice, json.RawMessage(behavior))
	}
	return applyToolChoice(&opt.ToolChoice, behavior)
}

// applyToolChoice reads a choice as the JSON that OpenAI would get, since callers give a string, a struct or a map.
func applyToolChoice(choice *llm.ToolChoice, given any) error {
	encoded, err := json.Marshal(given)
	if err != nil {
		return invalid("the tool choice: %w", err)
	}
	*choice = llm.ToolChoice{Single: choice.Single}
	switch string(encoded) {
	case `"auto"`, `""`, "null":
	case `"none"`:
		choice.None = true
	case `"required"`, `"any"`:
		choice.Required = true
	default:
		var named struct {
			Name     string
			Function struct{ Name string }
		}
		err := json.Unmarshal(encoded, &named)
		if choice.Name = cmp.Or(named.Function.Name, named.Name); err != nil || choice.Name == "" {
			return invalid("the tool choice is %.80s; want auto, none, required or an llms.ToolChoice that names a function", encoded)
		}
	}
	return nil
}
