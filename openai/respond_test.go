package openai

import (
	"fmt"
	"strings"
	"testing"
)

const (
	usageCounts  = `"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8, "prompt_tokens_details": {"cached_tokens": 2}`
	chatUsage    = `{` + usageCounts + `, "completion_tokens_details": {"reasoning_tokens": 0}}`
	chatLogprobs = `[
		{"token": "H", "logprob": -0.5, "bytes": [72], "top_logprobs": [
			{"token": "H", "logprob": -0.5, "bytes": [72]}, {"token": "<", "logprob": -9999, "bytes": [60]}]},
		{"token": "bytes:\\xc3", "logprob": -1, "bytes": [195], "top_logprobs": []},
		{"token": "bytes:\\xa9", "logprob": -2, "bytes": [169], "top_logprobs": []}]`
)

func wantEnvelope(t *testing.T, v any, idPrefix, kind string) {
	t.Helper()
	if !strings.HasPrefix(fmt.Sprint(at(t, v, "id")), idPrefix) || at(t, v, "object") != kind ||
		at(t, v, "model") != "org/tiny" || at(t, v, "created").(float64) < 1e9 {
		t.Errorf("not a %s: %v", kind, v)
	}
}

func TestChatResponse(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{})
	v := answer(t, call(h, chatPath, "{"+hello+"}"))
	wantEnvelope(t, v, "chatcmpl-", "chat.completion")
	wantJSON(t, at(t, v, "usage"), chatUsage)
	wantJSON(t, at(t, v, "choices"),
		`[{"index": 0, "message": {"role": "assistant", "content": "Hé", "refusal": null}, "logprobs": null, "finish_reason": "length"}]`)
	wantJSON(t, at(t, answer(t, call(h, chatPath, "{"+hello+`, "logprobs": true}`)), "choices.0.logprobs.content"), chatLogprobs)
}

func TestChatStream(t *testing.T) {
	w := call(NewServiceHandler(new(scripted), Options{}), chatPath, "{"+hello+`, "stream": true, "stream_options": {"include_usage": true}}`)
	list, done := events(t, w)
	var choices, usages []any
	for _, event := range list {
		wantEnvelope(t, event, "chatcmpl-"+w.Header().Get("X-Request-Id"), "chat.completion.chunk")
		choices, usages = append(choices, at(t, event, "choices")), append(usages, at(t, event, "usage"))
	}
	wantJSON(t, choices, `[
		[{"index": 0, "delta": {"role": "assistant", "content": ""}, "logprobs": null, "finish_reason": null}],
		[{"index": 0, "delta": {"content": "H"}, "logprobs": null, "finish_reason": null}],
		[{"index": 0, "delta": {"content": "é"}, "logprobs": null, "finish_reason": null}],
		[{"index": 0, "delta": {}, "logprobs": null, "finish_reason": "length"}],
		[]]`)
	wantJSON(t, usages, "[null, null, null, null, "+chatUsage+"]")
	if !done || !w.Flushed {
		t.Errorf("[DONE]: %v, flushed: %v", done, w.Flushed)
	}
}

func TestStreamedLogprobsCoverHeldBackTokens(t *testing.T) {
	list, _ := events(t, call(NewServiceHandler(new(scripted), Options{}), chatPath, "{"+hello+`, "stream": true, "logprobs": true}`))
	var content []any
	for _, event := range list[1 : len(list)-1] {
		content = append(content, at(t, event, "choices.0.logprobs.content").([]any)...)
	}
	wantJSON(t, content, chatLogprobs)
}

func TestCompletionResponse(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{})
	v := answer(t, call(h, textPath, `{"prompt": "né", "logprobs": 2}`))
	wantEnvelope(t, v, "cmpl-", "text_completion")
	wantJSON(t, at(t, v, "usage"), "{"+usageCounts+"}")
	wantJSON(t, at(t, v, "choices"), `[{"index": 0, "text": "Hé", "finish_reason": "length", "logprobs": {
		"tokens": ["H", "bytes:\\xc3", "bytes:\\xa9"], "token_logprobs": [-0.5, -1, -2], "text_offset": [2, 3, 4],
		"top_logprobs": [{"H": -0.5, "<": -9999}, {"bytes:\\xc3": -1}, {"bytes:\\xa9": -2}]}}]`)

	list, done := events(t, call(h, textPath, `{"prompt": "Say ", "echo": true, "stream": true}`))
	if len(list) != 2 || !done {
		t.Fatalf("%v, [DONE]: %v", list, done)
	}
	wantJSON(t, at(t, list[0], "choices"), `[{"index": 0, "text": "Say H", "logprobs": null, "finish_reason": null}]`)
	wantJSON(t, at(t, list[1], "choices"), `[{"index": 0, "text": "é", "logprobs": null, "finish_reason": "length"}]`)
}

func TestSeveralChoices(t *testing.T) {
	v := answer(t, call(NewServiceHandler(new(scripted), Options{}), textPath, `{"prompt": ["a", "b"], "n": 2, "seed": 7, "echo": true}`))
	for i, want := range []string{"aHé", "aHé", "bHé", "bHé"} {
		if choice := at(t, v, fmt.Sprint("choices.", i)); at(t, choice, "text") != want || at(t, choice, "index") != float64(i) {
			t.Errorf("choice %d is %v", i, choice)
		}
	}
	wantJSON(t, at(t, v, "usage"), `{"prompt_tokens": 10, "completion_tokens": 12, "total_tokens": 22, "prompt_tokens_details": {"cached_tokens": 4}}`)
}

func TestFirstChunksComeInIndexOrder(t *testing.T) {
	for path, prompt := range map[string]string{chatPath: hello, textPath: `"prompt": "a"`} {
		list, _ := events(t, call(NewServiceHandler(new(scripted), Options{}), path, "{"+prompt+`, "n": 3, "stream": true}`))
		for i, event := range list[:3] {
			wantJSON(t, at(t, event, "choices.0.index"), fmt.Sprint(i))
		}
	}
}
