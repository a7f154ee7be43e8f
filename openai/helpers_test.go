package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/tinymodel"
)

const (
	chatPath = "/v1/chat/completions"
	textPath = "/v1/completions"
	hello    = `"messages": [{"role": "user", "content": "hi"}]`
)

// A scripted model stands in where a real one cannot be made to misbehave, and shows what it was asked.
type scripted struct {
	answer  func(ctx context.Context, yield func(llm.Chunk, error) bool)
	health  error
	busy    error
	context int

	mu       sync.Mutex
	requests []llm.Request
}

var byteTokens = sync.OnceValue(func() *tokenizer.Tokenizer {
	t, err := tokenizer.FromFS(tinymodel.Chat())
	if err != nil {
		panic(err)
	}
	return t
})

func byteToken(b byte, logprob float64, top ...llm.Token) llm.Token {
	return llm.Token{ID: int32(b), Text: string([]byte{b}), Logprob: logprob, Top: top}
}

// script answers "Hé", whose last letter is split over two tokens.
func script(_ context.Context, yield func(llm.Chunk, error) bool) {
	tokens := []llm.Token{byteToken('H', -0.5, byteToken('H', -0.5), byteToken('<', math.Inf(-1))), byteToken(0xc3, -1), byteToken(0xa9, -2)}
	result := &llm.Result{FinishReason: llm.FinishLength, Usage: llm.Usage{PromptTokens: 5, CachedTokens: 2, CompletionTokens: 3}}
	for _, chunk := range []llm.Chunk{{Text: "H", Tokens: tokens[:1]}, {Tokens: tokens[1:2]}, {Text: "é", Tokens: tokens[2:], Result: result}} {
		if !yield(chunk, nil) {
			return
		}
	}
}

// Run answers the last choice first.
func (s *scripted) Run(ctx context.Context, r llm.Request) iter.Seq2[llm.Piece, error] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	answer := s.answer
	if answer == nil {
		answer = script
	}
	return func(yield func(llm.Piece, error) bool) {
		for choice, stays := len(r.Prompts)*max(r.Choices, 1)-1, true; choice >= 0 && stays; choice-- {
			answer(ctx, func(chunk llm.Chunk, err error) bool {
				stays = yield(llm.Piece{Choice: choice, Chunk: chunk}, err)
				return stays
			})
		}
	}
}

func (s *scripted) Render(context.Context, []llm.Message, llm.GenerateOptions) (llm.Rendered, error) {
	return llm.Rendered{}, llm.ErrUnsupported
}

func (s *scripted) Admits(int) error                { return s.busy }
func (s *scripted) Tokenizer() *tokenizer.Tokenizer { return byteTokens() }

func (s *scripted) Info() llm.Info { return llm.Info{Name: "org/tiny", Context: cmp.Or(s.context, 64)} }
func (s *scripted) Stats() llm.Stats {
	return llm.Stats{Running: 3, Queued: 4, GeneratedTokens: 1 << 40}
}
func (s *scripted) Health() error { return s.health }

// call makes a POST if there is a body and a GET if not.
func call(h http.Handler, path, body string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	if body == "" {
		r.Method = http.MethodGet
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func decode(t *testing.T, text string) (v any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

// at follows a path such as "choices.0.text". A missing member fails: null is not the same.
func at(t *testing.T, v any, path string) any {
	t.Helper()
	for step := range strings.SplitSeq(path, ".") {
		members, _ := v.(map[string]any)
		list, _ := v.([]any)
		if member, ok := members[step]; ok {
			v = member
		} else if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			v = list[i]
		} else {
			t.Fatalf("no %q of %q in %v", step, path, v)
		}
	}
	return v
}

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	if !reflect.DeepEqual(got, decode(t, want)) {
		text, _ := json.Marshal(got)
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func answer(t *testing.T, w *httptest.ResponseRecorder) any {
	t.Helper()
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "application/json" {
		t.Fatalf("%d %v: %s", w.Code, w.Header(), w.Body)
	}
	return decode(t, w.Body.String())
}

// events returns a stream's events, and whether [DONE] followed them.
func events(t *testing.T, w *httptest.ResponseRecorder) (list []any, done bool) {
	t.Helper()
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%d %v: %s", w.Code, w.Header(), w.Body)
	}
	rest, done := strings.CutSuffix(w.Body.String(), "data: [DONE]\n\n")
	for rest != "" {
		event, after, ended := strings.Cut(rest, "\n\n")
		data, ok := strings.CutPrefix(event, "data: ")
		if !ok || !ended || strings.Contains(data, "\n") {
			t.Fatalf("not an event: %q", event)
		}
		list, rest = append(list, decode(t, data)), after
	}
	return list, done
}

// wantRefusal checks an error's whole shape. An empty param stands for null.
func wantRefusal(t *testing.T, w *httptest.ResponseRecorder, status int, code, param string) {
	t.Helper()
	if w.Code != status || w.Header().Get("Content-Type") != "application/json" {
		t.Errorf("want %d %s %s, got %d: %s", status, code, param, w.Code, w.Body)
		return
	}
	e := at(t, decode(t, w.Body.String()), "error")
	var wantParam any
	if param != "" {
		wantParam = param
	}
	if at(t, e, "code") != code || at(t, e, "param") != wantParam || at(t, e, "type") == "" || !strings.Contains(fmt.Sprint(at(t, e, "message")), param) {
		t.Errorf("want %s naming %q, got %s", code, param, w.Body)
	}
}
