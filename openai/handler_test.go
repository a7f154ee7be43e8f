package openai

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/llm"
)

func TestModelErrors(t *testing.T) {
	for _, tc := range []struct {
		err    error
		status int
		code   string
	}{
		{llm.ErrContextLength, 400, "context_length_exceeded"},
		{llm.ErrInvalid, 400, "invalid_value"},
		{llm.ErrBusy, 429, "rate_limit_exceeded"},
		{llm.ErrClosed, 503, "shutting_down"},
		{llm.ErrUnhealthy, 503, "model_unhealthy"},
		{context.DeadlineExceeded, 504, "timeout"},
		{errors.New("a logit is NaN"), 500, "internal_error"},
	} {
		h := NewServiceHandler(&scripted{answer: func(_ context.Context, yield func(llm.Chunk, error) bool) {
			yield(llm.Chunk{}, fmt.Errorf("cause: %w", tc.err))
		}}, Options{})
		for _, stream := range []bool{false, true} {
			w := call(h, chatPath, fmt.Sprintf(`{%s, "stream": %v}`, hello, stream))
			wantRefusal(t, w, tc.status, tc.code, "")
			if (w.Header().Get("Retry-After") != "") != (tc.status == 429) || !strings.Contains(w.Body.String(), "cause") {
				t.Errorf("%v: %v %s", tc.err, w.Header(), w.Body)
			}
		}
	}
}

func TestAFaultInMidAnswer(t *testing.T) {
	var log strings.Builder
	h := NewServiceHandler(&scripted{answer: func(_ context.Context, yield func(llm.Chunk, error) bool) {
		if yield(llm.Chunk{Text: "private"}, nil) {
			yield(llm.Chunk{}, llm.ErrUnhealthy)
		}
	}}, Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	wantRefusal(t, call(h, textPath, `{"prompt": "private"}`), 503, "model_unhealthy", "")
	list, done := events(t, call(h, textPath, `{"prompt": "private", "stream": true}`))
	if len(list) != 2 || done || at(t, list[1], "error.type") != "server_error" {
		t.Errorf("%v, [DONE]: %v", list, done)
	}
	if strings.Count(log.String(), "status=503") != 2 || strings.Contains(log.String(), "private") {
		t.Errorf("the log: %s", &log)
	}
}

func TestAPIKey(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{APIKey: "secret"})
	for _, header := range []string{"", "secret", "Bearer", "Bearer secre", "Bearer secret2", "Basic secret"} {
		for _, path := range []string{chatPath, textPath, "/v1/models", "/v1/models/org/tiny", "/metrics", "/other"} {
			wantRefusal(t, call(h, path, "", "Authorization", header), 401, "invalid_api_key", "")
		}
	}
	answer(t, call(h, chatPath, "{"+hello+"}", "Authorization", "bearer secret"))
	answer(t, call(h, "/healthz", ""))
}

func TestRoutesAndNames(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{})
	card := at(t, answer(t, call(h, "/v1/models", "")), "data.0")
	if at(t, card, "id") != "org/tiny" || at(t, answer(t, call(h, "/v1/models/org%2Ftiny", "")), "object") != "model" {
		t.Errorf("the model is listed as %v", card)
	}
	wantRefusal(t, call(h, "/v1/models/other", ""), 404, "model_not_found", "model")
	wantRefusal(t, call(h, "/v1/images", "{}"), 404, "unknown_url", "")
	wantRefusal(t, call(h, chatPath, ""), 405, "method_not_allowed", "")

	h = NewServiceHandler(new(scripted), Options{ModelName: "mine"})
	wantRefusal(t, call(h, chatPath, "{"+hello+`, "model": "org/tiny"}`), 404, "model_not_found", "model")
	wantJSON(t, at(t, answer(t, call(h, chatPath, "{"+hello+`, "model": "mine"}`)), "model"), `"mine"`)
}

func TestHealth(t *testing.T) {
	model := new(scripted)
	h := NewServiceHandler(model, Options{})
	want := func(code int, status string) {
		t.Helper()
		if w := call(h, "/healthz", ""); w.Code != code || at(t, decode(t, w.Body.String()), "status") != status {
			t.Errorf("%d %s, want %d %s", w.Code, w.Body, code, status)
		}
	}
	want(200, "ok")
	h.Drain()
	want(503, "draining")
	answer(t, call(h, chatPath, "{"+hello+"}"))
	model.health = llm.ErrUnhealthy
	want(503, "unhealthy")
}

func TestBodyLimit(t *testing.T) {
	body := "{" + hello + "}"
	h := NewServiceHandler(new(scripted), Options{MaxBodyBytes: int64(len(body))})
	answer(t, call(h, chatPath, body))
	wantRefusal(t, call(h, chatPath, body+" "), 413, "request_too_large", "")
	w, unsized := httptest.NewRecorder(), io.MultiReader(strings.NewReader(body+" "))
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, chatPath, unsized))
	wantRefusal(t, w, 413, "request_too_large", "")
}

// openStream starts a stream over a real connection and reads its first event.
func openStream(t *testing.T, h http.Handler, body string) io.Closer {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	resp, err := server.Client().Post(server.URL+textPath, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = resp.Body.Close() })
	if line, err := bufio.NewReader(resp.Body).ReadString('\n'); !strings.HasPrefix(line, `data: {"choices"`) {
		t.Fatalf("%q, %v", line, err)
	}
	return resp.Body
}

func TestAClientThatLeavesCancels(t *testing.T) {
	cancelled := make(chan struct{})
	h := NewServiceHandler(&scripted{answer: func(ctx context.Context, yield func(llm.Chunk, error) bool) {
		yield(llm.Chunk{Text: "sent at once"}, nil)
		<-ctx.Done()
		close(cancelled)
		yield(llm.Chunk{}, ctx.Err())
	}}, Options{})
	_ = openStream(t, h, `{"prompt": "a", "stream": true}`).Close()
	<-cancelled
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	dropped, text := make(chan struct{}), strings.Repeat("a", 1<<16)
	h := NewServiceHandler(&scripted{answer: func(_ context.Context, yield func(llm.Chunk, error) bool) {
		for more := true; more; {
			more = yield(llm.Chunk{Text: text}, nil)
		}
		close(dropped)
	}}, Options{WriteTimeout: time.Second})
	openStream(t, h, `{"prompt": "a", "stream": true}`)
	<-dropped
}
