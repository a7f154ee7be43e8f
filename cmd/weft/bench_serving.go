package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/llm"
)

// latencyNames are the keys of benchResult.Milliseconds, in the order that they are printed.
var latencyNames = []string{
	"first_token_p50", "first_token_p99", "between_tokens_p50", "between_tokens_p99", "first_token_new", "first_token_repeated", "call_p50",
}

// percentile returns the value, in milliseconds, that the share p of the list does not exceed.
func percentile(list []time.Duration, p float64) float64 {
	if len(list) == 0 {
		return 0
	}
	slices.Sort(list)
	return list[int(p*float64(len(list)-1)+0.5)].Seconds() * 1e3
}

// latencies sums up the waits for first tokens, and for the others.
func latencies(first, between []time.Duration) map[string]float64 {
	return map[string]float64{
		"first_token_p50": percentile(first, 0.5), "first_token_p99": percentile(first, 0.99),
		"between_tokens_p50": percentile(between, 0.5), "between_tokens_p99": percentile(between, 0.99),
	}
}

// settle waits for the model to drop the requests that were cancelled, so that they share no step with the next test.
func (b *benchmark) settle() {
	for stats := b.model.Stats(); stats.Running+stats.Queued > 0; stats = b.model.Stats() {
		time.Sleep(100 * time.Microsecond)
	}
}

// servingTest has callers ask for n tokens each, all at once, and times what they see: the rate
// includes their prompts and the steps in which the batch is not full.
type servingTest struct {
	*benchmark
	n, count int
}

func (t servingTest) measure(ctx context.Context, r *benchResult) error {
	if _, err := t.round(ctx, min(t.n, 4)); err != nil {
		return err
	}
	var first, between []time.Duration
	for range t.repeats {
		started := time.Now()
		waits, err := t.round(ctx, t.n)
		if err != nil {
			return err
		}
		r.Samples = append(r.Samples, rate(t.count*t.n, time.Since(started)))
		for _, w := range waits {
			first, between = append(first, w[0]), append(between, w[1:]...)
		}
	}
	info := t.model.Info()
	r.Batch = t.count
	r.summarize(float64(info.BatchBytes(t.count))/float64(t.count) + float64(info.CacheBytes(t.callerPrompt+t.n/2)))
	r.Milliseconds = latencies(first, between)
	return nil
}

// round returns how long each caller waited for each of its tokens.
func (t servingTest) round(ctx context.Context, n int) ([][]time.Duration, error) {
	opt := t.sampling
	opt.MaxTokens, opt.IgnoreEOS = n, true
	waits, errs := make([][]time.Duration, t.count), make([]error, t.count)
	var callers sync.WaitGroup
	for i := range t.count {
		prompt := t.tokens(t.callerPrompt)
		callers.Go(func() {
			last := time.Now()
			for chunk, err := range t.model.GenerateTokens(ctx, prompt, opt) {
				if errs[i] = err; len(chunk.Tokens) > 0 {
					now := time.Now()
					waits[i], last = append(waits[i], now.Sub(last)), now
				}
			}
		})
	}
	callers.Wait()
	return waits, cmp.Or(errs...)
}

// measurePrefix times the first token of two prompts that differ only after a long prefix.
// Its rate is that of the second, reused tokens included.
func (b *benchmark) measurePrefix(ctx context.Context, r *benchResult) error {
	var waits [2][]time.Duration
	for range b.repeats {
		prefix := b.tokens(b.prefix)
		for i := range waits {
			prompt, started := slices.Concat(prefix, b.tokens(b.callerPrompt)), time.Now()
			if _, err := b.generate(ctx, prompt, 1, llm.GenerateOptions{}); err != nil {
				return err
			}
			waits[i] = append(waits[i], time.Since(started))
		}
	}
	for _, wait := range waits[1] {
		r.Samples = append(r.Samples, rate(b.prefix+b.callerPrompt, wait))
	}
	r.summarize(float64(b.model.Info().BatchBytes(b.callerPrompt)) / float64(b.prefix+b.callerPrompt))
	r.Milliseconds = map[string]float64{"first_token_new": percentile(waits[0], 0.5), "first_token_repeated": percentile(waits[1], 0.5)}
	return nil
}
