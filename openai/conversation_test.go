package openai

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

const (
	citySchema = `{"type": "object", "properties": {"zone": {"enum": ["b", "a"]}, "city": {"type": "string"}}}` // not in sorted order
	weather    = `{"name": "weather", "description": "Looks it up.", "parameters": ` + citySchema + `, "strict": true}`
	twoTools   = `"tools": [{"type": "function", "function": ` + weather + `}, {"type": "function", "function": {"name": "now"}}]`
	chooseNow  = `{"type": "function", "function": {"name": "now"}}`
)

// asked returns what the model is asked for a body, in which nothing may be unknown.
func asked(t *testing.T, path, body string) llm.Request {
	t.Helper()
	model := new(scripted)
	answer(t, call(NewServiceHandler(model, Options{Strict: true}), path, body))
	return model.requests[0]
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s\ngot  %+v\nwant %+v", what, got, want)
	}
}

func TestToolsReachTheModel(t *testing.T) {
	both := []llm.Tool{{Name: "weather", Description: "Looks it up.", Parameters: json.RawMessage(citySchema), Strict: true}, {Name: "now"}}
	allowed := func(mode string) string {
		return `, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "` + mode + `", "tools": [` + chooseNow + `]}}`
	}
	for _, tc := range []struct {
		members string
		tools   []llm.Tool
		choice  llm.ToolChoice
	}{
		{twoTools, both, llm.ToolChoice{}},
		{twoTools + `, "tool_choice": "auto", "parallel_tool_calls": true`, both, llm.ToolChoice{}},
		{twoTools + `, "tool_choice": "none"`, both, llm.ToolChoice{None: true}},
		{twoTools + `, "tool_choice": "required", "parallel_tool_calls": false`, both, llm.ToolChoice{Required: true, Single: true}},
		{twoTools + `, "tool_choice": ` + chooseNow, both, llm.ToolChoice{Name: "now"}},
		{twoTools + allowed("auto"), both[1:], llm.ToolChoice{}},
		{twoTools + allowed("required"), both[1:], llm.ToolChoice{Required: true}},
		{`"tools": [], "tool_choice": "none", "parallel_tool_calls": false`, nil, llm.ToolChoice{}},
		{`"functions": [` + weather + `]`, both[:1], llm.ToolChoice{Single: true}},
		{`"functions": [` + weather + `], "function_call": {"name": "weather"}`, both[:1], llm.ToolChoice{Name: "weather", Single: true}},
	} {
		o := asked(t, chatPath, "{"+hello+","+tc.members+"}").Options
		wantEqual(t, tc.members, o.Tools, tc.tools)
		wantEqual(t, tc.members, o.ToolChoice, tc.choice)
	}
}

const toolConversation = `{"messages": [
	{"role": "user", "content": "Rain?", "tool_calls": [], "tool_call_id": ""},
	{"role": "assistant", "content": null, "reasoning": "Hm.", "parsed": null, "tool_calls": [
		{"id": "a", "type": "function", "index": 0, "function": {"name": "weather", "arguments": "{\"city\": \"Oslo\"}", "parsed_arguments": {}}},
		{"id": "b", "function": {"name": "weather", "arguments": {"city": "Rome"}}}]},
	{"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "d"}, {"type": "text", "text": "ry"}]},
	{"role": "tool", "tool_call_id": "a", "name": "weather", "content": "wet"},
	{"role": "assistant", "content": "So.", "function_call": {"name": "now", "arguments": ""}},
	{"role": "function", "name": "now", "content": null}], ` + twoTools + `}`

func TestEarlierCallsReachTheModel(t *testing.T) {
	wantEqual(t, "the messages", asked(t, chatPath, toolConversation).Prompts[0].Messages, []llm.Message{
		{Role: "user", Content: "Rain?"},
		{Role: "assistant", Reasoning: "Hm.", ToolCalls: llm.NewToolCalls(
			llm.ToolCall{ID: "a", Name: "weather", Arguments: `{"city": "Oslo"}`},
			llm.ToolCall{ID: "b", Name: "weather", Arguments: `{"city": "Rome"}`})},
		{Role: "tool", ToolCallID: "b", Content: "dry"},
		{Role: "tool", ToolCallID: "a", Content: "wet"},
		{Role: "assistant", Content: "So.", ToolCalls: llm.NewToolCalls(llm.ToolCall{Name: "now", Arguments: "{}"})},
		{Role: "tool"},
	})
}

