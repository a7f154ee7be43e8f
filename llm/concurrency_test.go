package llm_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

// openWithPages opens the tiny model with a cache of exactly that many pages.
func openWithPages(t *testing.T, backend string, pages int, opt llm.Options) *llm.Model {
	t.Helper()
	device := must(weft.Open(weft.Options{Backend: backend}))
	opt.Backend = backend
	opt.CacheBytes = int64(pages) * tinymodel.Layers * device.PageBytes(tinymodel.KVHeads, tinymodel.Hidden/tinymodel.Heads)
	if err := device.Close(); err != nil {
		t.Fatal(err)
	}
	return openTiny(t, opt)
}

// checkSameAnswer holds got, which may have been cut off, to the answer that the prompt has alone.
// A GPU's kernels round by the size of the batch, so there the two may part at a near tie.
func checkSameAnswer(t *testing.T, m *llm.Model, prompt, got, alone []int32) {
	t.Helper()
	for i, id := range got {
		if id == alone[i] {
			continue
		}
		row := logits(t, m, slices.Concat(prompt, got[:i]), len(prompt)+i-1)[0]
		if gap := slices.Max(row) - row[id]; m.Device().Backend != "cuda" || !(gap < 0.1) {
			t.Fatalf("token %d is %d, %g below the best; alone it is %d", i, id, gap, alone[i])
		}
		return
	}
}

func TestCrowdGetsTheAnswersThatEachGetsAlone(t *testing.T) {
	// The first few come first and stay. They start with a page each, and cannot all have a second.
	const callers, stayers, pages = 64, 10, 12
	onEachBackend(t, func(t *testing.T, backend string) {
		goroutines := runtime.NumGoroutine()
		m, random := openWithPages(t, backend, pages, llm.Options{MaxBatch: callers}), rand.New(rand.NewPCG(7, 7))
		prompts, alone, got := make([][]int32, callers), make([][]int32, callers), make([][]int32, callers)
		for i := range prompts {
			shared := letters(1000+i%3, []int{0, 70, 128}[i%3])
			prompts[i] = slices.Concat(shared, letters(i%50, 1+i%50)) // some are the same throughout
			if i < stayers {
				prompts[i] = letters(i, 60)
			}
			opt := llm.GenerateOptions{MaxTokens: 20 + random.IntN(30), NoPrefixCache: true}
			alone[i] = ids(collect(t, m.GenerateTokens(t.Context(), prompts[i], opt)).Tokens)
		}

		release := hold(t, m)
		var crowd sync.WaitGroup
		for i := range callers {
			leaveAt, how := random.IntN(len(alone[i])), random.IntN(5)
			if i < stayers {
				how = -1
			}
			eventually(t, "the last caller is in", func() bool { return m.Stats().Requests == int64(callers+i) })
			crowd.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var failure error
				for chunk, err := range m.GenerateTokens(ctx, prompts[i], llm.GenerateOptions{MaxTokens: len(alone[i])}) {
					if got[i], failure = append(got[i], ids(chunk.Tokens)...), err; len(got[i]) > leaveAt && how == 0 {
						return
					} else if len(got[i]) > leaveAt && how == 1 {
						cancel()
					}
				}
				if len(got[i]) != len(alone[i]) && (how != 1 || !errors.Is(failure, context.Canceled)) {
					t.Errorf("caller %d got %d of %d tokens: %v", i, len(got[i]), len(alone[i]), failure)
				}
			})
		}
		eventually(t, "all have come", func() bool { return m.Stats().Requests == 2*callers })
		release()
		crowd.Wait()
		waitIdle(t, m)
		if s := m.Stats(); s.Pages != pages || s.Preemptions == 0 || s.CachedTokens == 0 {
			t.Errorf("the cache was not put under strain: %+v", s)
		}
		for i := range callers {
			checkSameAnswer(t, m, prompts[i], got[i], alone[i])
		}
		if err := m.Close(); err != nil {
			t.Error(err)
		}
		eventually(t, "every goroutine has ended", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}

func TestPrefixesAreReused(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		m, system := openTiny(t, llm.Options{Backend: backend}), letters(0, 150)
		ask := func(prompt []int32, wantCached int) []int32 {
			t.Helper()
			r := collect(t, m.GenerateTokens(t.Context(), prompt, llm.GenerateOptions{MaxTokens: 70}))
			alone := collect(t, m.GenerateTokens(t.Context(), prompt, llm.GenerateOptions{MaxTokens: 70, NoPrefixCache: true}))
			if r.Usage.CachedTokens != wantCached || alone.Usage.CachedTokens != 0 {
				t.Errorf("%d tokens were reused, and %d with NoPrefixCache; want %d and 0", r.Usage.CachedTokens, alone.Usage.CachedTokens, wantCached)
			}
			checkSameAnswer(t, m, prompt, ids(r.Tokens), ids(alone.Tokens))
			return slices.Concat(prompt, ids(r.Tokens))
		}
		turn := ask(system, 0)
		ask(slices.Concat(system, letters(1, 9)), 128)
		ask(slices.Concat(turn, letters(2, 9)), 192) // the answer too
		ask(slices.Concat([]int32{'?'}, system[1:]), 0)
		ask(system[64:], 0) // the same tokens at other positions
		ask(system[:128], 64)
	})
}

