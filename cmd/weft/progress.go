package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/envflag"
	"github.com/weft/weft/internal/printable"
)

const (
	rateWindow  = 5 * time.Second // the rate is that of the latest reports
	logInterval = 5 * time.Second // between lines that are not written in place
)

// hub returns a client that shows its downloads, and says when the server makes it wait.
func (c *console) hub() *hub.Client {
	m := &meter{console: c, width: func() int { return terminalWidth(c.err) }}
	client := &hub.Client{Waiting: m.waiting}
	if !envflag.On("HF_HUB_DISABLE_PROGRESS_BARS") {
		client.Progress = func(p hub.Progress) { m.show(p, time.Now()) }
	}
	return client
}

// terminalWidth returns 0 for a stream that is no terminal.
func terminalWidth(stream any) int {
	if !isTerminal(stream) {
		return 0
	}
	if width, _, err := term.GetSize(int(stream.(*os.File).Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// A meter shows downloads: in place on a terminal, and as a line now and then elsewhere.
type meter struct {
	*console
	width func() int

	file    string
	reports []progressReport // of file, over the last rateWindow
	logged  time.Time
}

type progressReport struct {
	at   time.Time
	done int64
}

func (m *meter) show(p hub.Progress, now time.Time) {
	m.record(p, now)
	name, figures, finished := printable.Text(p.File), m.figures(p), p.Done == p.Total
	if width := m.width(); width > 0 {
		// A line that reached the last column would wrap, and could not be written over.
		m.status("\r%-*s", width-1, fitLine(name, figures, width-1))
		m.midProgress.Store(true)
		if finished {
			m.endProgress()
		}
	} else if finished || now.Sub(m.logged) >= logInterval {
		m.logged = now
		m.note("downloading %s: %s", name, figures)
	}
}

// record starts afresh with each file, so that the bytes of a resumed one do not count as speed.
func (m *meter) record(p hub.Progress, now time.Time) {
	if n := len(m.reports); p.File != m.file || n > 0 && p.Done < m.reports[n-1].done {
		m.file, m.reports = p.File, nil
	}
	m.reports = append(m.reports, progressReport{now, p.Done})
	for len(m.reports) > 2 && now.Sub(m.reports[1].at) >= rateWindow {
		m.reports = m.reports[1:]
	}
}

// figures is like "1.20 GB of 4.92 GB, 48.0 MB/s, 1m18s left".
func (m *meter) figures(p hub.Progress) string {
	text := formatBytes(p.Done) + " of " + formatBytes(p.Total)
	first, last := m.reports[0], m.reports[len(m.reports)-1]
	if last.done == first.done || !last.at.After(first.at) {
		return text
	}
	rate := float64(last.done-first.done) / last.at.Sub(first.at).Seconds()
	text += fmt.Sprintf(", %s/s", formatBytes(int64(rate)))
	if p.Done < p.Total {
		text += fmt.Sprintf(", %v left", wholeSeconds(float64(p.Total-p.Done)/rate))
	}
	return text
}

// wholeSeconds is never 0, nor too long to read.
func wholeSeconds(seconds float64) time.Duration {
	const most = 1000 * 3600
	return time.Duration(min(max(seconds+0.5, 1), most)) * time.Second
}

// fitLine shortens a line to width. The start of the name goes first, since its end tells the parts of a model apart.
func fitLine(name, figures string, width int) string {
	const verb, cut = "downloading ", "..."
	letters := []rune(name)
	switch room := width - len(verb) - len(": ") - len(figures); {
	case len(letters) <= room:
	case room > len(cut):
		name = cut + string(letters[len(letters)-(room-len(cut)):])
	default:
		return figures[:min(len(figures), width)]
	}
	return verb + name + ": " + figures
}

func (m *meter) waiting(wait time.Duration, reason string) {
	m.reports = nil // the wait is no part of the rate
	m.note("%s; waiting %v", reason, wholeSeconds(wait.Seconds()))
}
