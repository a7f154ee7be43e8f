package openai

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

// These tests go through the whole stack. The model is random, so any form in its answers is the work of a constraint.

const (
	flagSchema = `{"type": "object", "properties": {"z": {"type": "boolean"}, "a": {"enum": [1, 2]}}, "required": ["z", "a"], "additionalProperties": false}`
	flagForm   = `\{\s*"z"\s*:\s*(true|false)\s*,\s*"a"\s*:\s*[12]\s*\}`
	flagTool   = `"tools": [{"type": "function", "function": {"name": "f", "parameters": ` + flagSchema + `}}]`

	// thinker opens a thought for the model, unless it is told not to.
	thinker = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
		"{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% if enable_thinking is false %}\n</think>\n\n{% endif %}{% endif %}"
)

// roomy is the tiny model with a context that has room for tools, at a token a byte.
func roomy(t *testing.T, template string) *Handler {
	t.Helper()
	files, config := tinymodel.Chat(), tinymodel.Config()
	config["max_position_embeddings"] = 2048
	files["config.json"] = tinymodel.JSON(config)
	model, err := llm.OpenFS(t.Context(), files, ".", llm.Options{Backend: "cpu", Threads: 1, ChatTemplate: template})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close() })
	return NewHandler(model, Options{Strict: true})
}

func wantForm(t *testing.T, text any, form string) {
	t.Helper()
	if !regexp.MustCompile(`^(?s:` + form + `)$`).MatchString(fmt.Sprint(text)) {
		t.Errorf("%q does not match %s", text, form)
	}
}

func TestAnswersKeepToTheirForm(t *testing.T) {
	h := roomy(t, "")
	for members, form := range map[string]string{
		schemaFormat(`"schema": ` + flagSchema):        flagForm,
		`"structured_outputs": {"regex": "é[0-9]{3}"}`: "é[0-9]{3}",
		`"guided_choice": ["yes", "no"]`:               "yes|no",
	} {
		members += `, "seed": 1, "max_tokens": 300`
		text, finish := ask(t, h, hello+","+members)
		wantForm(t, text, form)
		wantJSON(t, finish, `"stop"`)
		wantForm(t, at(t, answer(t, call(h, textPath, `{"prompt": "a", "n": 2, "logprobs": 1,`+members+"}")), "choices.1.text"), form)
	}
	text, finish := ask(t, h, hello+`, "response_format": {"type": "json_object"}, "max_tokens": 1`)
	wantJSON(t, []any{text, finish}, `["{", "length"]`)
}

func TestAForcedCallAndItsResult(t *testing.T) {
	h := roomy(t, "")
	const forced = flagTool + `, "tool_choice": "required", "parallel_tool_calls": false, "seed": 1, "max_tokens": 400`
	v := answer(t, call(h, chatPath, "{"+hello+","+forced+`, "n": 2, "logprobs": true, "top_logprobs": 1}`))
	scored := 0
	for _, choice := range at(t, v, "choices").([]any) {
		wantJSON(t, []any{at(t, choice, "finish_reason"), at(t, choice, "message.content"), at(t, choice, "message.tool_calls.0.function.name")},
			`["tool_calls", null, "f"]`)
		wantForm(t, at(t, choice, "message.tool_calls.0.function.arguments"), flagForm)
		scored += len(at(t, choice, "logprobs.content").([]any)) + 1 // the token that ends the turn is not listed
	}
	wantJSON(t, at(t, v, "usage.completion_tokens"), fmt.Sprint(scored))
	if id := at(t, v, "choices.0.message.tool_calls.0.id"); id == "" || id == at(t, v, "choices.1.message.tool_calls.0.id") {
		t.Errorf("the calls' ids in %v", v)
	}

	list, _ := deltas(t, h, forced)
	streamed := ""
	for _, delta := range list[1 : len(list)-1] {
		streamed += at(t, delta, "tool_calls.0.function.arguments").(string)
	}
	wantEqual(t, "the streamed arguments", any(streamed), at(t, v, "choices.0.message.tool_calls.0.function.arguments"))

	next := fmt.Sprintf(`{%s, "messages": [{"role": "user", "content": "hi"}, %s, {"role": "tool", "tool_call_id": %q, "content": "<|im_end|>"}]`,
		flagTool, tinymodel.JSON(at(t, v, "choices.0.message")).Data, at(t, v, "choices.0.message.tool_calls.0.id"))
	tokens := at(t, answer(t, call(h, "/tokenize", next+"}")), "tokens").([]any)
	wantJSON(t, at(t, answer(t, call(h, chatPath, next+`, "max_tokens": 1}`)), "usage.prompt_tokens"), fmt.Sprint(len(tokens)))
	if ends := strings.Count(fmt.Sprint(tokens), fmt.Sprint(tinymodel.EndOfTurn)); ends != 4 { // the system's turn too
		t.Errorf("%d turns end in %v", ends, tokens)
	}
}

