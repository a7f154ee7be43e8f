package chat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/tokenizer"
)

// publishedFormats is the format of each template. One with a star writes no calls itself.
var publishedFormats = map[string]string{
	"Qwen-Qwen2.5-7B-Instruct": "hermes", "Qwen-Qwen3-0.6B": "hermes", "Qwen3-Coder": "qwen-xml", "Qwen3.5-4B": "qwen-xml",
	"meta-llama-Llama-3.1-8B-Instruct": "llama", "meta-llama-Llama-3.2-3B-Instruct": "llama",
	"mistralai-Mistral-Nemo-Instruct-2407": "mistral-list", "Mistral-Small-3.2-24B-Instruct-2506": "mistral-id",
	"mistralai-Ministral-3-14B-Reasoning-2512": "mistral", "unsloth-mistral-Devstral-Small-2507": "mistral",
	"google-gemma-4-31B-it": "gemma", "google-gemma-4-31B-it-interleaved": "gemma", "ort-gemma-4": "gemma",
	"openai-gpt-oss-120b": "harmony", "trl-lfm2_2_5": "lfm2",
	"LFM2-8B-A1B": "*lfm2", "LFM2.5-Instruct": "*lfm2", "trl-lfm2": "*lfm2", "ibm-granite-granite-3.3-2B-Instruct": "*granite",
	"microsoft-phi-4-mini": "*phi", "ort-phi-4-mini-reasoning": "*phi", "microsoft-phi-4-base": "*list", "microsoft-Phi-3.5-mini-instruct": "*list",
	"google-gemma-2-2b-it": "*list", "google-gemma-3": "*list", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "*list", "HuggingFaceTB-SmolLM3-3B": "*list",
}

// llamaCppFormats is the same for some of the templates in llama.cpp's source.
var llamaCppFormats = map[string]string{
	"ibm-granite-granite-4.0": "hermes", "ibm-granite-granite-4.1": "hermes", "Qwen-QwQ-32B": "hermes",
	"meta-llama-Llama-3.3-70B-Instruct": "llama", "LFM2.5-8B-A1B": "lfm2", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "qwen-xml",
	"GLM-4.6": "*list", "deepseek-ai-DeepSeek-V3.1": "*list",
}

// The properties are in the order of the alphabet, in which Gemma's template writes them.
const awkwardSchema = `{"type": "object", "required": ["text"], "additionalProperties": false, "properties": {
	"count": {"type": "number", "description": "A <number> & more"}, "flag": {"type": "boolean"},
	"nested": {"type": "object"}, "rows": {"type": "array"}, "text": {"type": "string"}}}`

var (
	awkwardTools = []Tool{{Name: "do-it_2", Description: "Does \"it\" > 1, é.", Parameters: []byte(awkwardSchema)}, {Name: "clock", Description: "Now."}}
	// inferredTool has what pydantic and jsonschema-go write.
	inferredTool = Tool{Name: "inferred", Description: "Of types.", Parameters: []byte(`{"type": "object", "title": "In", "properties": {
		"z": {"type": ["null", "array"], "items": {"$ref": "#/$defs/Unit"}}, "any": true, "type": {"type": "string", "enum": ["a"], "default": "a"},
		"o": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}], "default": null}}, "$defs": {"Unit": {"enum": ["C", "F"]}}}`)}
	awkwardCalls = [][]Call{
		{{"a1b2c3d4e", "do-it_2", `{"text": "plain"}`}},
		{{"a1b2c3d4e", "clock", `{}`}},
		{{"a1b2c3d4e", "do-it_2", `{"count": -1.5e-07, "flag": true, "text": " \"q\" {a: [1]}, <b> & \\d\n\tViệt 🦙\n"}`}},
		{{"a1b2c3d4e", "do-it_2", `{"nested": {"a": {"b": [false, null]}, "c": "x\"y"}, "rows": [[], {"k": "é\n"}, 2, true, null], "text": "123"}`}},
		{{"a1b2c3d4e", "do-it_2", `{"text": ""}`}, {"f5g6h7i8j", "clock", `{}`}, {"k9l0m1n2o", "do-it_2", `{"count": 2, "text": "null"}`}},
		nil,
	}
)

