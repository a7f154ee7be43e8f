package openai

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// These tests go through a real model: a random Llama whose tokens are bytes.

func tiny(t *testing.T, options llm.Options) (*llm.Model, *Handler) {
	t.Helper()
	options.Backend = "ref"
	model, err := llm.OpenFS(t.Context(), tinymodel.Chat(), ".", options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close() })
	return model, NewHandler(model, Options{})
}

// only returns a logit_bias that leaves the model no tokens but the bytes of text.
func only(text string) string {
	var entries []string
	for _, b := range []byte(text) {
		entries = append(entries, fmt.Sprintf(`"%d": 100`, b))
	}
	return `"logit_bias": {` + strings.Join(entries, ",") + "}"
}

// ask returns a chat's text and finish reason, having checked that its stream says the same.
func ask(t *testing.T, h *Handler, members string) (text string, finish any) {
	t.Helper()
	choice := at(t, answer(t, call(h, chatPath, "{"+members+"}")), "choices.0")
	text, finish = at(t, choice, "message.content").(string), at(t, choice, "finish_reason")

	w := call(h, chatPath, "{"+members+`, "stream": true}`)
	list, done := events(t, w)
	var joined strings.Builder
	for _, event := range list[:len(list)-1] {
		joined.WriteString(at(t, event, "choices.0.delta.content").(string))
		if reason := at(t, event, "choices.0.finish_reason"); reason != nil {
			t.Errorf("finish_reason is %v before the last chunk", reason)
		}
	}
	if last := at(t, list[len(list)-1], "choices.0.finish_reason"); !done || joined.String() != text || last != finish || !utf8.Valid(w.Body.Bytes()) {
		t.Errorf("streamed %q and %v, unstreamed %q and %v", joined.String(), last, text, finish)
	}
	return text, finish
}

func TestGreedyAndSeededAnswers(t *testing.T) {
	model, h := tiny(t, llm.Options{})
	want, err := model.Chat(t.Context(), []llm.Message{{Role: "system", Content: "s"}, {Role: "user", Content: "hi"}},
		llm.GenerateOptions{MaxTokens: 24, IgnoreEOS: true}).Collect()
	if err != nil {
		t.Fatal(err)
	}
	const base = `"max_tokens": 24, "ignore_eos": true, "stop": null, "messages": [{"role": "developer", "content": "s"},
		{"role": "user", "content": [{"type": "text", "text": "h"}, {"type": "text", "text": "i"}]}], `
	if text, finish := ask(t, h, base+`"temperature": 0`); text != want.Text || finish != "length" {
		t.Errorf("got %q and %v, want %q", text, finish, want.Text)
	}
	one, _ := ask(t, h, base+`"temperature": 1.5, "seed": 1`)
	if two, _ := ask(t, h, base+`"temperature": 1.5, "seed": 2`); one == two || one == want.Text {
		t.Errorf("the seed makes no difference: %q", one)
	}
}

func TestCharactersSplitOverTokens(t *testing.T) {
	_, h := tiny(t, llm.Options{})
	if text, _ := ask(t, h, hello+`, "max_tokens": 60, "temperature": 2, "seed": 1, `+only("я")); !strings.Contains(text, "я") {
		t.Errorf("no letter was put together: %q", text)
	}
}

func TestStopStrings(t *testing.T) {
	_, h := tiny(t, llm.Options{})
	base := hello + `, "max_tokens": 30, "temperature": 2, "seed": 1, ` + only("WXYZ")
	whole, _ := ask(t, h, base)
	stop := whole[12:16]
	want, _, _ := strings.Cut(whole, stop)
	for _, form := range []string{`%q`, `["never", %q]`} {
		if text, finish := ask(t, h, base+`, "stop": `+fmt.Sprintf(form, stop)); text != want || finish != "stop" {
			t.Errorf("%q stopped at %q gave %q and %v", whole, stop, text, finish)
		}
	}
	if text, finish := ask(t, h, base+fmt.Sprintf(`, "stop": "%s!"`, whole[25:])); text != whole || finish != "length" {
		t.Errorf("text held back as a possible stop was lost: %q of %q, %v", text, whole, finish)
	}
}

func TestWhatTheModelRefuses(t *testing.T) {
	_, h := tiny(t, llm.Options{Context: 64})
	long := strings.Repeat("a", 65)
	for _, stream := range []string{"false", "true"} {
		wantRefusal(t, call(h, textPath, `{"prompt": "`+long+`", "stream": `+stream+"}"), 400, "context_length_exceeded", "")
		wantRefusal(t, call(h, chatPath, `{"messages": [{"role": "user", "content": "`+long+`"}], "stream": `+stream+"}"), 400, "context_length_exceeded", "")
	}
	wantRefusal(t, call(h, textPath, `{"prompt": [99999]}`), 400, "invalid_value", "")
	wantRefusal(t, call(h, textPath, `{"prompt": "a", "logit_bias": {"-1": 1}}`), 400, "invalid_value", "")
}

