package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

// load is so many callers, each of which sends its next request when the last has ended.
type load struct {
	prompt, answer int // tokens
	callers        int // 0 means as many as the model has room for
}

const maxLoopCallers = 8192

var loadPattern = regexp.MustCompile(`^([1-9]\d{0,7})/([1-9]\d{0,7})(?:x([1-9]\d{0,7}))?$`)

// setLoads takes the value of -loop.
func (b *benchmark) setLoads(list string) error {
	b.loads = nil
	for text := range strings.SplitSeq(list, ",") {
		match := loadPattern.FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf("%q is not PROMPT/ANSWER or PROMPT/ANSWERxCALLERS, such as 128/128x64, with numbers above 0", text)
		}
		var l load
		l.prompt, _ = strconv.Atoi(match[1])
		l.answer, _ = strconv.Atoi(match[2])
		l.callers, _ = strconv.Atoi(match[3]) // 0 if it is empty
		if l.callers > maxLoopCallers {
			return fmt.Errorf("%q has more than %d callers", text, maxLoopCallers)
		}
		b.loads = append(b.loads, l)
	}
	return nil
}

// loopTests gives each load its number of callers.
func (b *benchmark) loopTests() (tests []test) {
	for _, l := range b.loads {
		if l.callers == 0 {
			// On average a sequence is half way through its answer, and has half a page unfilled and half a page to spare.
			fitting := b.cacheTokens() * 19 / 20 / (l.prompt + l.answer/2 + weft.PageSize)
			l.callers = b.model.Info().MaxBatch
			if b.cacheTokens() > 0 { // a model with no attention has no pages
				l.callers = min(l.callers, max(fitting, 1))
			}
		}
		tests = append(tests, test{fmt.Sprintf("loop%d/%d x%d", l.prompt, l.answer, l.callers), loopTest{b, l}.measure})
	}
	return tests
}

// loopTest measures a load in its steady state, in which the callers are spread evenly over the course of an answer.
//
// To wait for that would take as long as a whole answer does. Instead each caller's first request is one that is already
// under way: its prompt is longer by the tokens that it has been answered so far, and its answer shorter. Those prompts are
// computed beforehand, and so are found in the prefix cache. Every other prompt is new.
type loopTest struct {
	*benchmark
	load load
}

func (t loopTest) measure(ctx context.Context, r *benchResult) error {
	prompts, err := t.prepare(ctx)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var callers sync.WaitGroup
	defer t.settle()
	defer callers.Wait()
	defer stop(nil)
	seen := newTally(t.load, t.window)
	for caller, prompt := range prompts {
		callers.Go(func() { stop(t.call(ctx, caller, prompt, seen)) })
	}

	var first, between []time.Duration
	before := t.model.Stats()
	for range t.repeats {
		w, err := seen.next(ctx)
		if err != nil {
			return err
		}
		r.Samples = append(r.Samples, rate(w.tokens, w.length))
		r.WindowSeconds += w.length.Seconds()
		first, between = append(first, w.first...), append(between, w.between...)
	}
	info := t.model.Info()
	r.Batch, r.Preemptions = t.load.callers, t.model.Stats().Preemptions-before.Preemptions
	running := min(t.load.callers, info.MaxBatch)
	r.summarize(float64(info.BatchBytes(running))/float64(running) + float64(info.CacheBytes(t.load.prompt+t.load.answer/2)))
	r.Milliseconds = latencies(first, between)
	return t.addProfile(r, func(llm.StepProfile) bool { return true }, func() error {
		_, err := seen.next(ctx)
		return err
	})
}

// prepare computes the prompts of the callers' first requests.
func (t loopTest) prepare(ctx context.Context) ([][]int32, error) {
	prompts, errs := make([][]int32, t.load.callers), make([]error, t.load.callers)
	var requests sync.WaitGroup
	for caller := range prompts {
		answered := caller * t.load.answer / t.load.callers
		prompts[caller] = t.tokens(t.load.prompt + answered)
		requests.Go(func() { _, errs[caller] = t.generate(ctx, prompts[caller], 1, llm.GenerateOptions{}) })
	}
	requests.Wait()
	return prompts, cmp.Or(errs...)
}

// call is one caller. It returns the error that stops it.
func (t loopTest) call(ctx context.Context, caller int, prompt []int32, seen *tally) error {
	opt := withoutEnd(t.sampling)
	for ; ; prompt = t.tokens(t.load.prompt) {
		opt.MaxTokens = t.load.prompt + t.load.answer - len(prompt)
		got, last := 0, time.Now()
		for chunk, err := range t.model.GenerateTokens(ctx, prompt, opt) {
			if err != nil {
				return err
			}
			for range chunk.Tokens {
				now := time.Now()
				seen.add(caller, now, now.Sub(last), got == 0)
				got, last = got+1, now
			}
		}
		if got != opt.MaxTokens {
			return errors.New("an answer ended early")
		}
	}
}