// asOpenAI returns the variables with which a user of transformers would render a conversation.
func asOpenAI(messages []Message, tools []Tool, more string) map[string]json.RawMessage {
	text := func(s string) string { return string(must(json.Marshal(s))) }
	var turns, functions []string
	names := map[string]string{}
	for _, m := range messages {
		turn := fmt.Sprintf(`"role": %q, "content": %s`, m.Role, text(m.Content))
		var calls []string
		for _, c := range m.Calls {
			names[c.ID] = c.Name
			calls = append(calls, fmt.Sprintf(`{"id": %q, "type": "function", "function": {"name": %q, "arguments": %s}}`, c.ID, c.Name, c.Arguments))
		}
		if calls != nil {
			turn += `, "tool_calls": [` + strings.Join(calls, ",") + "]"
		}
		if m.Reasoning != "" {
			turn += `, "reasoning_content": ` + text(m.Reasoning)
		}
		if m.CallID != "" {
			turn += fmt.Sprintf(`, "tool_call_id": %q, "name": %q`, m.CallID, names[m.CallID])
		}
		turns = append(turns, "{"+turn+"}")
	}
	for _, tool := range tools {
		function := fmt.Sprintf(`"name": %q, "description": %s`, tool.Name, text(tool.Description))
		if tool.Parameters != nil {
			function += `, "parameters": ` + string(tool.Parameters)
		}
		functions = append(functions, `{"type": "function", "function": {`+function+`}}`)
	}
	vars := map[string]json.RawMessage{"messages": []byte("[" + strings.Join(turns, ",") + "]")}
	if tools != nil {
		vars["tools"] = []byte("[" + strings.Join(functions, ",") + "]")
	}
	for _, layer := range []string{`{"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true}`, more} {
		must(0, json.Unmarshal([]byte(layer), &vars))
	}
	return vars
}

// An oracle gathers questions for one run of transformers, and what to do with each answer.
type oracle struct {
	cases  []oracleCase
	checks []func(want string)
}

func (o *oracle) ask(source string, vars map[string]json.RawMessage, check func(want string)) {
	o.cases, o.checks = append(o.cases, oracleCase{Template: source, Vars: vars}), append(o.checks, check)
}

func (o *oracle) run(t *testing.T) {
	for i, c := range askTransformers(t, o.cases) {
		if c.Want == nil {
			t.Fatalf("transformers fails on %s with %.200q", c.Vars, c.Template)
		}
		o.checks[i](*c.Want)
	}
}

var turnEnds = []string{"</s>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<|call|>", "<|return|>", "<|tool_response>", "<turn|>"}

// answerIn returns what a model would write after a prompt to arrive at a whole conversation.
func answerIn(whole, prompt string) string {
	same := 0
	for same < min(len(whole), len(prompt)) && whole[same] == prompt[same] {
		same++
	}
	if open := strings.LastIndex(prompt[:same], "<"); open > strings.LastIndex(prompt[:same], ">") {
		same = open // <think> and <tool_call> begin alike
	}
	// Gemma's prompt has an empty thought that its history lacks.
	if start := strings.LastIndex(prompt[:same], "<|turn>model\n"); start >= 0 {
		same = start + len("<|turn>model\n")
	}
	answer := whole[same:]
	for _, end := range turnEnds {
		answer, _, _ = strings.Cut(answer, end)
	}
	return answer
}

// checkRoundTrips compares prompts with transformers', and reads back the calls that it writes.
func checkRoundTrips(t *testing.T, o *oracle, name string, r rig) {
	tokens := map[string]any{"bos_token": "<s>", "eos_token": "</s>"}
	compare := func(messages []Message, opts Options, more string) {
		opts.Now, opts.Vars = oracleTime, tokens
		got, err := r.Prompt(messages, opts)
		o.ask(r.source, asOpenAI(messages, opts.Tools, more), func(want string) {
			if err != nil || got.Text != want {
				t.Errorf("%s:\n got %+v, %v\nwant %+q", name, got, err, want)
			}
		})
	}
	question := []Message{{Role: "user", Content: "Do it."}}
	compare(append(question, Message{Role: "assistant", Content: "I will "}), Options{Continue: true}, `{"add_generation_prompt": false, "continue_final_message": true}`)
	style := r.toolStyle()
	if style.toolsIn == "tools" {
		compare(question, Options{Tools: append(awkwardTools, inferredTool), Effort: "low"}, `{"enable_thinking": true, "thinking": true, "reasoning_effort": "low"}`)
	}

	opts := Options{Tools: awkwardTools, Now: oracleTime, Vars: tokens}
	prompt := must(r.Prompt(question, opts))
	for _, calls := range awkwardCalls {
		turn := Message{Role: "assistant", Calls: calls}
		if calls == nil {
			turn.Content = "No {need}."
		}
		history := append(question, turn)
		for _, c := range calls {
			history = append(history, Message{Role: "tool", CallID: c.ID, Content: "Result \"" + c.ID + "\"\né"})
		}
		if text := must(r.Prompt(history, opts)).Text; strings.Count(text, "Result ") != len(calls) || !strings.Contains(text, "Now.") {
			t.Errorf("%s leaves out tools or results: %q", name, text)
		}
		if style.showsCalls && !style.parallel && len(calls) > 1 {
			continue
		}
		readBack := func(whole string) { checkAnswer(t, name, r, prompt, answerIn(whole, prompt.Text), turn) }
		if !style.showsCalls {
			opts := opts
			opts.Vars = maps.Clone(tokens)
			opts.Vars["add_generation_prompt"] = false
			whole := must(r.Prompt(history[:2], opts)).Text
			if calls != nil {
				answer := whole[strings.LastIndex(whole, style.format.open[0]):]
				end := strings.LastIndex(answer, "]") + 1
				if strings.HasPrefix(answer[end:], style.format.close) {
					end += len(style.format.close)
				}
				checkAnswer(t, name, r, prompt, answer[:end], turn)
			}
			continue
		}
		o.ask(r.source, asOpenAI(history[:2], awkwardTools, `{"add_generation_prompt": false}`), readBack)
		if calls != nil {
			if r.thought != mistralThought { // which takes it as a part of the content
				history[1].Reasoning = "Hm.\nSo."
			}
			compare(history, Options{Tools: awkwardTools}, `{}`)
			compare(append(history, Message{Role: "assistant", Content: "Done."}, question[0]), Options{Tools: awkwardTools}, `{}`)
		}
	}
}

