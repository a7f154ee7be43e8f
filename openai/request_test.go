package openai

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

func TestOptionsReachTheModel(t *testing.T) {
	type options = llm.GenerateOptions
	no := json.RawMessage("false")
	for members, change := range map[string]func(*options){
		`"temperature": 0`:                            func(o *options) { o.Temperature = 0 },
		`"temperature": 0.5, "seed": 0`:               func(o *options) { o.Temperature, o.Seed = 0.5, new(int64(0)) },
		`"seed": -9007199254740993`:                   func(o *options) { o.Seed = new(int64(-9007199254740993)) },
		`"top_p": 0`:                                  func(o *options) { o.Temperature, o.TopP = 0, 0 },
		`"top_p": 0.9, "top_k": 40, "min_p": 0.1`:     func(o *options) { o.TopP, o.TopK, o.MinP = 0.9, 40, 0.1 },
		`"stop": "a"`:                                 func(o *options) { o.Stop = []string{"a"} },
		`"stop": ["a", "", "b"]`:                      func(o *options) { o.Stop = []string{"a", "b"} },
		`"max_tokens": 1e2`:                           func(o *options) { o.MaxTokens = 100 },
		`"max_tokens": 9, "max_completion_tokens": 7`: func(o *options) { o.MaxTokens = 7 },
		`"logprobs": true, "top_logprobs": 3`:         func(o *options) { o.Logprobs, o.TopLogprobs = true, 3 },
		`"logit_bias": {"7": -100}`:                   func(o *options) { o.LogitBias = map[int32]float64{7: -100} },
		`"ignore_eos": true`:                          func(o *options) { o.IgnoreEOS = true },
		`"chat_template_kwargs": {"think": false}`:    func(o *options) { o.TemplateVars = map[string]any{"think": no} },
		`"reasoning_effort": "none"`:                  func(o *options) { o.Reasoning.Off = true },
		`"max_tokens": -1`:                            nil,
		`"repeat_penalty": 1.2`:                       func(o *options) { o.RepeatPenalty = 1.2 },
		`"cache_prompt": false`:                       func(o *options) { o.NoPrefixCache = true },
		`"cache_salt": "tenant"`:                      func(o *options) { o.NoPrefixCache = true },
		`"store": true, "prompt_cache_retention": "24h", "keep_alive": "5m", "cache_prompt": true, "typical_p": 1.0`: nil,
		`"presence_penalty": -1, "frequency_penalty": 2, "repetition_penalty": 1.1`: func(o *options) {
			o.PresencePenalty, o.FrequencyPenalty, o.RepeatPenalty = -1, 2, 1.1
		},
		`"stop": null, "seed": null, "temperature": null, "tools": null, "novel": null, "top_k": -1`:         nil,
		`"tools": [ ], "tool_choice": "auto", "response_format": { "type": "text" }, "modalities": ["text"]`: nil,
		`"model": "gpt-4o", "user": "u", "metadata": {"a": "b"}, "store": false, "n": 1, "stream": false`:    nil,
	} {
		model, want := new(scripted), options{Temperature: 1, TopP: 1}
		if change != nil {
			change(&want)
		}
		answer(t, call(NewServiceHandler(model, Options{Strict: true}), chatPath, "{"+hello+","+members+"}"))
		if got := model.requests[0].Options; !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngot  %+v\nwant %+v", members, got, want)
		}
	}
}

const conversation = `{"messages": [
	{"role": "developer", "content": "Be brief, 1e3."},
	{"role": "user", "name": "Ann", "id": "m1", "content": [{"type": "text", "text": "Caf"}, {"type": "text", "text": "é?"}]},
	{"role": "assistant", "content": null, "reasoning_content": "Hm.", "refusal": null, "annotations": [], "tool_calls": null}]}`

