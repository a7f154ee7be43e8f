package anthropic

import (
	"math"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// A request is the body of either route.
type request struct {
	stream    bool
	maxTokens int
	thoughts  display
	messages  []llm.Message
	options   llm.GenerateOptions
}

// A display is what a client gets of the model's thoughts.
type display int

const (
	noThoughts     display = iota // it did not ask for any, so it may take the first block to be text
	plainThoughts                 // their text
	packedThoughts                // a block with no text, whose signature carries them back
)

// forModel puts a request in the terms of a model with that context.
func (r *request) forModel(context int) llm.Request {
	options := r.options
	// The API requires max_tokens, so clients that want no limit send a large one. The model must not set room aside for it.
	if r.maxTokens < context {
		options.MaxTokens = r.maxTokens
	}
	return llm.Request{Prompts: []llm.Prompt{{Messages: r.messages}}, NoAnswer: r.maxTokens == 0, Options: options}
}

func parseRequest(x *httpapi.Exchange, f fields) request {
	r := request{
		stream: f.Flag("stream"), maxTokens: f.Integer("max_tokens", 0, 0, math.MaxInt32),
		options: x.ParseSampling(f),
	}
	o := &r.options
	r.messages, o.Continue = parseConversation(f)
	o.Stop = f.Stops("stop_sequences")
	o.Tools, o.ToolChoice = parseTools(f), parseToolChoice(f)
	o.TemplateVars = f.TemplateVars()

	output, _ := f.Object("output_config")
	o.Reasoning, r.thoughts = parseThinking(f, parseEffort(output))
	if output.Peek("format") != nil && f.Peek("output_format") != nil {
		f.Reject("invalid_value", "output_format", "is the older name of 'output_config.format': send only one")
	} else if f.Peek("output_format") != nil {
		o.Constraint = parseFormat(f, "output_format")
	} else {
		o.Constraint = parseFormat(output, "format")
	}
	output.Skip("task_budget") // advice to the model
	output.Done()

	checkContextEdits(f)
	f.Lack("mcp_servers", "[]")
	f.Lack("container")
	f.Lack("compaction")
	f.Lack("thread")
	f.Lack("resumption", `{"type":"disabled"}`)
	// These are about Anthropic's own caches, models, machines and bills.
	f.Skip("metadata", "cache_control", "diagnostics", "service_tier", "speed", "inference_geo", "billing_policy", "fallbacks",
		"server_timeout_minutes")
	return r
}

// parseEffort maps Anthropic's levels to the three that chat templates know.
func parseEffort(output fields) string {
	effort := output.OneOf("effort", "low", "medium", "high", "xhigh", "max")
	if effort == "xhigh" || effort == "max" {
		return "high"
	}
	return effort
}

// parseThinking leaves reasoning off unless the request asks for it. An effort alone does not.
func parseThinking(f fields, effort string) (llm.Reasoning, display) {
	thinking, given := f.Object("thinking")
	if given {
		thinking.Need("type")
	}
	defer thinking.Done()
	thoughts := plainThoughts
	if thinking.Text("display") == "omitted" {
		thoughts = packedThoughts
	}
	thinking.Skip("block_binding") // it is about the checking of signatures

	switch thinking.OneOf("type", "enabled", "adaptive", "disabled", "between_tools") {
	case "enabled":
		thinking.Need("budget_tokens")
		return llm.Reasoning{Effort: effort, Budget: thinking.Integer("budget_tokens", 0, 1, math.MaxInt32)}, thoughts
	case "adaptive":
		return llm.Reasoning{Effort: effort}, thoughts
	}
	return llm.Reasoning{Off: true}, noThoughts
}

func parseFormat(f fields, name string) llm.Constraint {
	form, given := f.Object(name)
	if !given {
		return llm.Constraint{}
	}
	defer form.Done()
	form.Need("type")
	form.OneOf("type", "json_schema")
	form.Need("schema")
	return llm.Constraint{Schema: form.Schema("schema"), Describe: true}
}

// checkContextEdits accepts the clearing of old thoughts, which is the chat template's business, and refuses other edits.
func checkContextEdits(f fields) {
	management, _ := f.Object("context_management")
	for _, edit := range management.Objects("edits", httpapi.MaxMembers) {
		if kind := edit.Text("type"); !strings.HasPrefix(kind, "clear_thinking_") {
			unsupportedType(edit, kind, "clear_thinking")
		}
	}
	management.Done()
}

func unsupportedType(f fields, kind, supported string) {
	f.Reject("unsupported_value", "type", "is %.60q, which is not supported by this server: here it takes %s", kind, supported)
}

func parseTools(f fields) (tools []llm.Tool) {
	for _, tool := range f.Objects("tools", httpapi.MaxTools) {
		if kind := tool.Text("type"); kind != "" && kind != "custom" {
			unsupportedType(tool, kind, "custom tools, with an input_schema")
		}
		tool.Need("name")
		tool.Need("input_schema")
		tools = append(tools, llm.Tool{
			Name: tool.Text("name"), Description: tool.Text("description"), Parameters: tool.Schema("input_schema"), Strict: tool.Flag("strict"),
		})
		tool.Lack("allowed_callers", `["direct"]`)
		tool.Skip("cache_control", "defer_loading", "eager_input_streaming", "input_examples")
		tool.Done()
	}
	return tools
}

func parseToolChoice(f fields) (choice llm.ToolChoice) {
	given, ok := f.Object("tool_choice")
	if !ok {
		return choice
	}
	defer given.Done()
	given.Need("type")
	switch given.OneOf("type", "auto", "any", "tool", "none") {
	case "any":
		choice.Required = true
	case "none":
		choice.None = true
	case "tool":
		if choice.Name = given.Text("name"); choice.Name == "" {
			given.Reject("missing_required_parameter", "name", "is required")
		}
	}
	choice.Single = given.Flag("disable_parallel_tool_use")
	return choice
}
