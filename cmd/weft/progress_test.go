package main

import (
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/hub"
)

func newMeter(width int) (*meter, *strings.Builder) {
	var screen strings.Builder
	return &meter{console: &console{err: &screen}, width: func() int { return width }}, &screen
}

func TestADownloadShowsItsRateAndTimeLeft(t *testing.T) {
	m, screen := newMeter(80)
	for _, step := range []struct {
		second, megabytes int64
		want              string
	}{
		{0, 500, "500.0 MB of 1.00 GB"}, // resumed
		{2, 520, "520.0 MB of 1.00 GB, 10.0 MB/s, 48s left"},
		{12, 530, "530.0 MB of 1.00 GB, 1.0 MB/s, 7m50s left"},
		{22, 530, "530.0 MB of 1.00 GB"},
		{23, 0, "0.0 kB of 1.00 GB"}, // started again
		{33, 1000, "1.00 GB of 1.00 GB, 100.0 MB/s"},
	} {
		screen.Reset()
		m.show(hub.Progress{File: "a\x1b", Done: step.megabytes * 1e6, Total: 1e9}, time.Unix(step.second, 0))
		got, ended := strings.CutSuffix(screen.String(), "\n")
		if strings.TrimRight(got, " ") != "\r"+`downloading a\x1b: `+step.want || len(got) != 80 || ended != (step.megabytes == 1000) {
			t.Errorf("at %d s got %q, want %q", step.second, screen, step.want)
		}
	}
}

func TestAProgressLineNeverWraps(t *testing.T) {
	for width := 1; width < 120; width++ {
		m, screen := newMeter(width)
		for second := range int64(2) {
			m.show(hub.Progress{File: "Llama-3.3-70B-Q8_0-00001-of-00002.gguf", Done: second * 1e7, Total: 4e10}, time.Unix(second, 0))
		}
		line := strings.Split(screen.String(), "\r")[2]
		if len(line) != width-1 || width > 50 && !strings.Contains(line, "left") {
			t.Errorf("in %d columns got %q", width, line)
		}
	}
}

func TestAWaitGetsALineOfItsOwn(t *testing.T) {
	for _, width := range []int{0, 80} {
		m, screen := newMeter(width)
		m.show(hub.Progress{File: "a", Total: 9}, time.Now())
		m.waiting(12300*time.Millisecond, "rate limit reached")
		if lines := strings.Split(screen.String(), "\n"); len(lines) != 3 || lines[1] != "rate limit reached; waiting 12s" {
			t.Errorf("got %q", lines)
		}
	}
}

func TestAnErrorInMidDownloadIsOnePrintableLine(t *testing.T) {
	m, screen := newMeter(80)
	m.show(hub.Progress{File: "a", Total: 9}, time.Now())
	run(t.Context(), []string{"tokenize", "-\x1b[2J"}, m.console)
	if lines := strings.Split(screen.String(), "\n"); len(lines) != 3 || !strings.HasPrefix(lines[1], "weft: ") || !strings.Contains(lines[1], `\x1b[2J`) {
		t.Errorf("got %q", lines)
	}
}
