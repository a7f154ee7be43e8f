package anthropic_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/anthropic"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

const (
	messagesPath = "/v1/messages"
	countPath    = "/v1/messages/count_tokens"
	hello        = `{"max_tokens": 1000, "messages": [{"role": "user", "content": "hi"}]}`
)

type object = map[string]any

// with returns a body with more members, which replace those of the same names.
func with(body, members string) string { return strings.TrimSuffix(body, "}") + ", " + members + "}" }

func always(answer llmtest.Answer) *llmtest.Fake {
	return llmtest.Func(func(context.Context, llm.Prompt, llm.GenerateOptions) llmtest.Answer { return answer })
}

func strict(s llm.Service) http.Handler {
	return anthropic.NewHandler(s, anthropic.Options{Strict: true})
}

func post(h http.Handler, path, body string, header ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func encode(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	if !reflect.DeepEqual(got, decode[any](t, want)) {
		t.Errorf("got  %s\nwant %s", encode(got), want)
	}
}

// whole returns the answer to a request that is not streamed.
func whole(t *testing.T, h http.Handler, path, body string) object {
	t.Helper()
	w := post(h, path, body)
	if w.Code != http.StatusOK {
		t.Fatalf("%d %s for %s", w.Code, w.Body, body)
	}
	return decode[object](t, w.Body.String())
}

var eventLines = regexp.MustCompile(`^event: (\w+)\ndata: (.+)\n\n$`)

// events returns those of the streamed answer to a request.
func events(t *testing.T, h http.Handler, body string) (all []object) {
	t.Helper()
	w := post(h, messagesPath, with(body, `"stream": true`))
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%d %s for %s", w.Code, w.Body, body)
	}
	for text := range strings.SplitAfterSeq(w.Body.String(), "\n\n") {
		if text == "" {
			break
		}
		parts := eventLines.FindStringSubmatch(text)
		if parts == nil || decode[object](t, parts[2])["type"] != parts[1] {
			t.Fatalf("not an event: %q", text)
		}
		all = append(all, decode[object](t, parts[2]))
	}
	return all
}

var eventOrder = regexp.MustCompile(`^message_start (content_block_start (content_block_delta )+content_block_stop )*message_delta message_stop $`)

// assemble builds a message from its events, as a client does, and checks their order.
func assemble(t *testing.T, events []object) (message object) {
	t.Helper()
	var order, input string
	var block object
	for _, event := range events {
		delta, _ := event["delta"].(object)
		switch event["type"] {
		case "ping":
			continue
		case "message_start":
			message = event["message"].(object)
		case "content_block_start":
			block, input = event["content_block"].(object), ""
			message["content"] = append(message["content"].([]any), block)
		case "content_block_delta":
			if member := strings.TrimSuffix(delta["type"].(string), "_delta"); member == "input_json" {
				input += delta["partial_json"].(string)
			} else {
				block[member] = block[member].(string) + delta[member].(string)
			}
		case "content_block_stop":
			if block["type"] == "tool_use" {
				block["input"] = decode[object](t, input)
			}
		case "message_delta":
			message["stop_reason"], message["stop_sequence"], message["usage"] = delta["stop_reason"], delta["stop_sequence"], event["usage"]
		}
		if index, ok := event["index"]; ok && index != float64(len(message["content"].([]any))-1) {
			t.Fatalf("%v has the wrong index", event)
		}
		order += event["type"].(string) + " "
	}
	if !eventOrder.MatchString(order) {
		t.Fatalf("the events are %s", order)
	}
	return message
}

// bothWays returns the answer to a request, after checking that a stream gives the same.
func bothWays(t *testing.T, h http.Handler, body string) object {
	t.Helper()
	message, streamed := whole(t, h, messagesPath, body), assemble(t, events(t, h, body))
	streamed["id"] = message["id"]
	wantJSON(t, streamed, encode(message))
	return message
}

// wantError checks an error's whole shape, and that its message holds some words.
func wantError(t *testing.T, w *httptest.ResponseRecorder, status int, kind, words string) {
	t.Helper()
	body := decode[struct {
		Type  string
		Error struct{ Type, Message string }
	}](t, w.Body.String())
	if w.Code != status || body.Type != "error" || body.Error.Type != kind || !strings.Contains(body.Error.Message, words) {
		t.Errorf("want %d %s with %q, got %d %s", status, kind, words, w.Code, w.Body)
	}
	if w.Header().Get("Request-Id") == "" {
		t.Error("there is no Request-Id")
	}
}