func TestMoreChoicesThanPlacesCanNeverFit(t *testing.T) {
	_, h := tiny(t, llm.Options{MaxBatch: 4, MaxQueue: 16})
	wantRefusal(t, call(h, chatPath, "{"+hello+`, "n": 21}`), 400, "invalid_value", "n")
	at(t, answer(t, call(h, chatPath, "{"+hello+`, "n": 20, "max_tokens": 2}`)), "choices.19")
}

// An echoed prompt has the log-probabilities that its tokens had as an answer.
func TestEchoScoresThePrompt(t *testing.T) {
	_, h := tiny(t, llm.Options{})
	generated := at(t, answer(t, call(h, textPath, `{"prompt": "a", "max_tokens": 4, "logprobs": 1, `+only("b")+"}")), "choices.0.logprobs")
	for _, prompt := range []string{`"abbb"`, `[[97, 98, 98, 98]]`} {
		for tokens, text := range []string{"abbb", "abbbb"} {
			body := fmt.Sprintf(`{"prompt": %s, "echo": true, "logprobs": 1, "max_tokens": %d, "n": 2, %s`, prompt, tokens, only("b"))
			v := answer(t, call(h, textPath, body+"}"))
			choice := at(t, v, "choices.1")
			if at(t, choice, "text") != text || at(t, choice, "finish_reason") != "length" || at(t, v, "usage.completion_tokens") != float64(2*tokens) {
				t.Errorf("%s gave %v", body, v)
			}
			wantJSON(t, at(t, choice, "logprobs.text_offset"), []string{"[0, 1, 2, 3]", "[0, 1, 2, 3, 4]"}[tokens])
			for _, name := range []string{"token_logprobs", "top_logprobs"} {
				want := append([]any{nil}, at(t, generated, name).([]any)[:3+tokens]...)
				if got := at(t, choice, "logprobs."+name); !reflect.DeepEqual(got, want) {
					t.Errorf("%s gave the %s %v, want %v", body, name, got, want)
				}
			}

			var streamed []any
			list, _ := events(t, call(h, textPath, body+`, "stream": true}`))
			for _, event := range list {
				if at(t, event, "choices.0.index") == 1.0 {
					streamed = append(streamed, at(t, event, "choices.0.logprobs.token_logprobs").([]any)...)
				}
			}
			if !reflect.DeepEqual(streamed, at(t, choice, "logprobs.token_logprobs")) {
				t.Errorf("%s streamed %v", body, streamed)
			}
		}
	}
}

func TestEchoListsTheTokenThatEndsTheTurn(t *testing.T) {
	_, h := tiny(t, llm.Options{})
	body := fmt.Sprintf(`{"prompt": "ab", "echo": true, "logprobs": 1, "max_tokens": 1, "logit_bias": {"%d": 100}}`, tinymodel.EndOfTurn)
	choice := at(t, answer(t, call(h, textPath, body)), "choices.0")
	wantJSON(t, []any{at(t, choice, "text"), at(t, choice, "logprobs.tokens")}, `["ab", ["a", "b", "<|im_end|>"]]`)
}

func TestUsageShowsAReusedPrefix(t *testing.T) {
	_, h := tiny(t, llm.Options{})
	body := `{"max_tokens": 2, "ignore_eos": true, "prompt": [` + strings.Repeat("7, ", 99) + "7]}"
	wantJSON(t, at(t, answer(t, call(h, textPath, body)), "usage"),
		`{"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102, "prompt_tokens_details": {"cached_tokens": 0}}`)
	if cached := at(t, answer(t, call(h, textPath, body)), "usage.prompt_tokens_details.cached_tokens").(float64); cached < 64 {
		t.Errorf("%v tokens were reused", cached)
	}
}

func TestManyClientsGetWhatTheyGetAlone(t *testing.T) {
	model, h := tiny(t, llm.Options{MaxBatch: 4})
	server := httptest.NewServer(h)
	defer server.Close()
	body := func(i int) string {
		return fmt.Sprintf(`{"prompt": "client %d", "temperature": 0, "max_tokens": 12}`, i)
	}
	replies := make([][]byte, 24)
	var clients sync.WaitGroup
	for i := range replies {
		clients.Go(func() {
			resp, err := server.Client().Post(server.URL+textPath, "application/json", strings.NewReader(body(i)))
			if err == nil {
				defer func() { _ = resp.Body.Close() }()
				replies[i], err = io.ReadAll(resp.Body)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	for i, reply := range replies {
		if got, want := at(t, decode(t, string(reply)), "choices.0.text"), at(t, answer(t, call(h, textPath, body(i))), "choices.0.text"); got != want {
			t.Errorf("client %d got %q, and %q alone", i, got, want)
		}
	}
	if err := model.Close(); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, call(h, textPath, body(0)), http.StatusServiceUnavailable, "shutting_down", "")
	if code := call(h, "/healthz", "").Code; code != http.StatusServiceUnavailable {
		t.Errorf("a closed model's health is %d", code)
	}
}

func TestPythonClient(t *testing.T) {
	python := modeltest.Getenv(t, "WEFT_TEST_PYTHON")
	model, _ := tiny(t, llm.Options{Context: 128})
	server := httptest.NewServer(NewHandler(model, Options{APIKey: "key"}))
	defer server.Close()
	if out, err := exec.Command(python, "../tools/fixtures/openai_client.py", server.URL, "key").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
