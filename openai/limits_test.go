package openai

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/internal/budget"
	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

func TestUnknownParametersAreNamedAndIgnored(t *testing.T) {
	var log strings.Builder
	h := NewServiceHandler(new(scripted), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	const message = `{"role": "user", "content": [{"type": "text", "text": "a", "cache_control": {}}], "mood": 1}`
	for range 2 {
		w := call(h, chatPath, `{"messages": [`+message+`,`+message+`], "novel": "private", "a\r\nb": 1, "absent": null, "user": "u"}`)
		answer(t, w)
		if got, want := w.Header().Get(httpapi.IgnoredHeader), "messages[].content[].cache_control, messages[].mood, a%0D%0Ab, novel"; got != want {
			t.Errorf("the header is %q, want %q", got, want)
		}
	}
	if strings.Count(log.String(), "\n") != 4 || strings.Count(log.String(), "name=novel") != 1 || strings.Contains(log.String(), "private") {
		t.Errorf("the log:\n%s", &log)
	}
	if w := call(h, chatPath, "{"+hello+"}"); w.Header().Values(httpapi.IgnoredHeader) != nil {
		t.Errorf("with nothing unknown: %v", w.Header())
	}
}

func TestWhatQuotesARequestStaysShort(t *testing.T) {
	long := strings.Repeat("é", 1<<15)
	var many string
	for i := range 200 {
		many += fmt.Sprintf(`, "%d%s": 1`, i, long[:200])
	}
	rejecting := &scripted{answer: func(_ context.Context, yield func(llm.Chunk, error) bool) {
		yield(llm.Chunk{}, fmt.Errorf("%w: the template says %s", llm.ErrInvalid, long))
	}}
	for _, members := range []string{`, "` + long + `": 1`, `, "model": "` + long + `"`, `, "logit_bias": {"` + long + `": 1}`, many, ""} {
		for _, strict := range []bool{false, true} {
			w := call(NewServiceHandler(rejecting, Options{Strict: strict, ModelName: "m"}), chatPath, "{"+hello+members+"}")
			if w.Code/100 != 4 || w.Body.Len() > 1200 || len(w.Header().Get(httpapi.IgnoredHeader)) > 2000 {
				t.Errorf("%.40s: %d with %d bytes, and a header of %d", members, w.Code, w.Body.Len(), len(w.Header().Get(httpapi.IgnoredHeader)))
			}
		}
	}
}

func TestAFullQueueIsReportedBeforeParsing(t *testing.T) {
	body := strings.NewReader("not even JSON")
	w := httptest.NewRecorder()
	NewServiceHandler(&scripted{busy: llm.ErrBusy}, Options{}).ServeHTTP(w, httptest.NewRequest(http.MethodPost, chatPath, body))
	if wantRefusal(t, w, 429, "rate_limit_exceeded", ""); body.Len() > 0 {
		t.Error("the client could not finish sending")
	}
}

func TestAnAnswerTooLargeToHold(t *testing.T) {
	model := &scripted{context: 1 << 17}
	h := NewServiceHandler(model, Options{})
	const wide = `{` + hello + `, "n": 128, "logprobs": true, "top_logprobs": 20`
	wantRefusal(t, call(h, chatPath, wide+`, "max_tokens": 4000}`), 400, "answer_too_large", "max_tokens")
	wantRefusal(t, call(h, textPath, `{"echo": true, "logprobs": 20, "stream": true, "prompt": [`+
		strings.Repeat(`"`+strings.Repeat("a", 4000)+`",`, 127)+`""]}`), 400, "answer_too_large", "prompt")
	for body, want := range map[string]int{
		wide + `, "max_tokens": 1000}`: 1000, wide + `, "max_tokens": 4000, "stream": true}`: 4000, wide + `}`: 1512,
		`{` + hello + `, "logprobs": true, "top_logprobs": 20}`: 0,
	} {
		model.requests = nil
		if w := call(h, chatPath, body); w.Code != 200 || model.requests[0].Options.MaxTokens != want {
			t.Errorf("%s: %d, and the model was asked %+v", body, w.Code, model.requests)
		}
	}
	block := strings.Repeat("a", httpapi.MaxHeldBytes/4)
	model.answer = func(_ context.Context, yield func(llm.Chunk, error) bool) {
		for more := true; more; {
			more = yield(llm.Chunk{Text: block}, nil)
		}
	}
	wantRefusal(t, call(h, chatPath, "{"+hello+"}"), 400, "answer_too_large", "stream")
}

// heapWatcher notes the live heap as a response begins, and its longest write.
type heapWatcher struct {
	*httptest.ResponseRecorder
	heap           int64
	longest, total int
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (w *heapWatcher) Write(p []byte) (int, error) {
	if w.total == 0 {
		w.heap = liveHeap()
	}
	w.longest, w.total = max(w.longest, len(p)), w.total+len(p)
	return len(p), nil
}

func TestALargeAnswerIsWrittenAsItIsEncoded(t *testing.T) {
	tokens := []llm.Token{byteToken('a', -1.2345678901234, make([]llm.Token, 20)...)}
	h := NewServiceHandler(&scripted{answer: func(_ context.Context, yield func(llm.Chunk, error) bool) {
		for range 1000 {
			yield(llm.Chunk{Text: "a", Tokens: tokens}, nil)
		}
		yield(llm.Chunk{Result: &llm.Result{}}, nil)
	}}, Options{})
	w, before := &heapWatcher{ResponseRecorder: httptest.NewRecorder()}, liveHeap()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader("{"+hello+`, "n": 16, "logprobs": true}`)))
	if held := w.heap - before; w.total < 10<<20 || held > int64(w.total)/2 || w.longest > httpapi.WriteBlock {
		t.Errorf("%d bytes were held for an answer of %d, which was written %d at a time", held, w.total, w.longest)
	}
}

func TestLargeBodiesWaitForMemoryAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		model := &scripted{answer: func(ctx context.Context, yield func(llm.Chunk, error) bool) {
			<-release
			script(ctx, yield)
		}}
		h := NewServiceHandler(model, Options{})
		h.server.Memory.SmallBodies = budget.New(256<<10, 4<<10)
		large := `{"prompt": "` + strings.Repeat("a", 100<<10) + `"}`
		codes := make(chan int)
		send := func(body string) { codes <- call(h, textPath, body).Code }
		for range 10 {
			go send(large)
			synctest.Wait()
		}
		admitted := len(model.requests)
		go send(`{"prompt": "a"}`)
		if synctest.Wait(); admitted < 2 || admitted > 4 || len(model.requests) != admitted+1 {
			t.Errorf("%d large requests reached the model, and then %d in all", admitted, len(model.requests))
		}
		close(release)
		for range 11 {
			if code := <-codes; code != http.StatusOK {
				t.Errorf("status %d", code)
			}
		}
	})
}

func TestLargeRequestsHoldUpNoUsualOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		model := &scripted{answer: func(ctx context.Context, yield func(llm.Chunk, error) bool) {
			yield(llm.Chunk{}, nil)
			<-ctx.Done()
			yield(llm.Chunk{}, ctx.Err())
		}}
		h := NewServiceHandler(model, Options{})
		h.server.Models[0].OwnsPrompts = true
		h.server.Memory.LargeBodies = budget.New(4<<20, 1<<20)
		large := "{" + hello + `, "chat_template_kwargs": {"a": "` + strings.Repeat("a", 3<<20) + `"}}`
		send := func(body io.Reader) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, chatPath, body))
			return w
		}
		for range 6 {
			go send(strings.NewReader(large))
		}
		if synctest.Wait(); len(model.requests) != 6 {
			t.Errorf("only %d large requests run at once, although they have been encoded", len(model.requests))
		}

		stalled, end := io.Pipe()
		defer func() { _ = end.Close() }()
		go send(io.MultiReader(strings.NewReader(large), stalled))
		synctest.Wait()
		go send(strings.NewReader(`{"messages": [{"role": "user", "content": "` + strings.Repeat("a", 500<<10) + `"}]}`))
		if synctest.Wait(); len(model.requests) != 7 {
			t.Error("a stalled upload holds up a prompt of the usual size")
		}
		wantRefusal(t, send(strings.NewReader(large)), 429, "rate_limit_exceeded", "")
	})
}
