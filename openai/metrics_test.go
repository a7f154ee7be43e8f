package openai

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/llm"
)

// wantMetrics checks that /metrics has those whole lines.
func wantMetrics(t *testing.T, h http.Handler, lines ...string) {
	t.Helper()
	page := call(h, "/metrics", "").Body.String()
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("no line %q in\n%s", line, page)
		}
	}
}

func TestMetrics(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{})
	call(h, chatPath, "{"+hello+`, "n": 2}`)
	call(h, chatPath, "{}")
	call(h, "/a", "")
	call(h, "/b", "")
	wantMetrics(t, h,
		`weft_http_requests_total{route="/v1/chat/completions",code="200"} 1`,
		`weft_http_requests_total{route="/v1/chat/completions",code="400"} 1`,
		`weft_http_requests_total{route="other",code="404"} 2`,
		"# TYPE weft_generated_tokens_total counter", "weft_generated_tokens_total 1099511627776",
		"weft_healthy 1", "weft_requests_running 3", "weft_requests_queued 4",
		`weft_time_to_first_token_seconds_bucket{le="300"} 2`, `weft_queue_seconds_bucket{le="+Inf"} 2`, "weft_request_duration_seconds_count 2",
	)
}

// wantLoad checks the gauges that an inference gateway reads.
func wantLoad(t *testing.T, h http.Handler, queued, running int, cacheUse float64) {
	t.Helper()
	gauge := func(name string, value any) string { return fmt.Sprintf("# TYPE %s gauge\n%[1]s %v", name, value) }
	wantMetrics(t, h,
		gauge("vllm:num_requests_waiting", queued),
		gauge("vllm:num_requests_running", running),
		gauge("vllm:kv_cache_usage_perc", cacheUse),
	)
}

// withStats is a model under a load that does not change.
type withStats struct {
	llm.Service
	stats llm.Stats
}

func (w withStats) Stats() llm.Stats { return w.stats }

func TestTheLoadOfSeveralModels(t *testing.T) {
	encoder := withStats{new(scripted), llm.Stats{Queued: 100, Running: 10}}
	h := serveAll(t, byName{
		"a": encoder,
		"b": withStats{new(scripted), llm.Stats{Queued: 1, Running: 2, Pages: 8, PagesInUse: 6}},
		"c": withStats{new(scripted), llm.Stats{Queued: 3, Running: 4, Pages: 32, PagesInUse: 8, PagesCached: 24}},
	})
	wantLoad(t, h, 104, 16, 0.75)
	wantMetrics(t, h, `vllm:cache_config_info{block_size="64",num_gpu_blocks="40"} 1`)

	wantLoad(t, NewServiceHandler(encoder, Options{}), 100, 10, 0)
}

func TestTheLoadOfABusyModel(t *testing.T) {
	model, h := tiny(t, llm.Options{MaxBatch: 2})
	await := func(reached func(llm.Stats) bool) {
		for !reached(model.Stats()) {
			time.Sleep(time.Millisecond)
		}
	}
	wantLoad(t, h, 0, 0, 0)

	// The profiler holds the batch after each step, until the test takes that step from the channel.
	ctx, leave := context.WithCancel(t.Context())
	steps := make(chan llm.StepProfile)
	model.SetProfiler(func(step llm.StepProfile) {
		select {
		case steps <- step:
		case <-ctx.Done():
		}
	})
	var clients sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d", "e"} {
		// A page and a bit, which no two prompts share.
		body := `{"max_tokens": 40, "ignore_eos": true, "prompt": "` + strings.Repeat(letter, 70) + `"}`
		clients.Go(func() {
			h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, textPath, strings.NewReader(body)))
		})
	}
	await(func(s llm.Stats) bool { return s.Requests == 5 })
	for range 10 { // enough for two prompts, and too few to end an answer
		<-steps
	}
	wantLoad(t, h, 3, 2, 4/float64(model.Stats().Pages))

	leave()
	clients.Wait()
	await(func(s llm.Stats) bool { return s.Running+s.Queued == 0 })
	wantLoad(t, h, 0, 0, 0)
	if model.Stats().PagesCached == 0 {
		t.Error("no page stayed cached, so it is not shown that such pages count as free")
	}
}
