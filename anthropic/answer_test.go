package anthropic_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

const thinking = `"thinking": {"type": "adaptive"}`

func calling(arguments string) []llm.ToolCall {
	return []llm.ToolCall{{ID: "id", Name: "f", Arguments: arguments}}
}

func toolUse(input string) string {
	return `{"type": "tool_use", "id": "id", "name": "f", "input": ` + input + `}`
}

func TestEvents(t *testing.T) {
	h := strict(always(llmtest.Answer{Reasoning: "h", Text: "é!", ToolCalls: calling(`{"a": [1, 2], "b": ","}`)}))
	got := events(t, h, with(hello, thinking))
	message := got[0]["message"].(object)
	if !strings.HasPrefix(message["id"].(string), "msg_") {
		t.Errorf("the id is %v", message["id"])
	}
	delete(message, "id")
	usage := func(output, thinking int) string {
		return fmt.Sprintf(`{"input_tokens": 9, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": %d,
			"output_tokens_details": {"thinking_tokens": %d}}`, output, thinking)
	}
	wantJSON(t, decode[any](t, encode(got)), `[
		{"type": "message_start", "message": {"type": "message", "role": "assistant", "model": "fake", "content": [],
			"stop_reason": null, "stop_sequence": null, "usage": `+usage(0, 0)+`}},
		{"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": "", "signature": ""}},
		{"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "h"}},
		{"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "weft."}},
		{"type": "content_block_stop", "index": 0},
		{"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
		{"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "é"}},
		{"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "!"}},
		{"type": "content_block_stop", "index": 1},
		{"type": "content_block_start", "index": 2, "content_block": `+toolUse("{}")+`},
		{"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": "{\"a\": [1, 2]"}},
		{"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": ", \"b\": \",\""}},
		{"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": "}"}},
		{"type": "content_block_stop", "index": 2},
		{"type": "message_delta", "delta": {"stop_reason": "tool_use", "stop_sequence": null}, "usage": `+usage(28, 1)+`},
		{"type": "message_stop"}]`)
}

func TestContentAndStopReasons(t *testing.T) {
	type answer = llmtest.Answer
	for _, c := range []struct {
		answer                   answer
		members, content, ending string
	}{
		{answer{}, thinking, ``, `"end_turn", null`},
		{answer{Text: " "}, thinking, `{"type": "text", "text": " "}`, `"end_turn", null`},
		{answer{Reasoning: "unasked", Text: "\na b"}, `"thinking": null`, `{"type": "text", "text": "\na b"}`, `"end_turn", null`},
		{answer{Text: "a.b"}, `"stop_sequences": ["!", "."]`, `{"type": "text", "text": "a"}`, `"stop_sequence", "."`},
		{answer{Text: "abc"}, `"max_tokens": 2`, `{"type": "text", "text": "ab"}`, `"max_tokens", null`},
		{answer{Text: "abc"}, `"max_tokens": 0`, ``, `"max_tokens", null`},
		{answer{Text: "\n\n", ToolCalls: append(calling(""), calling(`{"a": 1}`)...)}, thinking, toolUse(`{}`) + "," + toolUse(`{"a": 1}`), `"tool_use", null`},
		{answer{ToolCalls: calling(`{"a": 1, "b": no}`)}, thinking, toolUse(`{"a": 1}`), `"schema_enforcement_failed", null`},
		{answer{ToolCalls: calling(`{"a": 1`)}, thinking, toolUse(`{}`), `"schema_enforcement_failed", null`},
		{answer{ToolCalls: calling(`[1]`)}, thinking, toolUse(`{}`), `"schema_enforcement_failed", null`},
		{answer{ToolCalls: calling(`{"a": 1, "b": "long"}`)}, `"max_tokens": 18`, toolUse(`{"a": 1}`), `"max_tokens", null`},
	} {
		message := bothWays(t, strict(always(c.answer)), with(hello, c.members))
		wantJSON(t, []any{message["content"], message["stop_reason"], message["stop_sequence"]}, "[["+c.content+"], "+c.ending+"]")
	}
}

// chunked is a model with a context of 20 that answers with those chunks.
type chunked struct {
	*llmtest.Fake
	chunks []llm.Chunk
}

func (chunked) Info() llm.Info { return llm.Info{Context: 20} }

func (c chunked) Run(context.Context, llm.Request) iter.Seq2[llm.Piece, error] {
	return func(yield func(llm.Piece, error) bool) {
		for _, chunk := range c.chunks {
			if !yield(llm.Piece{Chunk: chunk}, nil) {
				return
			}
		}
	}
}