func TestRepeatedRequestGivesTheSameBits(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		m := openTiny(t, llm.Options{Backend: backend})
		opt := llm.GenerateOptions{MaxTokens: 70, TopLogprobs: 3, Temperature: 1, Seed: new(int64(1))}
		for _, n := range []int{1, 64, 65, 128, 300} {
			first := collect(t, m.GenerateTokens(t.Context(), letters(n, n), opt))
			for range 2 {
				again := collect(t, m.GenerateTokens(t.Context(), letters(n, n), opt))
				if !reflect.DeepEqual(again.Tokens, first.Tokens) || n > 64 && again.Usage.CachedTokens != n {
					t.Errorf("a prompt of %d tokens, of which %d were reused, gave %v and then %v", n, again.Usage.CachedTokens, first.Tokens[0], again.Tokens[0])
				}
			}
		}
	})
}

// hold stops the batch in its next step until release is called.
func hold(t *testing.T, m *llm.Model) (release func()) {
	gate := make(chan struct{})
	m.SetProfiler(func(llm.StepProfile) { <-gate })
	release = sync.OnceFunc(func() { m.SetProfiler(nil); close(gate) })
	t.Cleanup(release)
	return release
}

func TestFullQueueIsBusy(t *testing.T) {
	m, opt := openTiny(t, llm.Options{MaxBatch: 2, MaxQueue: 3}), llm.GenerateOptions{MaxTokens: 5}
	release := hold(t, m)
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if _, err := m.Generate(t.Context(), "a", opt).Collect(); err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "five requests are in", func() bool { s := m.Stats(); return s.Running+s.Queued == 5 })
	if _, err := m.Generate(t.Context(), "a", opt).Collect(); !errors.Is(err, llm.ErrBusy) || m.Stats().Rejected != 1 {
		t.Errorf("got %v and %+v, want ErrBusy", err, m.Stats())
	}
	release()
	callers.Wait()

	// With no queue at all, one caller is still never refused on account of its own last request.
	single := openTiny(t, llm.Options{MaxBatch: 1, MaxQueue: -1})
	for range 50 {
		for _, err := range single.Generate(t.Context(), "a", llm.GenerateOptions{}) {
			if err != nil {
				t.Fatal(err)
			}
			break
		}
	}
}

func TestSlowReadersHoldUpNobody(t *testing.T) {
	m := openTiny(t, llm.Options{MaxBatch: 1})
	others := func() {
		collect(t, m.Generate(t.Context(), "b", llm.GenerateOptions{MaxTokens: 3}))
		waitIdle(t, m)
	}
	tokens := 0
	for chunk := range m.Generate(t.Context(), "a", llm.GenerateOptions{MaxTokens: 300}) {
		if tokens += len(chunk.Tokens); tokens == 1 {
			others()
		}
	}
	rows := 0
	for row := range m.Logits(t.Context(), letters(0, 500), 0) {
		if rows += len(row) / tinymodel.Vocabulary; rows == 1 {
			others()
		}
	}
	if tokens != 300 || rows != 500 {
		t.Errorf("the slow readers got %d tokens and %d rows, want 300 and 500", tokens, rows)
	}
}

