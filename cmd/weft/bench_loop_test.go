package main

import (
	"slices"
	"testing"
	"time"
)

func TestBenchLoop(t *testing.T) {
	results := decode[[]benchResult](t, output(t, "", "bench", "-m", noTokenizer, "-json", "-r", "2", "-p", "0", "-n", "0", "-profile",
		"-loop", "70/10x5,3/1x1,20/8", "-window", "20ms"))
	var names []string
	for _, r := range results {
		names = append(names, r.Test)
		if len(r.Samples) != 2 || !(r.TokensPerSecond > 0) || r.WindowSeconds < 0.04 || len(r.Milliseconds) != 4 {
			t.Errorf("got %+v", r)
		}
	}
	if want := []string{"loop70/10 x5", "loop3/1 x1", "loop20/8 x32"}; !slices.Equal(names, want) {
		t.Errorf("got the tests %q, want %q", names, want)
	}
}

// Steps take 10 ms. For the first twenty of them no prompt is served, so that tokens come cheaply.
func TestAWindowHoldsItsShareOfPrompts(t *testing.T) {
	const callers, step = 4, 10 * time.Millisecond
	seen := newTally(load{answer: 8, callers: callers}, 5*step)
	steps := 0
	for ; len(seen.found) == 0 && steps < 100; steps++ {
		for caller := range callers {
			at := time.Time{}.Add(time.Duration(steps)*step + time.Duration(caller)*time.Microsecond)
			seen.add(caller, at, step, steps == 0 || steps > 20 && steps%8 == 2*caller)
		}
	}
	if len(seen.found) == 0 {
		t.Fatal("there was no window")
	}
	w := <-seen.found
	if w.length != 6*step || w.tokens != 6*callers || len(w.first) != 3 || len(w.between) != 21 || steps != 28 {
		t.Errorf("after %d steps, got %+v", steps, w)
	}
}
