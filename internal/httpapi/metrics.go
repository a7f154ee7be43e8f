package httpapi

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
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

// labels are those of a sample, as they stand between its braces.
type labels string

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (l labels) with(name string, value any) labels {
	if l != "" {
		l += ","
	}
	return l + labels(name+`="`+labelEscapes.Replace(fmt.Sprint(value))+`"`)
}

// requestCounts are a site's, by their labels.
type requestCounts struct {
	mu     sync.Mutex
	counts map[labels]int64
}

func newRequestCounts() *requestCounts { return &requestCounts{counts: map[labels]int64{}} }

// add counts a request. The model is nil unless one was chosen.
func (r *requestCounts) add(model *Served, route string, status int) {
	var l labels
	if model != nil {
		l = model.labels
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[l.with("route", route).with("code", status)]++
}

// latencies are a model's.
type latencies struct {
	mu                                    sync.Mutex
	queue, firstToken, perToken, duration histogram
}

// observe records a choice's first chunk and, given its result, its last.
func (l *latencies) observe(elapsed time.Duration, first bool, result *llm.Result) {
	if !first && result == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if first {
		l.firstToken.add(elapsed)
	}
	if result == nil {
		return
	}
	l.duration.add(elapsed)
	l.queue.add(result.Timings.Queue)
	if gaps := result.Usage.CompletionTokens - 1; gaps > 0 {
		l.perToken.add(result.Timings.Decode / time.Duration(gaps))
	}
}

// observeWhole records an answer that comes all at once, as an encoder's does.
func (l *latencies) observeWhole(elapsed time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.duration.add(elapsed)
}

// An exposition is a page in Prometheus' text format, which wants the samples of a family together.
type exposition struct {
	families []*bytes.Buffer
	byName   map[string]*bytes.Buffer
	labels   labels // of the samples that follow
}

func (e *exposition) family(kind, name, help string) *bytes.Buffer {
	if e.byName[name] == nil {
		e.byName[name] = bytes.NewBufferString(fmt.Sprintf("# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind))
		e.families = append(e.families, e.byName[name])
	}
	return e.byName[name]
}

func writeSample(family *bytes.Buffer, name string, l labels, value any) {
	if l != "" {
		l = "{" + l + "}"
	}
	fmt.Fprintf(family, "%s%s %v\n", name, l, value)
}

func (e *exposition) scalar(kind, name, help string, value any) {
	writeSample(e.family(kind, name, help), name, e.labels, value)
}

func (e *exposition) histogram(name, help string, h *histogram) {
	family := e.family("histogram", name, help)
	for i, bound := range bounds {
		writeSample(family, name+"_bucket", e.labels.with("le", bound), h.within[i])
	}
	writeSample(family, name+"_bucket", e.labels.with("le", "+Inf"), h.count)
	writeSample(family, name+"_sum", e.labels, h.sum)
	writeSample(family, name+"_count", e.labels, h.count)
}

func (r *requestCounts) expose(e *exposition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	const name = "weft_http_requests_total"
	family := e.family("counter", name, "HTTP requests, by route and outcome.")
	for _, l := range slices.Sorted(maps.Keys(r.counts)) {
		writeSample(family, name, l, r.counts[l])
	}
}

func (l *latencies) expose(e *exposition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.histogram("weft_queue_seconds", "Time that an answer waited to join the batch.", &l.queue)
	e.histogram("weft_time_to_first_token_seconds", "Time from a request's arrival to an answer's first token.", &l.firstToken)
	e.histogram("weft_time_per_token_seconds", "An answer's mean time between tokens.", &l.perToken)
	e.histogram("weft_request_duration_seconds", "Time from a request's arrival to an answer's last token.", &l.duration)
}

func (m *Served) expose(e *exposition, stats llm.Stats) {
	e.labels = m.labels
	healthy := 0
	if m.Model.Health() == nil {
		healthy = 1
	}
	e.scalar("gauge", "weft_healthy", "1 while the model can answer.", healthy)
	e.scalar("gauge", "weft_requests_running", "Requests in the batch.", stats.Running)
	e.scalar("gauge", "weft_requests_queued", "Requests that wait for a place or for pages.", stats.Queued)
	e.scalar("gauge", "weft_cache_pages", "Pages of the key/value cache.", stats.Pages)
	e.scalar("gauge", "weft_cache_pages_in_use", "Pages held by running requests.", stats.PagesInUse)
	e.scalar("gauge", "weft_cache_pages_cached", "Pages kept for the prefix that they hold.", stats.PagesCached)
	e.scalar("gauge", "weft_device_bytes", "Memory for weights, cache and working space.", stats.DeviceBytes)
	e.scalar("counter", "weft_requests_total", "Requests that the model accepted.", stats.Requests)
	e.scalar("counter", "weft_requests_rejected_total", "Requests that found the queue full.", stats.Rejected)
	e.scalar("counter", "weft_preemptions_total", "Times that a request gave up its pages, to be recomputed.", stats.Preemptions)
	e.scalar("counter", "weft_steps_total", "Forward passes.", stats.Steps)
	e.scalar("counter", "weft_prompt_tokens_total", "Tokens of prompts.", stats.PromptTokens)
	e.scalar("counter", "weft_cached_tokens_total", "Tokens of prompts that were found in the cache.", stats.CachedTokens)
	e.scalar("counter", "weft_generated_tokens_total", "Tokens generated.", stats.GeneratedTokens)
	m.latencies.expose(e)
}

func writeMetrics(x *Exchange) error {
	e := exposition{byName: map[string]*bytes.Buffer{}}
	var load replicaLoad
	for _, m := range x.Models {
		stats := m.Model.Stats()
		m.expose(&e, stats)
		load.add(stats)
	}
	load.expose(&e)
	x.requests.expose(&e)
	var page []byte
	for _, family := range e.families {
		page = append(page, family.Bytes()...)
	}
	return x.send(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", page)
}
