package anthropic_test

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

// asked returns what the model is asked for a body.
func asked(t *testing.T, body string) llm.Request {
	t.Helper()
	fake := always(llmtest.Answer{})
	whole(t, strict(fake), messagesPath+"?beta=true", body)
	return fake.Requests()[0]
}

// agentRequest has the form of a request of Claude Code in the middle of a task.
const agentRequest = `{
	"model": "claude-any", "max_tokens": 32000, "metadata": {"user_id": "u"},
	"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"},
	"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
	"system": [
		{"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1f;"},
		{"type": "text", "text": "You write code.", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
		{"type": "text", "text": "Be brief."}],
	"tools": [{"name": "Read", "description": "Reads.", "input_schema": {"type": "object"}, "eager_input_streaming": true}],
	"messages": [
		{"role": "user", "content": [{"type": "text", "text": "A reminder."}, {"type": "text", "text": "Fix it."}]},
		{"role": "assistant", "content": [
			{"type": "thinking", "thinking": "Look first.", "signature": "another server's"},
			{"type": "redacted_thinking", "data": "x"},
			{"type": "text", "text": "Read", "citations": null}, {"type": "text", "text": "ing."},
			{"type": "tool_use", "id": "a", "name": "Read", "input": {"path": "x", "n": 1.5}, "caller": {"type": "direct"}},
			{"type": "tool_use", "id": "b", "name": "Read", "input": {}}]},
		{"role": "user", "content": [
			{"type": "text", "text": "Go on."},
			{"type": "tool_result", "tool_use_id": "b", "content": "no path", "is_error": true}]},
		{"role": "user", "content": [
			{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "1"}, {"type": "tool_reference", "tool_name": "Read"}]}]},
		{"role": "system", "content": "Time is short."}]}`

func TestConversations(t *testing.T) {
	calls := llm.NewToolCalls(llm.ToolCall{ID: "a", Name: "Read", Arguments: `{"path": "x", "n": 1.5}`}, llm.ToolCall{ID: "b", Name: "Read", Arguments: "{}"})
	const a = `{"role": "user", "content": "a"}`
	user := llm.Message{Role: "user", Content: "a"}
	for _, c := range []struct {
		body      string
		want      []llm.Message
		continued bool
	}{
		{body: agentRequest, want: []llm.Message{
			{Role: "system", Content: "You write code.\n\nBe brief."},
			{Role: "user", Content: "A reminder.\n\nFix it."},
			{Role: "assistant", Content: "Reading.", Reasoning: "Look first.", ToolCalls: calls},
			{Role: "tool", ToolCallID: "b", Content: "Error: no path"},
			{Role: "tool", ToolCallID: "a", Content: "1\n\nRead"},
			{Role: "user", Content: "Go on.\n\nTime is short."},
		}},
		{body: with(hello, `"system": "s", "messages": [{"role": "system", "content": "t"}, `+a+`]`), want: []llm.Message{{Role: "system", Content: "s\n\nt"}, user}},
		{body: with(hello, `"system": "", "messages": [{"role": "user", "content": []}]`), want: []llm.Message{{Role: "user"}}},
		{body: with(hello, `"messages": [`+a+`, {"role": "assistant", "content": "{"}]`), want: []llm.Message{user, {Role: "assistant", Content: "{"}}, continued: true},
		{body: with(hello, `"messages": [`+a+`, {"role": "assistant", "content": ""}]`), want: []llm.Message{user}},
	} {
		if r := asked(t, c.body); !slices.Equal(r.Prompts[0].Messages, c.want) || r.Options.Continue != c.continued {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v", c.body, r.Prompts[0].Messages, r.Options.Continue, c.want)
		}
	}
}