func TestMessagesHoweverTheyAreSaved(t *testing.T) {
	want := []llm.Message{{Role: "system", Content: "Be brief, 1e3."}, {Role: "user", Content: "Café?"}, {Role: "assistant", Reasoning: "Hm."}}
	utf16 := []byte{0xff, 0xfe}
	for _, r := range conversation {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, body := range []string{conversation, "\ufeff" + strings.ReplaceAll(conversation, "\n", "\r\n"), string(utf16)} {
		model := new(scripted)
		answer(t, call(NewServiceHandler(model, Options{Strict: true}), chatPath, body, "Content-Type", "application/x-www-form-urlencoded"))
		if got := model.requests[0].Prompts[0].Messages; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestPromptForms(t *testing.T) {
	for prompt, want := range map[string][]llm.Prompt{
		`"a"`: {{Text: "a"}}, `["a", "b"]`: {{Text: "a"}, {Text: "b"}},
		`[1, 2]`: {{Tokens: []int32{1, 2}}}, `[[1], [2, 3.0]]`: {{Tokens: []int32{1}}, {Tokens: []int32{2, 3}}},
	} {
		model := new(scripted)
		answer(t, call(NewServiceHandler(model, Options{}), textPath, `{"prompt": `+prompt+`}`))
		if got := model.requests[0]; !reflect.DeepEqual(got.Prompts, want) || got.Options.MaxTokens != 16 {
			t.Errorf("%s gave %+v", prompt, got)
		}
	}
}

func TestRefusalsNameTheParameter(t *testing.T) {
	const lacking, value, kind, missing = "unsupported_parameter", "invalid_value", "invalid_type", "missing_required_parameter"
	chat := func(members string) string { return "{" + hello + "," + members + "}" }
	message := func(members string) string { return `{"messages": [{` + members + `}]}` }
	for _, tc := range []struct{ path, body, code, param string }{
		{chatPath, chat(`"modalities": ["text", "audio"]`), lacking, "modalities"},
		{chatPath, chat(`"echo": true`), lacking, "echo"},
		{chatPath, chat(`"chat_template_kwargs": {"a": [` + strings.Repeat("0,", httpapi.MaxTemplateValues) + `0]}`), value, "chat_template_kwargs"},
		{chatPath, chat(`"stop": [` + strings.Repeat(`"a",`, httpapi.MaxStops) + `"a"]`), value, "stop"},
		{chatPath, chat(strings.Repeat(`"a": 0,`, httpapi.MaxMembers) + `"a": 0`), value, ""},
		{chatPath, message(`"role": "user", "content": NaN`), "invalid_json", ""},
		{chatPath, chat(`"temperature": Infinity`), "invalid_json", ""},
		{chatPath, `{"messages": [` + strings.Repeat(`{"role": "assistant"},`, httpapi.MaxMessages) + `{}]}`, "context_length_exceeded", "messages"},
		{chatPath, `{"messages": {"role": "user"}}`, kind, "messages"},
		{chatPath, chat(`"temprature": 0`), "unknown_parameter", "temprature"},
		{chatPath, chat(`"stream_options": {"x%s": 1}`), "unknown_parameter", "stream_options.x%s"},
		{chatPath, chat(`"temperature": 2.5`), value, "temperature"},
		{chatPath, chat(`"temperature": "0"`), kind, "temperature"},
		{chatPath, chat(`"max_tokens": 0`), value, "max_tokens"},
		{chatPath, chat(`"max_tokens": 1.5`), kind, "max_tokens"},
		{chatPath, chat(`"n": 129`), value, "n"},
		{chatPath, chat(`"top_logprobs": 2`), value, "top_logprobs"},
		{chatPath, chat(`"logit_bias": {"the": 1}`), kind, "logit_bias"},
		{chatPath, chat(`"logit_bias": {"1": 101}`), value, "logit_bias"},
		{chatPath, chat(`"stop": [1]`), kind, "stop"},
		{chatPath, chat(`"stop": "` + strings.Repeat("a", 1025) + `"`), value, "stop"},
		{chatPath, `{}`, missing, "messages"},
		{chatPath, `{"messages": []}`, value, "messages"},
		{chatPath, `{"messages": ["hi"]}`, kind, "messages[0]"},
		{chatPath, message(`"content": "hi"`), missing, "messages[0].role"},
		{chatPath, message(`"role": "user"`), missing, "messages[0].content"},
		{chatPath, message(`"role": "user", "content": 1`), kind, "messages[0].content"},
		{chatPath, message(`"role": "bot", "content": ""`), value, "messages[0].role"},
		{chatPath, message(`"role": "user", "content": [{"type": "image_url", "image_url": {}}]`), "unsupported_value", "messages[0].content[0].type"},
		{chatPath, `{"messages": `, "invalid_json", ""},
		{chatPath, `[]`, "invalid_json", ""},
		{chatPath, " ", "invalid_json", ""},
		{chatPath, message("\"role\": \"user\", \"content\": \"caf\xe9\""), "invalid_json", ""},
		{textPath, `{}`, missing, "prompt"},
		{textPath, `{"prompt": []}`, value, "prompt"},
		{textPath, `{"prompt": ["a", 1]}`, kind, "prompt"},
		{textPath, `{"prompt": [1, null]}`, kind, "prompt"},
		{textPath, `{"prompt": ["a", "b"], "n": 65}`, value, "prompt"},
		{textPath, `{"prompt": "a", "suffix": "b"}`, lacking, "suffix"},
		{textPath, `{"prompt": "a", "best_of": 2}`, lacking, "best_of"},
		{textPath, `{"prompt": {"a": [1]}}`, kind, "prompt"},
		{textPath, `{"prompt": 1}`, kind, "prompt"},
		{textPath, `{"prompt": [[1], 2]}`, kind, "prompt"},
		{textPath, `{"prompt": "a", "tools": [{}]}`, lacking, "tools"},
	} {
		model := new(scripted)
		wantRefusal(t, call(NewServiceHandler(model, Options{Strict: tc.code == "unknown_parameter"}), tc.path, tc.body), http.StatusBadRequest, tc.code, tc.param)
		if model.requests != nil {
			t.Errorf("%s reached the model", tc.body)
		}
	}
}

// checkBody holds that any body gets an answer or a well-formed refusal.
func checkBody(t *testing.T, body string) {
	for _, path := range []string{chatPath, textPath, "/tokenize", "/detokenize"} {
		w := call(NewServiceHandler(new(scripted), Options{}), path, " "+body)
		if w.Code != http.StatusOK && (w.Code != http.StatusBadRequest || !json.Valid(w.Body.Bytes())) {
			t.Errorf("%s %q: %d %s", path, body, w.Code, w.Body)
		}
	}
}

func TestRandomRequests(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := strings.Fields("messages prompt n stream stream_options stop seed echo logprobs top_logprobs logit_bias max_tokens best_of " +
		"tools tool_choice functions function_call response_format structured_outputs json_schema guided_choice reasoning " +
		"continue_final_message add_generation_prompt content tokens")
	values := strings.Fields(`null true 0 2 -1 1e99 NaN "" "a" [] {} [[]] [1] [[1],[2]] ["a","b"] [null] [{}] {"include_usage":true}
		"required" [{"name":"f"}] [{"function":{"name":"f"}}] {"function":null} {"allowed_tools":{"tools":[1]}} {"json":""} {"choice":[]}
		{"type":"json_schema"} {"type":"json_object","description":"d","schema":{}} [{"role":"assistant","prefix":true,"tool_calls":[1]}]`)
	for range 2000 {
		members := []string{[]string{hello, `"prompt": "a"`}[random.IntN(2)]}
		for range random.IntN(4) {
			members = append(members, fmt.Sprintf("%q: %s", names[random.IntN(len(names))], values[random.IntN(len(values))]))
		}
		checkBody(t, "{"+strings.Join(members, ",")+"}")
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(conversation)
	f.Add(`{"prompt": [[1], [2]], "n": 2, "logprobs": 1, "stream": true, "stop": ["a"], "logit_bias": {"1": 2}}`)
	f.Add(toolConversation)
	f.Add("{" + hello + "," + twoTools + `, "tool_choice": {"allowed_tools": {"mode": "required", "tools": [` + chooseNow + `]}}}`)
	f.Add("{" + started + `, "prefix": true}], "reasoning": {"effort": "low"}, ` + schemaFormat(`"description": "d", "schema": `+citySchema) + "}")
	f.Add(`{"prompt": "a", "structured_outputs": {"json": "{}", "choice": null}, "tokens": [1]}`)
	f.Fuzz(checkBody)
}
