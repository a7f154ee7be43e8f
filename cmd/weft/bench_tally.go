package main

import (
	"context"
	"math"
	"sync"
	"time"
)

const (
	// imbalance is how far the prompts in a window may be from their true proportion to its tokens.
	imbalance = 0.02
	// mostRounds bounds those in the shortest window, and so the work of finding one. Quicker steps share a round.
	mostRounds = 500
)

// tally counts the tokens that the callers of a load get, and finds the windows over which their rate is measured.
//
// Tokens come in rounds, one for each step of the model: a round is over when a caller gets its second token. A window is a
// run of whole rounds, so that no step counts in part. It starts after every caller has had a token, and is the first that
// lasts long enough and holds as many first tokens as its tokens make answers. So it pays for its share of the prompts,
// and leaves out a time in which they pile up in the queue.
type tally struct {
	load
	least time.Duration // that a window lasts
	found chan window

	mu       sync.Mutex
	rounds   []round // from the one after which the next window may start
	number   int     // of the last round, counted from 1
	latest   []int   // for each caller, the round of its last token
	starting int     // callers that have had no token
}

type round struct {
	at             time.Time
	first, between []time.Duration // how long each token was waited for
}

type window struct {
	length         time.Duration
	tokens         int
	first, between []time.Duration
}

func newTally(l load, least time.Duration) *tally {
	return &tally{load: l, least: least, found: make(chan window, 1), latest: make([]int, l.callers), starting: l.callers}
}

// add notes a token, which may be the first of its answer.
func (t *tally) add(caller int, at time.Time, wait time.Duration, isFirst bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isStarting := t.latest[caller] == 0
	if t.number == 0 || t.latest[caller] == t.number && at.Sub(t.rounds[len(t.rounds)-1].at) >= t.least/mostRounds {
		t.endRound()
		t.rounds = append(t.rounds, round{at: at})
		t.number++
	}
	t.latest[caller] = t.number
	if r := &t.rounds[len(t.rounds)-1]; isFirst {
		r.first = append(r.first, wait)
	} else {
		r.between = append(r.between, wait)
	}
	if isStarting {
		t.starting--
		t.rounds = t.rounds[len(t.rounds)-1:]
	}
}

// endRound looks for a window that ends with the last round.
func (t *tally) endRound() {
	last := len(t.rounds) - 1
	var prompts, tokens int
	for from := last; from > 0 && t.starting == 0; from-- {
		prompts += len(t.rounds[from].first)
		tokens += len(t.rounds[from].first) + len(t.rounds[from].between)
		w := window{length: t.rounds[last].at.Sub(t.rounds[from-1].at), tokens: tokens}
		if w.length < t.least || math.Abs(float64(prompts*t.answer)/float64(tokens)-1) > imbalance {
			continue
		}
		for _, r := range t.rounds[from:] {
			w.first, w.between = append(w.first, r.first...), append(w.between, r.between...)
		}
		t.rounds = t.rounds[last:]
		select {
		case t.found <- w:
		default: // the test has had all that it wants
		}
		return
	}
}

// next waits for a window.
func (t *tally) next(ctx context.Context) (window, error) {
	select {
	case w := <-t.found:
		return w, nil
	case <-ctx.Done():
		return window{}, context.Cause(ctx)
	}
}
