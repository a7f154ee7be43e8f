package engine

import (
	"log/slog"
	"strings"
	"testing"
)

func TestTheLogSaysOnceWhichDefaultHoldsRequestsBack(t *testing.T) {
	m := load(t, "cpu", "")
	fewPlaces, fewPages := roomy, roomy
	fewPlaces.Batch = 2
	fewPages.Context, fewPages.CacheBytes = 256, m.costs().Bytes(256, 1)
	both := Spare{Cache: true, Batch: true}
	for _, c := range []struct {
		limits Limits
		spare  Spare
		want   string
	}{
		{fewPlaces, both, "default batch"}, {fewPages, both, "default cache"},
		{roomy, both, ""}, {fewPlaces, Spare{Cache: true}, ""}, {fewPages, Spare{Batch: true}, ""},
	} {
		var log strings.Builder
		c.limits.Spare = c.spare
		r := &rig{Executor: m.executor(t, c.limits)}
		r.Engine = New(r, m.layout(c.limits), c.limits, slog.New(slog.NewTextHandler(&log, nil)))
		var requests []Request
		for seed := range 6 {
			requests = append(requests, Request{Prompt: prompt(seed, 70), MaxTokens: 50})
		}
		for _, job := range r.submitAll(t, requests) {
			answer(t, job)
		}
		r.Close()
		got, lines := log.String(), min(len(c.want), 1)
		if strings.Count(got, "\n") != lines || strings.Count(got, "-memory-share") != lines || !strings.Contains(got, c.want) {
			t.Errorf("with %+v the log has %q, want %q", c.limits, got, c.want)
		}
	}
}
