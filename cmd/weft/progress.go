package main

import (
	"fmt"
	"time"

	"github.com/weft/weft/hub"
)

// hub returns a client that shows its downloads: in place on a terminal, and as a line now and then elsewhere.
func (c *console) hub() *hub.Client {
	inPlace := isTerminal(c.err)
	var shown time.Time
	return &hub.Client{Progress: func(p hub.Progress) {
		finished := p.Done == p.Total
		if !inPlace && !finished && time.Since(shown) < 5*time.Second {
			return
		}
		shown = time.Now()
		line := fmt.Sprintf("downloading %s: %s of %s", p.File, formatBytes(p.Done), formatBytes(p.Total))
		if inPlace {
			c.status("\r%-78s", line)
		} else {
			c.status("%s", line)
		}
		if finished || !inPlace {
			c.note("")
		}
	}}
}
