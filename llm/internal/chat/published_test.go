package chat

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/llm/internal/chat/jinja"
	"github.com/weft/weft/tokenizer"
)

func need(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skip(variable + " is not set")
	}
	return value
}

func publishedTemplates(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, folder := range []string{"templates", "current/templates"} {
		for _, path := range must(filepath.Glob(filepath.Join(need(t, "WEFT_TESTDATA"), folder, "*.jinja"))) {
			sources[filepath.Base(path)] = string(must(os.ReadFile(path)))
		}
	}
	if len(sources) == 0 {
		t.Fatal("found no templates")
	}
	return sources
}

type oracleCase struct {
	Name     string                     `json:"name"`
	Template string                     `json:"template"`
	Vars     map[string]json.RawMessage `json:"vars"`
	Want     *string                    `json:"want"`
}

const (
	system    = `{"role": "system", "content": " Be brief. /no_think\n"}`
	question  = `{"role": "user", "content": "\u001f Is \"x\" > 1 & 'y' {{ z }}?\r\nViệt 🦙\u3000"}`
	answer    = `{"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes. "}`
	empty     = `{"role": "user", "content": ""}`
	parts     = `{"role": "user", "content": [{"type": "text", "text": " a "}, {"type": "image"}]}`
	toolCall  = `{"role": "assistant", "content": "", "tool_calls": [{"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {"b": "x > 1 & é", "a": 2.0}}}]}`
	textCall  = `{"role": "assistant", "content": null, "tool_calls": [{"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": "{}"}}]}`
	toolReply = `{"role": "tool", "tool_call_id": "abcdefghi", "name": "f", "content": "4\n2"}`
	tools     = `[{"type": "function", "function": {"name": "f", "description": "<d>", "parameters": {"type": "object",
		"properties": {"b": {"type": "string", "description": "b", "enum": ["x", "y"]}, "a": {"type": "number", "description": "a", "minimum": 1e-7}}, "required": []}}}]`
)

func oracleCases(sources map[string]string) (cases []oracleCase) {
	for name, source := range sources {
		for _, turns := range [][]string{
			{question}, {system, question}, {empty}, {question, answer}, {system, question, answer, empty, answer, question},
			{question, question}, {parts}, {system, question, toolCall, toolReply, answer, question}, {question, textCall, toolReply, toolReply},
		} {
			for _, extra := range []string{
				`{}`, `{"add_generation_prompt": false}`, `{"enable_thinking": false}`, `{"tools": ` + tools + `}`,
				`{"tools": ` + tools + `, "tools_in_user_message": false, "builtin_tools": ["f", "code_interpreter"]}`,
			} {
				c := oracleCase{Name: name, Template: source}
				base := `{"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true, "tools": null, "documents": null,
					"messages": [` + strings.Join(turns, ",") + `]}`
				for _, layer := range []string{base, extra} {
					must(0, json.Unmarshal([]byte(layer), &c.Vars))
				}
				cases = append(cases, c)
			}
		}
	}
	return cases
}

// oracleTime is the clock of tools/fixtures/chat_templates.py.
var oracleTime = time.Date(2026, 3, 4, 15, 6, 7, 0, time.UTC)

// askTransformers returns the cases with Want filled in.
func askTransformers(t *testing.T, cases []oracleCase) []oracleCase {
	suite := struct {
		Cases []oracleCase `json:"cases"`
	}{cases}
	cmd := exec.CommandContext(t.Context(), need(t, "WEFT_TEST_PYTHON"), "../../../tools/fixtures/chat_templates.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(suite))), os.Stderr
	suite.Cases = nil
	must(0, json.Unmarshal(must(cmd.Output()), &suite))
	return suite.Cases
}

func checkAgainstTransformers(t *testing.T, sources map[string]string) {
	rendered, failed := map[string]int{}, map[string]bool{}
	for _, c := range askTransformers(t, oracleCases(sources)) {
		vars := map[string]any{}
		for name, v := range c.Vars {
			vars[name] = v
		}
		var got jinja.Text
		template, err := jinja.Compile(c.Template)
		if err == nil {
			got, err = template.Render(vars, oracleTime)
		}
		want := "an error"
		if c.Want != nil {
			want = *c.Want
			rendered[c.Name]++
		}
		if ((err != nil) != (c.Want == nil) || err == nil && got.String() != want) && !failed[c.Name] {
			failed[c.Name] = true
			t.Errorf("%s on %s:\n got %q, %v\nwant %q", c.Name, c.Vars, got, err, want)
		}
	}
	for name := range sources {
		if rendered[name] < 20 {
			t.Errorf("%s: transformers rendered only %d cases", name, rendered[name])
		}
	}
}

func TestPublishedTemplatesMatchTransformers(t *testing.T) {
	checkAgainstTransformers(t, publishedTemplates(t))
}

func TestPublishedTemplatesTakeLongConversations(t *testing.T) {
	many := slices.Repeat([]Message{{Role: "user", Content: "Why?"}, {Role: "assistant", Content: "Because."}}, 5000)
	long := strings.Repeat("Many words. ", 350_000)
	for name, source := range publishedTemplates(t) {
		for _, messages := range [][]Message{many, {{Role: "user", Content: long}, {Role: "assistant", Content: long}}} {
			rendered, err := load(false, source).render(messages, Options{})
			text := rendered.String()
			if content := strings.TrimSpace(messages[0].Content); err != nil || strings.Count(text, content) < len(messages)/2 {
				t.Errorf("%s, %d messages: %d bytes, %v", name, len(messages), len(text), err)
			}
		}
	}
}

func TestDefaultModel(t *testing.T) {
	need(t, "WEFT_TEST_HUB")
	fsys := os.DirFS(must(new(hub.Client).Pull(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct")))
	ids := must(must(FromFS(fsys, must(tokenizer.FromFS(fsys)))).Prompt([]Message{{Role: "user", Content: "Why is the sky blue?"}}, Options{})).IDs
	want := []int32{ // from transformers' apply_chat_template
		1, 9690, 198, 2683, 359, 253, 5356, 5646, 11173, 3365, 3511, 308, 34519, 28, 7018, 411, 407, 19712,
		8182, 2, 198, 1, 4093, 198, 4898, 314, 260, 6376, 4461, 47, 2, 198, 1, 520, 9531, 198,
	}
	if !slices.Equal(ids, want) {
		t.Errorf("got %v, want %v", ids, want)
	}
	source := must(fromConfig(must(fs.ReadFile(fsys, "tokenizer_config.json")))).usual
	t.Run("transformers", func(t *testing.T) { checkAgainstTransformers(t, map[string]string{"SmolLM2": source}) })
}