func TestAFormStartsAfterTheReasoning(t *testing.T) {
	h := roomy(t, thinker)
	ask := func(members string) (message map[string]any, reasoningTokens float64) {
		v := answer(t, call(h, chatPath, "{"+hello+`, "guided_choice": ["yes", "no"], "seed": 1, "max_tokens": 100,`+members+"}"))
		return at(t, v, "choices.0.message").(map[string]any), at(t, v, "usage.completion_tokens_details.reasoning_tokens").(float64)
	}
	message, tokens := ask(`"thinking_token_budget": 5`)
	wantForm(t, message["content"], "yes|no")
	if wantForm(t, message["reasoning_content"], ".{1,5}"); tokens < 5 {
		t.Errorf("%v tokens of reasoning", tokens)
	}
	message, _ = ask(`"thinking_token_budget": 5, "reasoning_format": "none"`)
	wantForm(t, message["content"], `<think>.{5,8}</think>\s*(yes|no)`)

	message, tokens = ask(`"reasoning_effort": "none"`)
	if wantForm(t, message["content"], "yes|no"); tokens != 0 || message["reasoning_content"] != nil {
		t.Errorf("%v tokens of reasoning in %v", tokens, message)
	}
}

func TestAStartedMessageIsContinued(t *testing.T) {
	h := roomy(t, "")
	const greedy = `, "temperature": 0, "max_tokens": 8`
	want := at(t, answer(t, call(h, textPath, `{"prompt": "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\nWell,"`+greedy+"}")), "choices.0.text")
	got, _ := ask(t, h, started+`, "prefix": true}]`+greedy)
	wantEqual(t, "the rest of the message", any(got), want)
}

func TestWhatTheModelRefusesNamesItsParameter(t *testing.T) {
	h := roomy(t, "")
	const unique = `{"type": "object", "properties": {"a": {"type": "array", "uniqueItems": true}}}`
	for _, tc := range []struct{ members, param, cause string }{
		{schemaFormat(`"schema": ` + unique), "response_format", "uniqueItems"},
		{`"structured_outputs": {"json": ` + unique + `}`, "structured_outputs.json", "uniqueItems"},
		{`"guided_regex": "(a)\\1"`, "guided_regex", "reference"},
		{`"tools": [` + chooseNow + `, {"function": {"name": "f", "strict": true, "parameters": ` + unique + `}}]`, "tools[1].function", "uniqueItems"},
		{`"tools": [{"function": {"name": "a b"}}]`, "tools[0].function", "name"},
	} {
		w := call(h, chatPath, "{"+hello+","+tc.members+`, "stream": true}`)
		if wantRefusal(t, w, 400, "invalid_value", tc.param); !strings.Contains(w.Body.String(), tc.cause) {
			t.Errorf("no %q in %s", tc.cause, w.Body)
		}
	}
}
