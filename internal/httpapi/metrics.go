package httpapi

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/llm"
)

// bounds are the histograms' upper bounds in seconds, from a GPU's step to a CPU's long answer.
var bounds = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300}

type histogram struct {
	within [len(bounds)]int64
	count  int64
	sum    float64
}

func (h *histogram) add(d time.Duration) {
	h.count++
	h.sum += d.Seconds()
	for i, bound := range bounds {
		if d.Seconds() <= bound {
			h.within[i]++
		}
	}
}

type metrics struct {
	mu                                    sync.Mutex
	requests                              map[string]int64 // by their labels
	queue, firstToken, perToken, duration histogram
}

func newMetrics() *metrics { return &metrics{requests: map[string]int64{}} }

func (m *metrics) countRequest(route string, status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests[fmt.Sprintf(`route=%q,code="%d"`, route, status)]++
}

// observe records a choice's first chunk and, given its result, its last.
func (m *metrics) observe(elapsed time.Duration, first bool, result *llm.Result) {
	if !first && result == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if first {
		m.firstToken.add(elapsed)
	}
	if result == nil {
		return
	}
	m.duration.add(elapsed)
	m.queue.add(result.Timings.Queue)
	if gaps := result.Usage.CompletionTokens - 1; gaps > 0 {
		m.perToken.add(result.Timings.Decode / time.Duration(gaps))
	}
}

// An exposition is a page in Prometheus' text format.
type exposition struct{ bytes.Buffer }

func (e *exposition) family(kind, name, help string) {
	fmt.Fprintf(e, "# HELP weft_%s %s\n# TYPE weft_%s %s\n", name, help, name, kind)
}

func (e *exposition) scalar(kind, name, help string, value any) {
	e.family(kind, name, help)
	fmt.Fprintf(e, "weft_%s %d\n", name, value)
}

func (e *exposition) histogram(name, help string, h *histogram) {
	e.family("histogram", name, help)
	for i, bound := range bounds {
		fmt.Fprintf(e, "weft_%s_bucket{le=\"%g\"} %d\n", name, bound, h.within[i])
	}
	fmt.Fprintf(e, "weft_%[1]s_bucket{le=\"+Inf\"} %[2]d\nweft_%[1]s_sum %[3]g\nweft_%[1]s_count %[2]d\n", name, h.count, h.sum)
}

func (m *metrics) expose(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.family("counter", "http_requests_total", "HTTP requests, by route and outcome.")
	for _, labels := range slices.Sorted(maps.Keys(m.requests)) {
		fmt.Fprintf(e, "weft_http_requests_total{%s} %d\n", labels, m.requests[labels])
	}
	e.histogram("queue_seconds", "Time that an answer waited to join the batch.", &m.queue)
	e.histogram("time_to_first_token_seconds", "Time from a request's arrival to an answer's first token.", &m.firstToken)
	e.histogram("time_per_token_seconds", "An answer's mean time between tokens.", &m.perToken)
	e.histogram("request_duration_seconds", "Time from a request's arrival to an answer's last token.", &m.duration)
}

func writeMetrics(x *Exchange) error {
	var e exposition
	stats, healthy := x.Model.Stats(), 0
	if x.Model.Health() == nil {
		healthy = 1
	}
	e.scalar("gauge", "healthy", "1 while the model can answer.", healthy)
	e.scalar("gauge", "requests_running", "Requests in the batch.", stats.Running)
	e.scalar("gauge", "requests_queued", "Requests that wait for a place or for pages.", stats.Queued)
	e.scalar("gauge", "cache_pages", "Pages of the key/value cache.", stats.Pages)
	e.scalar("gauge", "cache_pages_in_use", "Pages held by running requests.", stats.PagesInUse)
	e.scalar("gauge", "cache_pages_cached", "Pages kept for the prefix that they hold.", stats.PagesCached)
	e.scalar("gauge", "device_bytes", "Memory for weights, cache and working space.", stats.DeviceBytes)
	e.scalar("counter", "requests_total", "Requests that the model accepted.", stats.Requests)
	e.scalar("counter", "requests_rejected_total", "Requests that found the queue full.", stats.Rejected)
	e.scalar("counter", "preemptions_total", "Times that a request gave up its pages, to be recomputed.", stats.Preemptions)
	e.scalar("counter", "steps_total", "Forward passes.", stats.Steps)
	e.scalar("counter", "prompt_tokens_total", "Tokens of prompts.", stats.PromptTokens)
	e.scalar("counter", "cached_tokens_total", "Tokens of prompts that were found in the cache.", stats.CachedTokens)
	e.scalar("counter", "generated_tokens_total", "Tokens generated.", stats.GeneratedTokens)
	x.metrics.expose(&e)
	return x.send(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", e.Bytes())
}
