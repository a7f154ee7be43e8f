package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

// What one format does is tested through package openai. These tests are for what only several formats show.

func echo(x *Exchange) error {
	var prompt llm.Prompt
	if err := x.Accept(func(f Fields) { prompt.Text = f.Text("prompt") }); err != nil {
		return err
	}
	for piece, err := range x.Run(llm.Request{Prompts: []llm.Prompt{prompt}}) {
		if err == nil {
			err = x.SendEvent("text", piece.Text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// named returns a format whose route, errors and header all have that name.
func named(name string) *Format {
	return &Format{
		Routes:     map[string]Route{"/" + name: {Method: http.MethodPost, Serve: echo}},
		ErrorBody:  func(e *Error) Object { return Object{name: e.Code} },
		ErrorEvent: name, Header: name,
	}
}

func want(t *testing.T, h http.Handler, method, path, text string, header ...string) {
	t.Helper()
	r, w := httptest.NewRequest(method, path, strings.NewReader("{}")), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	if h.ServeHTTP(w, r); !strings.Contains(w.Body.String(), text) {
		t.Errorf("%s %s %v: no %q in %s", method, path, header, text, w.Body)
	}
}

func TestJoinedFormatsShareASite(t *testing.T) {
	fails := llmtest.Answer{Text: "a", Err: llm.ErrUnhealthy}
	first := NewServer(llmtest.Script(fails, fails), Options{APIKey: "key"}, named("one"))
	both := Join(first.Joinable(), named("two"))
	const post, get = http.MethodPost, http.MethodGet

	want(t, both, post, "/one", "event: text\ndata: \"a\"\n\nevent: one\ndata: {\"one\":\"model_unhealthy\"}\n\n", "X-Api-Key", "key", "two", "1")
	want(t, both, post, "/two", "event: two\ndata: {\"two\":\"model_unhealthy\"}\n\n", "Authorization", "Bearer key")
	want(t, both, post, "/two", `{"two":"invalid_api_key"}`, "X-Api-Key", "other")
	want(t, first, post, "/two", `{"one":"unknown_url"}`, "X-Api-Key", "key")
	want(t, both, get, "/v1/models", `{"one":"invalid_api_key"}`)
	want(t, both, get, "/v1/models/other", `{"two":"model_not_found"}`, "X-Api-Key", "key", "two", "1")
	want(t, first, get, "/metrics", `route="/two",code="503"} 1`, "X-Api-Key", "key")

	first.Drain()
	want(t, both, get, "/healthz", "draining")
	first.Abort()
	want(t, both, post, "/two", `{"two":"shutting_down"}`, "X-Api-Key", "key")
}

func TestEveryTextOfARequestIsMeasured(t *testing.T) {
	const size = 1 << 16
	text := strings.Repeat("a", size)
	untilEncoded, rest := measure(&llm.Request{
		Prompts: []llm.Prompt{{Messages: []llm.Message{{Content: text, Reasoning: text, ToolCalls: llm.ToolCalls(text), ToolCallID: text}}}},
		Options: llm.GenerateOptions{
			Tools:      []llm.Tool{{Name: text, Description: text, Parameters: []byte(text)}},
			Constraint: llm.Constraint{Schema: []byte(text), Pattern: text, Choices: []string{text}},
		},
	}, 64)
	if untilEncoded/size != 4 || rest/size != 6 {
		t.Errorf("%d bytes until it is encoded, and %d more", untilEncoded, rest)
	}
}