func schemaFormat(members string) string {
	return `"response_format": {"type": "json_schema", "json_schema": {"name": "n", ` + members + `}}`
}

func TestConstraintsReachTheModel(t *testing.T) {
	schema := json.RawMessage(citySchema)
	described := func(schema string) llm.Constraint { return llm.Constraint{Schema: []byte(schema), Describe: true} }
	for members, want := range map[string]llm.Constraint{
		`"response_format": {"type": "json_object"}`:                               {JSON: true, Describe: true},
		`"response_format": {"type": "json_object", "schema": ` + citySchema + `}`: described(citySchema),
		schemaFormat(`"strict": false, "schema": ` + citySchema):                   described(citySchema),
		schemaFormat(`"strict": true`):                                             {JSON: true, Describe: true},
		schemaFormat(`"description": "A \"b\".", "schema": { "type": "object"}`):   described(`{"description": "A \"b\".", "type": "object"}`),
		schemaFormat(`"description": "A.", "schema": { }`):                         described(`{"description": "A."}`),
		schemaFormat(`"description": "A.", "schema": {"description": "B."}`):       described(`{"description": "B."}`),

		`"response_format": {"type": "text"}, "json_schema": ` + citySchema: {Schema: schema},
		`"guided_json": ` + citySchema:                                      {Schema: schema},
		`"guided_json": "{\"type\": \"null\"}"`:                             {Schema: []byte(`{"type": "null"}`)},
		`"guided_regex": "a+"`:                                              {Pattern: "a+"},
		`"regex": "a+"`:                                                     {Pattern: "a+"},
		`"guided_choice": ["y", "n"]`:                                       {Choices: []string{"y", "n"}},
		`"structured_outputs": {"json": ` + citySchema + `, "regex": null}`: {Schema: schema},
		`"structured_outputs": {"json_object": true}`:                       {JSON: true},
		`"structured_outputs": {"regex": "a+", "json_object": false}`:       {Pattern: "a+"},
		`"structured_outputs": {"choice": ["y"]}`:                           {Choices: []string{"y"}},
		`"structured_outputs": {"disable_any_whitespace": false}`:           {},
	} {
		wantEqual(t, members, asked(t, chatPath, "{"+hello+","+members+"}").Options.Constraint, want)
		want.Describe = false
		wantEqual(t, members, asked(t, textPath, `{"prompt": "a",`+members+"}").Options.Constraint, want)
	}
}

func TestReasoningReachesTheModel(t *testing.T) {
	for members, want := range map[string]llm.Reasoning{
		`"reasoning_effort": "minimal"`:                               {Effort: "low"},
		`"reasoning_effort": "medium"`:                                {Effort: "medium"},
		`"reasoning_effort": "xhigh", "thinking_token_budget": 9`:     {Effort: "high", Budget: 9},
		`"reasoning_effort": "none", "thinking_token_budget": 9`:      {Off: true},
		`"thinking_budget_tokens": 0`:                                 {Off: true},
		`"reasoning_budget_tokens": -1`:                               {},
		`"reasoning": {"effort": "low", "enabled": true}`:             {Effort: "low"},
		`"reasoning": {"max_tokens": 9, "enabled": true}`:             {Budget: 9},
		`"reasoning": {"enabled": true}`:                              {Effort: "medium"},
		`"reasoning": {"enabled": false}`:                             {Off: true},
		`"reasoning_format": "none"`:                                  {Inline: true},
		`"reasoning_format": "raw"`:                                   {Inline: true},
		`"enable_thinking": false, "thinking_budget": 9`:              {Off: true},
		`"enable_thinking": true`:                                     {Effort: "medium"},
		`"thinking": {"type": "disabled"}`:                            {Off: true},
		`"thinking": {"type": "enabled", "budget_tokens": 9}`:         {Budget: 9},
		`"reasoning_format": "deepseek"`:                              {},
		`"reasoning_format": "none", "reasoning": {"exclude": true} `: {},
	} {
		wantEqual(t, members, asked(t, chatPath, "{"+hello+","+members+"}").Options.Reasoning, want)
	}
}