// checkAnswer checks that an answer reads as a turn, and that a guide which requires calls allows them.
func checkAnswer(t *testing.T, name string, r rig, prompt *Prompt, answer string, turn Message) {
	t.Run(name, func(t *testing.T) {
		if prompt.start == inThought && !strings.Contains(answer, thinkClose) {
			answer = thinkClose + answer
		}
		checkReads(t, r, must(prompt.Reply(Rules{}, r.grammars)), answer, outcome{Text: turn.Content, Calls: turn.Calls})
		// LFM2.5's template writes a backslash or a line end in a string as it is, which is no Python.
		if turn.Calls != nil && (prompt.calls != lfm2Format || !strings.Contains(answer, "\n")) {
			checkAllowed(t, r, must(prompt.Reply(Rules{MustCall: true}, r.grammars)), answer)
		}
	})
}

func checkPublished(t *testing.T, formats map[string]string, source func(name string) string) {
	var o oracle
	for name, want := range formats {
		// Each tag is a token, but for those of Qwen's XML and for one that would make the generic format Hermes's.
		markers := slices.DeleteFunc(tag.FindAllString(source(name), -1), func(m string) bool {
			return m == "</s>" || strings.Contains(m, "function") || strings.Contains(m, "parameter") || want == "*list" && m == toolCallOpen
		})
		slices.Sort(markers)
		markers = slices.Compact(markers)
		r := newRig(source(name), newTokenizer(markers, asAdded, false))
		style := r.toolStyle()
		if got := map[bool]string{false: "*"}[style.showsCalls] + style.format.name; got != want {
			t.Errorf("%s has format %s, want %s", name, got, want)
			continue
		}
		checkRoundTrips(t, &o, name, r)
		checkNothingIsForged(t, r, markers)
	}
	o.run(t)
}

func TestPublishedToolFormats(t *testing.T) {
	sources := publishedTemplates(t)
	need(t, "WEFT_TEST_PYTHON")
	checkPublished(t, publishedFormats, func(name string) string { return sources[name+".jinja"] })
}

func TestToolFormatsOfLlamaCppTemplates(t *testing.T) {
	folder := filepath.Join(need(t, "WEFT_TEST_LLAMA_CPP"), "models", "templates")
	checkPublished(t, llamaCppFormats, func(name string) string { return string(must(os.ReadFile(filepath.Join(folder, name+".jinja")))) })
}

func TestToolFormatsWithTheirOwnVocabularies(t *testing.T) {
	folder := filepath.Join(need(t, "WEFT_TEST_LLAMA_CPP"), "models")
	callEnds := map[string][]string{"gemma-4": {"<|tool_response>", "<turn|>"}, "qwen35": {"<|im_end|>"}, "llama-bpe": {"<|eot_id|>"}}
	var o oracle
	for vocabulary, template := range map[string]string{"gemma-4": "google-gemma-4-31B-it", "qwen35": "Qwen3.5-4B", "llama-bpe": "meta-llama-Llama-3.1-8B-Instruct"} {
		tok := must(tokenizer.FromGGUF(must(gguf.Parse(must(os.ReadFile(filepath.Join(folder, "ggml-vocab-"+vocabulary+".gguf")))))))
		for _, end := range callEnds[vocabulary] {
			if id, _ := tok.ID(end); !slices.Contains(tok.StopIDs(), id) {
				t.Errorf("%s does not stop at %s", vocabulary, end)
			}
		}
		cache := grammar.NewCache(tok, tok.Size(), tok.StopIDs())
		source := string(must(os.ReadFile(filepath.Join(folder, "templates", template+".jinja"))))
		checkRoundTrips(t, &o, template, rig{must(New(source, tok)), func() *grammar.Cache { return cache }})
	}
	o.run(t)
}