func TestCancellingFreesTheSlotWithinAStep(t *testing.T) {
	for _, byContext := range []bool{false, true} {
		m := openTiny(t, llm.Options{})
		step := make(chan struct{}, 1)
		m.SetProfiler(func(llm.StepProfile) { <-step })
		ctx, cancel := context.WithCancel(t.Context())
		step <- struct{}{}
		for range m.Generate(ctx, "a", llm.GenerateOptions{}) {
			if byContext { // with the reader stuck in its loop
				cancel()
				eventually(t, "the slot is free", func() bool { poke(step); return m.Stats().Running == 0 })
			}
			break
		}
		close(step)
		waitIdle(t, m)
		// A context's watcher runs on a goroutine of its own, so only leaving the loop has an exact bound.
		if steps := m.Stats().Steps; !byContext && steps > 2 || steps > 400 {
			t.Errorf("%d steps ran", steps)
		}
		cancel()
	}
}

func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func TestCloseDuringTraffic(t *testing.T) {
	m := openTiny(t, llm.Options{MaxBatch: 4})
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			var err error
			for err == nil {
				_, err = m.GenerateTokens(t.Context(), letters(i, 80), llm.GenerateOptions{}).Collect()
			}
			if !errors.Is(err, llm.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		})
	}
	eventually(t, "there is traffic", func() bool { return m.Stats().GeneratedTokens > 50 })
	for range 2 {
		callers.Go(func() {
			if err := m.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if s := m.Stats(); !errors.Is(m.Health(), llm.ErrClosed) || s.Running+s.Queued+s.PagesInUse != 0 {
		t.Errorf("got %v and %+v", m.Health(), s)
	}
}

func TestSecondModelOpensWhileTheFirstDecodes(t *testing.T) {
	first, opt := openTiny(t, llm.Options{}), llm.GenerateOptions{MaxTokens: 100}
	want := collect(t, first.Generate(t.Context(), "a", opt)).Text
	var stop atomic.Bool
	var decoding sync.WaitGroup
	defer decoding.Wait()
	defer stop.Store(true)
	decoding.Go(func() {
		for !stop.Load() {
			if r, err := first.Generate(t.Context(), "a", opt).Collect(); err != nil || r.Text != want {
				t.Errorf("the first model gave %q and %v, want %q", r.Text, err, want)
				return
			}
		}
	})
	for range 3 {
		second := openTiny(t, llm.Options{})
		if got := collect(t, second.Generate(t.Context(), "a", opt)).Text; got != want || second.Close() != nil {
			t.Errorf("the second model gave %q, want %q", got, want)
		}
	}
}

func TestTenThousandRequestsLeaveMemoryFlat(t *testing.T) {
	m := openWithPages(t, fastBackend(), 64, llm.Options{MaxBatch: 16})
	var next atomic.Int64
	serve := func(total int64, leastTokens int) (heap, device int64) {
		var callers sync.WaitGroup
		for range 24 {
			callers.Go(func() {
				for i := int(next.Add(1)); i <= int(total); i = int(next.Add(1)) {
					prompt := letters(i, []int{2, 9, 5, 3, 70}[i%5])
					opt := llm.GenerateOptions{MaxTokens: leastTokens + i%4, Temperature: float64(i % 2), TopLogprobs: i % 7 / 6}
					for _, err := range m.GenerateTokens(t.Context(), prompt, opt) {
						if err != nil {
							t.Error(err)
						}
						if i%3 == 0 {
							break
						}
					}
				}
			})
		}
		callers.Wait()
		waitIdle(t, m)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc), m.Stats().DeviceBytes
	}
	// Long answers come first, so that a wide decode step is sure to be recorded: on a GPU, the first takes working space.
	serve(48, 40)
	heap, device := serve(2000, 1)
	laterHeap, laterDevice := serve(12100, 1)
	t.Logf("heap %d, then %d; device %d, then %d", heap, laterHeap, device, laterDevice)
	// The margins leave room for a batch size first recorded late, but not for 50 bytes a request.
	if laterHeap > heap+400<<10 || laterDevice > device+device/100 {
		t.Errorf("the heap went from %d to %d bytes, and the device from %d to %d", heap, laterHeap, device, laterDevice)
	}
}