func TestOptions(t *testing.T) {
	type options = llm.GenerateOptions
	const schema = `{"type": "object", "b": 1, "a": 2}`
	typed := func(o *options) { o.Constraint = llm.Constraint{Schema: json.RawMessage(schema), Describe: true} }
	for members, change := range map[string]func(*options){
		`"temperature": 0.5, "top_p": 0.9, "top_k": 3`: func(o *options) { o.Temperature, o.TopP, o.TopK = 0.5, 0.9, 3 },
		`"seed": 7, "presence_penalty": 1`:             func(o *options) { o.Seed, o.PresencePenalty = new(int64(7)), 1 },
		`"top_p": 0`:                                   func(o *options) { o.Temperature, o.TopP = 0, 0 },
		`"max_tokens": 1000000`:                        func(o *options) { o.MaxTokens = 0 },
		`"stop_sequences": ["x"]`:                      func(o *options) { o.Stop = []string{"x"} },

		`"tools": [{"type": "custom", "name": "f", "description": "d", "strict": true, "input_schema": ` + schema + `}]`: func(o *options) {
			o.Tools = []llm.Tool{{Name: "f", Description: "d", Strict: true, Parameters: json.RawMessage(schema)}}
		},
		`"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}`: func(o *options) { o.ToolChoice.Single = true },
		`"tool_choice": {"type": "any"}`:                                     func(o *options) { o.ToolChoice.Required = true },
		`"tool_choice": {"type": "none"}`:                                    func(o *options) { o.ToolChoice.None = true },
		`"tool_choice": {"type": "tool", "name": "f"}`:                       func(o *options) { o.ToolChoice.Name = "f" },

		`"thinking": {"type": "enabled", "budget_tokens": 7}`:                   func(o *options) { o.Reasoning = llm.Reasoning{Budget: 7} },
		`"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}`:  func(o *options) { o.Reasoning = llm.Reasoning{Effort: "high"} },
		`"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}`:  func(*options) {},
		`"thinking": {"type": "between_tools"}, "mcp_servers": [], "tools": []`: func(*options) {},

		`"output_config": {"format": {"type": "json_schema", "schema": ` + schema + `}}`: typed,
		`"output_format": {"type": "json_schema", "schema": ` + schema + `}`:             typed,
	} {
		want := options{MaxTokens: 1000, Temperature: 1, TopP: 1, Reasoning: llm.Reasoning{Off: true}}
		change(&want)
		if got := asked(t, with(hello, members)).Options; !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", members, got, want)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	user := func(block string) string { return `"messages": [{"role": "user", "content": [` + block + `]}]` }
	assistant := func(block string) string {
		return `"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": [` + block + `]}]`
	}
	const call, result = `{"type": "tool_use", "id": "a", "name": "f", "input": {}}`, `{"type":"tool_result","tool_use_id":""}`
	for _, c := range []struct{ members, words string }{
		{`"max_tokens": null`, "'max_tokens' is required"},
		{`"max_tokens": -1`, "'max_tokens' must be from 0"},
		{`"messages": []`, "'messages' must hold"},
		{`"messages": [{"role": "assistant", "content": ""}]`, "'messages' must hold"},
		{`"messages": "hi"`, "'messages' must be a list"},
		{`"messages": [{"role": "tool", "content": "a"}]`, "'messages[0].role'"},
		{`"messages": [{"role": "user", "content": 1}]`, "'messages[0].content' must be a string or a list"},
		{`"system": [{"type": "image"}]`, `'system[0].type' is "image"`},
		{user(`{"type": "image", "source": {}}`), `'messages[0].content[0].type' is "image"`},
		{user(`{"type": "document"}`), `"document"`},
		{user(call), `"tool_use"`},
		{user(`{"type": "text"}`), "'messages[0].content[0].text' is required"},
		{user(`{"type": "text", "text": "a", "txet": "b"}`), "'messages[0].content[0].txet'"},
		{user(`{"type": "tool_result"}`), "tool_use_id' is required"},
		{user(`{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]}`), `content[0].content[0].type' is "image"`},
		{user(strings.Repeat(result+",", 1<<16-1) + result), "prompt is too long"},
		{assistant(call), "needs a tool_result"},
		{assistant(strings.Repeat(call+",", 1024) + call), "more than 1024 calls"},
		{assistant(`{"type": "tool_use", "id": "a", "name": "f", "input": "{}"}`), "input' must be an object"},
		{assistant(strings.Replace(call, "{}", `{"a": [`+strings.Repeat("0,", 1<<18)+`0]}`, 1)), "input' takes the request past 262144 values"},
		{assistant(`{"type": "server_tool_use"}`), `"server_tool_use"`},
		{`"tools": [{"type": "web_search_20250305", "name": "web_search"}]`, `'tools[0].type' is "web_search_20250305"`},
		{`"tools": [{"name": "f"}]`, "'tools[0].input_schema' is required"},
		{`"tool_choice": "auto"`, "'tool_choice' must be an object"},
		{`"tool_choice": {"type": "tool"}`, "'tool_choice.name' is required"},
		{`"thinking": {}`, "'thinking.type' is required"},
		{`"thinking": {"type": "enabled"}`, "'thinking.budget_tokens' is required"},
		{`"output_config": {"effort": "some"}`, "'output_config.effort'"},
		{`"output_config": {"format": {"type": "json_schema"}}`, "'output_config.format.schema' is required"},
		{`"output_config": {"format": {}}, "output_format": {}`, "only one"},
		{`"context_management": {"edits": [{"type": "compact_20260112"}]}`, `"compact_20260112"`},
		{`"mcp_servers": [{}]`, "'mcp_servers' is not supported"},
		{`"container": "c"`, "'container' is not supported"},
		{`"thread": {"type": "create"}`, "'thread' is not supported"},
	} {
		wantError(t, post(strict(llmtest.Script()), messagesPath, with(hello, c.members)), http.StatusBadRequest, "invalid_request_error", c.words)
	}
}

// checkAnyBody wants a refusal, or an answer to a conversation that a model could be given.
func checkAnyBody(t *testing.T, body string) (accepted bool) {
	fake := always(llmtest.Answer{Text: "a"})
	w := post(strict(fake), messagesPath, body)
	if w.Code != http.StatusOK {
		wantError(t, w, http.StatusBadRequest, "invalid_request_error", "")
		return false
	}
	r := fake.Requests()[0]
	messages := r.Prompts[0].Messages
	if len(messages) == 0 || r.Options.Continue != (messages[len(messages)-1].Role == "assistant") {
		t.Fatalf("%s became %+v", body, r)
	}
	for i, m := range messages[1:] {
		if m.Role == "system" || m.Role == messages[i].Role && m.Role != "tool" {
			t.Fatalf("%s became %+v", body, messages)
		}
	}
	return true
}

func TestChangedRequests(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	places := regexp.MustCompile(`: ("[^"]*"|\w+|\{\})`).FindAllStringSubmatchIndex(agentRequest, -1)
	values := []string{`null`, `0`, `-1`, `1e99`, `""`, `[]`, `{}`, `[null]`, `[{}]`, `true`, `"user"`, `"assistant"`, `"system"`, `"text"`, `"tool_result"`}
	accepted := 0
	for range 1000 {
		at := places[random.IntN(len(places))]
		if checkAnyBody(t, agentRequest[:at[2]]+values[random.IntN(len(values))]+agentRequest[at[3]:]) {
			accepted++
		}
	}
	if accepted < 100 || accepted > 900 {
		t.Errorf("%d were accepted", accepted)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(hello)
	f.Add(agentRequest)
	f.Fuzz(func(t *testing.T, body string) { checkAnyBody(t, body) })
}
