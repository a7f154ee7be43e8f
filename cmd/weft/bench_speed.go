package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

func (b *benchmark) cacheTokens() int { return b.model.Stats().Pages * weft.PageSize }

// checkCache refuses a batch that the cache cannot hold, which would measure recomputation instead.
func (b *benchmark) checkCache(sequences, tokens int) error {
	info := b.model.Info()
	stateBytes := info.CacheBytes(0)
	whole := (tokens + weft.PageSize - 1) / weft.PageSize * weft.PageSize
	// Layers with a window keep less than that. Their pages are not all full, which a tenth and two pages more allow for.
	windowed := int((info.CacheBytes(whole)-stateBytes)/max(info.CacheBytesPerToken, 1))*11/10 + 2*weft.PageSize
	need := min(whole, windowed) * sequences
	budget := int64(need) * info.CacheBytesPerToken
	if stateBytes > 0 { // pages and recurrent states get half each
		budget = 2 * max(budget, int64(sequences+1)*stateBytes)
	}
	switch {
	case stateBytes > 0 && sequences > info.MaxBatch:
		return fmt.Errorf("it needs the states of %d sequences, and there is room for %d: set -cache-mb to %d or more",
			sequences, info.MaxBatch, budget>>20+64)
	case sequences > info.MaxBatch:
		return fmt.Errorf("it needs a batch of %d, and there is one of %d: give each -loop its number of callers", sequences, info.MaxBatch)
	case info.CacheBytesPerToken > 0 && need > b.cacheTokens():
		return fmt.Errorf("it needs a cache of %d tokens, and there is one of %d: set -cache-mb to %d or more", need, b.cacheTokens(), budget>>20+64)
	}
	return nil
}

// generate runs a request for exactly n tokens.
func (b *benchmark) generate(ctx context.Context, prompt []int32, n int, opt llm.GenerateOptions) (llm.Result, error) {
	opt.MaxTokens = n
	result, err := b.model.GenerateTokens(ctx, prompt, withoutEnd(opt)).Collect()
	if cutOff, ok := errors.AsType[*llm.CutOffError](err); ok {
		return cutOff.Result, nil
	}
	return result, err
}

// withoutEnd keeps the model from ending its turn. The benchmark's schema does that itself.
func withoutEnd(opt llm.GenerateOptions) llm.GenerateOptions {
	opt.IgnoreEOS = opt.Constraint.Schema == nil
	return opt
}

// promptTest times n new tokens of a prompt, up to the first token of the answer.
type promptTest struct {
	*benchmark
	n, depth int
}

func (t promptTest) measure(ctx context.Context, r *benchResult) error {
	past := t.tokens(t.depth)
	once := func(n int) (llm.Result, error) {
		return t.generate(ctx, slices.Concat(past, t.tokens(n)), 1, llm.GenerateOptions{NoPrefixCache: t.depth == 0})
	}
	// The warm-up computes the depth, which the timed runs find in the prefix cache. A GPU also
	// chooses its kernels by the number of rows.
	warmUp := min(t.n, 32)
	if t.model.Device().Backend == "cuda" {
		warmUp = t.n
	}
	if _, err := once(warmUp); err != nil {
		return err
	}
	for range t.repeats {
		result, err := once(t.n)
		if err != nil {
			return err
		}
		computed := result.Usage.PromptTokens - result.Usage.CachedTokens
		r.Samples = append(r.Samples, rate(computed, result.Timings.Queue+result.Timings.Prompt))
	}
	r.Depth = t.depth
	r.summarize(float64(t.model.Info().BatchBytes(t.n)) / float64(t.n))
	return t.addProfile(r, func(llm.StepProfile) bool { return true }, func() error {
		_, err := once(t.n)
		return err
	})
}

// decodeTest times n steps, in each of which batch sequences gain a token.
type decodeTest struct {
	*benchmark
	n, depth, batch int
	options         llm.GenerateOptions
	second          *llm.GenerateOptions // if set, the second sequence has these instead
}

func (t decodeTest) measure(ctx context.Context, r *benchResult) error {
	if err := t.checkCache(t.batch, max(t.depth, 1)+t.n+1); err != nil {
		return err
	}
	prompts := make([][]int32, t.batch)
	for i := range prompts {
		prompts[i] = t.tokens(max(t.depth, 1))
	}
	t.options.NoPrefixCache = t.depth == 0
	for i := 0; t.depth > 0 && i < t.batch; i++ {
		if _, err := t.generate(ctx, prompts[i], 1, t.options); err != nil { // leaves the depth in the prefix cache
			return err
		}
	}
	if _, err := t.once(ctx, prompts, min(t.n, 4)); err != nil { // records the step
		return err
	}
	for range t.repeats {
		result, err := t.once(ctx, prompts, t.n)
		if err != nil {
			return err
		}
		r.Samples = append(r.Samples, rate(t.batch*t.n, result.Timings.Decode))
	}
	info := t.model.Info()
	r.Depth, r.Batch = t.depth, t.batch
	r.summarize(float64(info.BatchBytes(t.batch))/float64(t.batch) + float64(info.CacheBytes(t.depth+t.n/2)))
	return t.addProfile(r, func(p llm.StepProfile) bool { return p.Sequences == t.batch && p.Rows == t.batch }, func() error {
		_, err := t.once(ctx, prompts, min(t.n, 8))
		return err
	})
}

// once gets all the sequences but the first going, and then runs that one for n steps, so that
// the batch is full throughout the time that it reports.
func (t decodeTest) once(ctx context.Context, prompts [][]int32, n int) (llm.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var started, ended sync.WaitGroup
	defer t.settle()
	defer ended.Wait()
	defer stop(nil)
	for i, prompt := range prompts[1:] {
		options := t.options
		if i == 0 && t.second != nil {
			options = *t.second
			options.NoPrefixCache = t.options.NoPrefixCache
		}
		started.Add(1)
		ended.Go(func() {
			hasStarted := sync.OnceFunc(started.Done)
			defer hasStarted()
			for _, err := range t.model.GenerateTokens(ctx, prompt, withoutEnd(options)) {
				if err != nil {
					stop(err)
				}
				hasStarted()
			}
			stop(errors.New("a sequence of the batch reached the end of the context: set a longer -context"))
		})
	}
	started.Wait()
	preemptions := t.model.Stats().Preemptions
	result, err := t.generate(ctx, prompts[0], n+1, t.options)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case t.model.Stats().Preemptions != preemptions:
		err = errors.New("the cache cannot hold the whole batch: set a larger -cache-mb")
	}
	return result, err
}