func TestWhatOtherServersTakeIsNoFault(t *testing.T) {
	for _, members := range []string{
		`"reasoning_format": "parsed"`, `"reasoning_format": "hidden"`, `"reasoning_format": "deepseek-legacy"`,
		`"reasoning": false, "thinking": true`, `"reasoning": {"effort": "low"}, "thinking_token_budget": 9`,
		`"guided_whitespace_pattern": " "`, `"stream_options": {"include_obfuscation": true}`,
	} {
		h := NewServiceHandler(new(scripted), Options{})
		answer(t, call(h, chatPath, "{"+hello+","+members+"}"))
		answer(t, call(h, textPath, `{"prompt": "a",`+members+"}"))
	}
}

func TestAnotherServersAnswersAreSentBack(t *testing.T) {
	const body = `{"messages": [
		{"role": "assistant", "content": null, "refusal": "No."},
		{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
		{"role": "assistant", "content": "No.", "annotations": [{"type": "url_citation"}], "reasoning": {"id": "rs_1"}}]}`
	no := llm.Message{Role: "assistant", Content: "No."}
	wantEqual(t, "the messages", asked(t, chatPath, body).Prompts[0].Messages, []llm.Message{no, no, no})
}

const started = `"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Well,"`

func TestWhereThePromptEnds(t *testing.T) {
	for rest, want := range map[string]bool{
		`}]`: false, `, "prefix": false}]`: false, `, "prefix": true}]`: true, `}], "continue_final_message": true`: true,
		`}], "continue_final_message": true, "add_generation_prompt": false`: true,
	} {
		if o := asked(t, chatPath, "{"+started+rest+"}").Options; o.Continue != want || o.TemplateVars != nil {
			t.Errorf("%s gave %+v", rest, o)
		}
	}
	wantEqual(t, "no new turn", asked(t, chatPath, "{"+hello+`, "add_generation_prompt": false}`).Options.TemplateVars,
		map[string]any{"add_generation_prompt": json.RawMessage("false")})
}