func answering(chunks ...llm.Chunk) http.Handler { return strict(chunked{llmtest.Script(), chunks}) }

func TestAFullContextAndACachedPrefix(t *testing.T) {
	used := llm.Usage{PromptTokens: 15, CachedTokens: 11, CompletionTokens: 5}
	h := answering(llm.Chunk{Result: &llm.Result{FinishReason: llm.FinishLength, Usage: used}})
	for maxTokens, want := range map[string]string{"5": "max_tokens", "6": "model_context_window_exceeded"} {
		message := bothWays(t, h, with(hello, `"max_tokens": `+maxTokens))
		usage := message["usage"].(object)
		wantJSON(t, []any{message["stop_reason"], usage["input_tokens"], usage["cache_read_input_tokens"]}, `["`+want+`", 4, 11]`)
	}
}

func TestTextAmongCallsFollowsThem(t *testing.T) {
	h := answering(
		llm.Chunk{ToolCalls: []llm.ToolCallDelta{{ID: "id", Name: "f", Arguments: `{"a"`}}},
		llm.Chunk{Text: "So", Reasoning: "Hm", ToolCalls: []llm.ToolCallDelta{{Arguments: `: 1}`}}},
		llm.Chunk{Text: ".", Result: &llm.Result{FinishReason: llm.FinishToolCalls}},
	)
	wantJSON(t, bothWays(t, h, with(hello, thinking))["content"],
		`[`+toolUse(`{"a": 1}`)+`, {"type": "thinking", "thinking": "Hm", "signature": "weft."}, {"type": "text", "text": "So."}]`)
}

func TestOmittedThoughtsComeBackInTheSignature(t *testing.T) {
	fake := always(llmtest.Answer{Reasoning: strings.Repeat("é", 70), Text: "a"})
	body := with(hello, `"thinking": {"type": "adaptive", "display": "omitted"}`)
	content := bothWays(t, strict(fake), body)["content"]
	if thought := content.([]any)[0].(object)["thinking"]; thought != "" {
		t.Errorf("the client was shown %q", thought)
	}
	if !slices.ContainsFunc(events(t, strict(fake), body), func(event object) bool { return event["type"] == "ping" }) {
		t.Error("the stream was silent during the thought")
	}
	back := asked(t, with(hello, `"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": `+encode(content)+`}]`))
	if got := back.Prompts[0].Messages[1].Reasoning; got != strings.Repeat("é", 70) {
		t.Errorf("the model was given %q", got)
	}
}

// inputOf returns the input that a client gets for arguments that come in two pieces.
func inputOf(t *testing.T, first, second string) object {
	h := answering(
		llm.Chunk{ToolCalls: []llm.ToolCallDelta{{ID: "id", Name: "f", Arguments: first}}},
		llm.Chunk{ToolCalls: []llm.ToolCallDelta{{Arguments: second}}, Result: &llm.Result{FinishReason: llm.FinishLength}},
	)
	return bothWays(t, h, hello)["content"].([]any)[0].(object)["input"].(object)
}

func TestACallKeepsItsWholeMembersWhereverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	values := []string{`12`, `"\\"`, `"\",}"`, `[1, {"a": "]"}]`, `{"b": {}, "c": []}`, `null`, `"{["`}
	for range 20 {
		arguments, want := " {", object{}
		for i, count := 0, 1+random.IntN(3); i < count; i++ {
			name, value := fmt.Sprint(i, ","), values[random.IntN(len(values))]
			for _, b := range fmt.Sprintf("%q: %s ", name, value) {
				arguments += string(b)
				split := random.IntN(len(arguments))
				wantJSON(t, inputOf(t, arguments[:split], arguments[split:]), encode(want))
			}
			if want[name] = decode[any](t, value); i < count-1 {
				arguments += ","
			}
		}
		wantJSON(t, inputOf(t, arguments, "}"), encode(want))
	}
}

func FuzzArguments(f *testing.F) {
	for _, arguments := range []string{``, `[1]`, `{,}`, `{"a": 1,}`, `{"a": ]`, `{"a": 1} {"b": 2}`, `{"a": tru, "b": 2}`, `{"a": "\q"}`} {
		f.Add(arguments)
	}
	f.Fuzz(func(t *testing.T, arguments string) {
		if !strings.ContainsAny(arguments, "eE") { // the test's own decoder refuses a number such as 1e999
			inputOf(t, strings.ToValidUTF8(arguments, "?"), "")
		}
	})
}
