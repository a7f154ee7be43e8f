package openai

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

// agentItems are in the shapes that pydantic-ai, LangChain, the Agents SDK and Codex send.
const agentItems = `"instructions": "Be brief.", "input": [
	{"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "No "}, {"type": "input_text", "text": "rm."}]},
	{"role": "user", "content": "In /tmp."},
	{"role": "user", "content": [{"type": "input_text", "text": "List."}]},
	{"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "short"}], "encrypted_content": null,
		"content": [{"type": "reasoning_text", "text": "Use ls."}]},
	{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
		"content": [{"type": "output_text", "text": "Looking.", "annotations": [], "logprobs": [], "parsed": null}]},
	{"type": "function_call", "id": "fc_1", "status": "completed", "call_id": "a", "name": "ls", "arguments": "{\"l\":1}", "parsed_arguments": {}},
	{"type": "function_call", "call_id": "b", "namespace": "git", "name": "log", "arguments": ""},
	{"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "none"}]},
	{"type": "function_call_output", "id": "o", "status": "completed", "call_id": "a", "output": ""},
	{"type": "reasoning", "summary": [], "encrypted_content": "weft:SG0u"},
	{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
	{"role": "user", "content": "Why?"},
	{"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "gAAAA"}]`

func TestResponsesItemsMakeTurns(t *testing.T) {
	w, requests := respond(agentItems+`, "store": false, "prompt_cache_key": "k", "client_metadata": {"a": "b"}, "include": [],
		"tools": [], "tool_choice": "auto", "parallel_tool_calls": false, "reasoning": null, "text": {"verbosity": "low"}`, llmtest.Answer{})
	answer(t, w)
	calls := llm.NewToolCalls(llm.ToolCall{ID: "a", Name: "ls", Arguments: `{"l":1}`}, llm.ToolCall{ID: "b", Name: "git.log", Arguments: "{}"})
	want := []llm.Message{
		{Role: "system", Content: "Be brief.\n\nNo rm."},
		{Role: "user", Content: "In /tmp.\n\nList."},
		{Role: "assistant", Content: "Looking.", Reasoning: "Use ls.", ToolCalls: calls},
		{Role: "tool", Content: "none", ToolCallID: "b"},
		{Role: "tool", ToolCallID: "a"},
		{Role: "assistant", Content: "No.", Reasoning: "Hm."},
		{Role: "user", Content: "Why?"},
	}
	if got := requests[0].Prompts[0].Messages; !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestResponsesOptions(t *testing.T) {
	const tools = `"tools": [{"type": "function", "name": "f", "strict": false}, {"type": "function", "name": "g", "description": "d", "parameters": {}}]`
	f, g := llm.Tool{Name: "f"}, llm.Tool{Name: "g", Description: "d", Parameters: json.RawMessage("{}"), Strict: true}
	for members, want := range map[string]llm.GenerateOptions{
		`"max_output_tokens": 7, "truncation": "auto", "top_k": 3`: {MaxTokens: 7, DropOldTurns: true, TopK: 3},
		`"include": ["message.output_text.logprobs"]`:              {Logprobs: true},
		`"top_logprobs": 2`: {Logprobs: true, TopLogprobs: 2},
		`"reasoning": {"effort": "none"}, "thinking_token_budget": 5`: {Reasoning: llm.Reasoning{Off: true}},
		`"reasoning": {"effort": "xhigh", "summary": "detailed"}`:     {Reasoning: llm.Reasoning{Effort: "high"}},
		`"text": {"format": {"type": "text"}}, "guided_regex": "a+"`:  {Constraint: llm.Constraint{Pattern: "a+"}},
		`"text": {"format": {"type": "json_object"}}`:                 {Constraint: llm.Constraint{JSON: true, Describe: true}},
		`"text": {"format": {"type": "json_schema", "name": "n", "strict": false, "schema": {"b":1,"a":2}}}`: {
			Constraint: llm.Constraint{Schema: json.RawMessage(`{"b":1,"a":2}`), Describe: true},
		},
		tools + `, "tool_choice": "required", "parallel_tool_calls": false`: {
			Tools: []llm.Tool{f, g}, ToolChoice: llm.ToolChoice{Required: true, Single: true},
		},
		tools + `, "tool_choice": {"type": "function", "name": "g"}`: {Tools: []llm.Tool{f, g}, ToolChoice: llm.ToolChoice{Name: "g"}},
		tools + `, "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "g"}]}`: {
			Tools: []llm.Tool{g}, ToolChoice: llm.ToolChoice{Required: true},
		},
	} {
		w, requests := respond(`"input": "hi", "temperature": 0, `+members, llmtest.Answer{})
		answer(t, w)
		if want.TopP = 1; !reflect.DeepEqual(requests[0].Options, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", members, requests[0].Options, want)
		}
	}
}

func TestResponsesHoldAToolThatLeavesStrictOutOnlyIfTheyCan(t *testing.T) {
	h := NewServiceHandler(llmtest.Func(func(_ context.Context, prompt llm.Prompt, opt llm.GenerateOptions) llmtest.Answer {
		if opt.Tools[0].Strict {
			return llmtest.Answer{Err: fmt.Errorf(`%w: tool "f": uniqueItems cannot be enforced`, llm.ErrInvalid)}
		}
		return llmtest.Answer{Text: prompt.Messages[0].Content}
	}), Options{})
	h.server.Models[0].OwnsPrompts = true // so the first try's messages are wiped
	response := answer(t, call(h, responsesPath, `{"input": "hi", "tools": [{"name": "f"}, {"name": "g", "strict": true}]}`))
	wantJSON(t, []any{at(t, response, "output.0.content.0.text"), at(t, response, "tools.0.strict"), at(t, response, "tools.1.strict")},
		`["hi", false, true]`)
	wantRefusal(t, call(h, responsesPath, `{"input": "hi", "tools": [{"name": "f", "strict": true}, {"name": "g"}]}`), 400, "invalid_value", "tools[0]")
}

var responsesRefusals = []struct{ members, code, param string }{
	{`"previous_response_id": "resp_1"`, "unsupported_parameter", "previous_response_id"},
	{`"conversation": {"id": "c"}`, "unsupported_parameter", "conversation"},
	{`"prompt": {"id": "p"}`, "unsupported_parameter", "prompt"},
	{`"background": true`, "unsupported_parameter", "background"},
	{`"context_management": [{"type": "compaction"}]`, "unsupported_parameter", "context_management"},
	{`"n": 2`, "unsupported_parameter", "n"},
	{`"input": null`, "missing_required_parameter", "input"},
	{`"input": []`, "invalid_value", "input"},
	{`"input": 1`, "invalid_type", "input"},
	{`"input": ["hi"]`, "invalid_type", "input[0]"},
	{`"input": [{"id": "msg_1"}]`, "unsupported_value", "input[0].type"},
	{`"input": [{"type": "item_reference", "id": "msg_1"}]`, "unsupported_value", "input[0].type"},
	{`"input": [{"type": "custom_tool_call"}]`, "unsupported_value", "input[0].type"},
	{`"input": [{"role": "tool", "content": ""}]`, "invalid_value", "input[0].role"},
	{`"input": [{"role": "user"}]`, "missing_required_parameter", "input[0].content"},
	{`"input": [{"role": "user", "content": [{"type": "input_image"}]}]`, "unsupported_value", "input[0].content[0].type"},
	{`"input": [{"type": "function_call_output", "output": [{"type": "input_file"}]}]`, "unsupported_value", "input[0].output[0].type"},
	{`"input": [{"type": "function_call", "call_id": "a"}]`, "missing_required_parameter", "input[0].name"},
	{`"input": [{"type": "reasoning", "encrypted_content": "weft:?"}]`, "invalid_value", "input[0].encrypted_content"},
	{`"tools": [{"type": "web_search"}]`, "unsupported_value", "tools[0].type"},
	{`"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "custom"}]}]`, "unsupported_value", "tools[0].tools[0].type"},
	{`"tools": [{"name": "f"}, {"name": "f"}]`, "invalid_value", "tools[1].name"},
	{`"tool_choice": {"type": "file_search"}`, "unsupported_value", "tool_choice.type"},
	{`"tool_choice": {"type": "function", "name": "f"}`, "invalid_value", "tool_choice.name"},
	{`"tool_choice": "required"`, "invalid_value", "tool_choice"},
	{`"text": {"format": {"type": "json_schema", "name": "n"}}`, "missing_required_parameter", "text.format.schema"},
	{`"text": {"format": {"type": "grammar"}}`, "unsupported_value", "text.format.type"},
	{`"text": {"format": {"type": "json_object"}}, "guided_regex": "a"`, "invalid_value", "text.format"},
	{`"reasoning": {"effort": "hard"}`, "invalid_value", "reasoning.effort"},
	{`"max_output_tokens": 0`, "invalid_value", "max_output_tokens"},
	{`"metadata": {"a": 1}`, "invalid_type", "metadata"},
	{`"include": [1]`, "invalid_type", "include"},
	{`"truncation": "yes"`, "invalid_value", "truncation"},
	{`"temprature": 1`, "unknown_parameter", "temprature"},
}

func TestResponsesRefusals(t *testing.T) {
	check := func(members, code, param string) {
		w, _ := respond(`"input": "hi", ` + members) // a later member replaces an earlier one
		wantRefusal(t, w, http.StatusBadRequest, code, param)
	}
	for _, c := range responsesRefusals {
		check(c.members, c.code, c.param)
	}
	check(`"metadata": {"a": "`+strings.Repeat("b", maxMetadataBytes)+`"}`, "invalid_value", "metadata")
	check(`"input": [`+strings.Repeat(`{"type": "function_call", "name": "f"},`, 1025)+`{}]`, "invalid_value", "input[1024].type")
}

func FuzzResponses(f *testing.F) {
	f.Add(agentItems, true)
	for _, c := range responsesRefusals {
		f.Add(`"input": "hi", `+c.members, false)
	}
	f.Fuzz(func(t *testing.T, members string, stream bool) {
		w, _ := respond(fmt.Sprint(members, `, "stream": `, stream), thinksSaysAndCalls, thinksSaysAndCalls)
		switch {
		case w.Code == http.StatusBadRequest:
			at(t, decode(t, w.Body.String()), "error.message")
		case stream:
			replayEvents(t, responseEvents(t, w))
		default:
			answer(t, w)
		}
	})
}