func TestConversationsThatAreRefused(t *testing.T) {
	const lacking, other = "unsupported_parameter", "unsupported_value"
	const value, kind, missing = "invalid_value", "invalid_type", "missing_required_parameter"
	calls := func(list string) string { return `"messages": [{"role": "assistant", "tool_calls": ` + list + `}]` }
	mostCalls := `{"role": "assistant", "tool_calls": [` + strings.Repeat(chooseNow+",", httpapi.MaxTools-1) + chooseNow + `]},`
	half := `{"enum": [` + strings.Repeat("0,", httpapi.MaxSchemaValues/2) + `0]}`
	halfCall := `{"function": {"name": "f", "arguments": "{\"a\": [` + strings.Repeat("0,", httpapi.MaxArgumentValues/2) + `0]}"}}`
	for _, tc := range []struct{ members, code, param string }{
		{`"tools": {}`, kind, "tools"},
		{`"tools": [{"type": "function"}]`, missing, "tools[0].function"},
		{`"tools": [{"type": "custom", "custom": {"name": "f"}}]`, other, "tools[0].type"},
		{`"tools": [{"type": "web_search"}]`, other, "tools[0].type"},
		{`"tools": [{"function": {"name": ""}}]`, value, "tools[0].function.name"},
		{`"tools": [{"function": {"name": "f", "parameters": []}}]`, kind, "tools[0].function.parameters"},
		{`"tools": [` + chooseNow + "," + chooseNow + `]`, value, "tools[1].function.name"},
		{twoTools + `, "functions": [{"name": "f"}]`, value, "functions"},
		{twoTools + `, "function_call": {"name": "now"}`, lacking, "function_call"},
		{twoTools + `, "tool_choice": "any"`, value, "tool_choice"},
		{twoTools + `, "tool_choice": {"type": "custom", "custom": {"name": "now"}}`, other, "tool_choice.type"},
		{`"tool_choice": "required"`, value, "tool_choice"},
		{`"tool_choice": ` + chooseNow, value, "tool_choice.function.name"},
		{twoTools + `, "tool_choice": {"allowed_tools": {"mode": "required", "tools": []}}`, value, "tool_choice.allowed_tools.mode"},
		{calls(`[{"id": "a"}]`), missing, "messages[0].tool_calls[0].function"},
		{calls(`[{"function": {"name": "f", "arguments": 1}}]`), kind, "messages[0].tool_calls[0].function.arguments"},
		{calls("[" + strings.Repeat(chooseNow+",", httpapi.MaxTools) + "{}]"), value, "messages[0].tool_calls"},
		{`"messages": [` + strings.Repeat(mostCalls, httpapi.MaxMessages/httpapi.MaxTools+1) + "{}]", value, "messages[64].tool_calls[0].function.arguments"},
		{calls("[" + halfCall + "," + halfCall + "]"), value, "messages[0].tool_calls[1].function.arguments"},
		{`"functions": [{"name": "f", "parameters": ` + half + `}, {"name": "g", "parameters": ` + half + `}]`, value, "functions[1].parameters"},
		{`"messages": [{"role": "user", "content": "", "tool_calls": [` + chooseNow + `]}]`, lacking, "messages[0].tool_calls"},

		{`"response_format": {}`, missing, "response_format.type"},
		{`"response_format": {"type": "grammar"}`, other, "response_format.type"},
		{`"response_format": {"type": "json_schema"}`, missing, "response_format.json_schema"},
		{schemaFormat(`"schema": "{}"`), kind, "response_format.json_schema.schema"},
		{`"response_format": {"type": "json_object"}, "structured_outputs": {"regex": "a"}`, value, "structured_outputs.regex"},
		{`"guided_json": "{"`, value, "guided_json"},
		{`"guided_json": {}, "guided_whitespace_pattern": " "`, lacking, "guided_whitespace_pattern"},
		{`"guided_regex": ""`, value, "guided_regex"},
		{`"guided_choice": []`, value, "guided_choice"},
		{`"guided_choice": "a"`, kind, "guided_choice"},
		{`"structured_outputs": {"grammar": "root ::= \"a\""}`, lacking, "structured_outputs.grammar"},
		{`"grammar": "root ::= \"a\""`, lacking, "grammar"},

		{`"reasoning_effort": "some"`, value, "reasoning_effort"},
		{`"reasoning": {"max_tokens": -2}`, value, "reasoning.max_tokens"},
		{`"continue_final_message": true`, value, "continue_final_message"},
		{started + `}], "continue_final_message": true, "add_generation_prompt": true`, value, "add_generation_prompt"},
		{started + `, "prefix": true}, {"role": "user", "content": ""}]`, value, "messages[1].prefix"},
		{`"messages": [{"role": "user", "content": "", "prefix": true}]`, value, "messages[0].prefix"},
	} { // of two members named "messages", the last counts
		wantRefusal(t, call(NewServiceHandler(new(scripted), Options{}), chatPath, "{"+hello+","+tc.members+"}"), http.StatusBadRequest, tc.code, tc.param)
	}
}

// suggesting is a model whose makers suggest a way to sample.
type suggesting struct{ *scripted }

func (s suggesting) Info() llm.Info {
	info := s.scripted.Info()
	info.Sampling = llm.Sampling{Temperature: 0.6, TopK: 20, MinP: 0.1, RepeatPenalty: 1.1}
	return info
}

func TestSuggestedSamplingFillsOnlyWhatIsLeftOut(t *testing.T) {
	for _, tc := range []struct {
		suggested bool
		members   string
		want      llm.GenerateOptions
	}{
		{false, `"n": 1`, llm.GenerateOptions{Temperature: 1, TopP: 1}},
		{true, `"top_k": null`, llm.GenerateOptions{Temperature: 0.6, TopP: 1, TopK: 20, MinP: 0.1, RepeatPenalty: 1.1}},
		{true, `"temperature": 0, "top_k": -1, "min_p": 0, "repeat_penalty": 1`, llm.GenerateOptions{TopP: 1, RepeatPenalty: 1}},
	} {
		model := suggesting{new(scripted)}
		answer(t, call(NewServiceHandler(model, Options{SuggestedSampling: tc.suggested}), chatPath, "{"+hello+","+tc.members+"}"))
		wantEqual(t, tc.members, model.requests[0].Options, tc.want)
	}
}
