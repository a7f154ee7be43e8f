package engine

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/sample"
)

func mixedRequests(count int) (requests []Request) {
	for i := range count {
		r := Request{Prompt: prompt(i%4, []int{1, 60, 64, 65, 128, 200}[i%6]), MaxTokens: 1 + i*7%80, Seed: uint64(i), Logprobs: i%7 == 0}
		if i%2 == 1 {
			r.Draw, r.StopIDs = weft.Draw{Temperature: 1, TopP: 0.9}, []int32{' ', '!', '0', 'a', 'e'}
		}
		if i%8 < 2 {
			r.Penalties = sample.Penalties{Repeat: 1.3}
		}
		if i%5 == 2 {
			r.NewGuide = func() Guide { return &residueGuide{} }
		}
		requests = append(requests, r)
	}
	return requests
}

// plainAnswers runs each request alone, in a layout that keeps every page.
func plainAnswers(t *testing.T, m loaded, requests []Request) (answers [][]int32) {
	m.Model = &nn.Model{Network: m.Network, Needs: m.Needs}
	m.Needs.State.Caches = slices.Clone(m.Needs.State.Caches)
	for i := range m.Needs.State.Caches {
		m.Needs.State.Caches[i].Window = 0
	}
	plain := m.start(t, plainest)
	for _, r := range requests {
		r.Private = true
		answers = append(answers, answer(t, plain.submit(t, r)))
	}
	return answers
}

func (r *rig) wantAnswers(t *testing.T, requests []Request, want [][]int32) {
	t.Helper()
	for i, seq := range r.submitAll(t, requests) {
		if got := answer(t, seq); !slices.Equal(got, want[i]) {
			t.Errorf("request %d: got %v, want %v", i, got, want[i])
		}
	}
}

// However the steps are cut, queued ahead, preempted or reused, the answers are those of the plainest schedule.
func TestSchedulingChangesNoAnswer(t *testing.T) {
	for name, toy := range map[string]string{"no window": "", "all windows": "mistral", "some windows": "gemma3"} {
		t.Run(name, func(t *testing.T) {
			m, requests := load(t, "ref", toy), mixedRequests(24)
			want := plainAnswers(t, m, requests)
			stopped := 0
			for i, r := range requests {
				if len(want[i]) < r.MaxTokens {
					stopped++
				}
			}
			if stopped < 4 {
				t.Fatalf("only %d answers end early, so hardly a step is dropped", stopped)
			}
			tight := roomy
			tight.Context, tight.Retain, tight.Chunk = 320, 0, 90
			tight.CacheBytes = m.costs().Bytes(tight.Context, 1) + m.costs().BlockBytes()
			for _, limits := range []Limits{roomy, tight} {
				r := m.start(t, limits)
				r.wantAnswers(t, requests, want)
				if s := r.Stats(); s.PagesInUse != 0 || limits == roomy && s.CachedTokens == 0 || (s.Preemptions > 0) != (limits == tight) {
					t.Errorf("with a cache of %d bytes: %+v", limits.CacheBytes, s)
				}
			}
		})
	}
}

func TestRunningAheadChangesNoAnswer(t *testing.T) {
	inStep := roomy
	inStep.RunAhead = false
	a, b := newRig(t, fastBackend(), roomy), newRig(t, fastBackend(), inStep)
	for seed := range 6 {
		r := Request{Prompt: prompt(seed, 50), MaxTokens: 200, Draw: weft.Draw{Temperature: float32(seed % 3)}, StopIDs: []int32{'e'}}
		if got, want := answer(t, a.submit(t, r)), answer(t, b.submit(t, r)); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestNoStepRunsAheadOfASequenceThatBecomesLong(t *testing.T) {
	m := load(t, "cpu", "phi3-long")
	r := m.start(t, roomy)
	for seed := range 4 {
		request := []Request{{Prompt: prompt(seed, 60+seed), MaxTokens: 20, Draw: weft.Draw{Temperature: 1}}}
		r.wantAnswers(t, request, plainAnswers(t, m, request))
	}
}

func TestDecodeStepIsOneReplayAndAllocatesNothing(t *testing.T) {
	const steps = 400
	r := newRig(t, fastBackend(), roomy)
	request := Request{Prompt: prompt(0, 1), MaxTokens: steps, Draw: weft.Draw{Temperature: 1, TopK: 20}, Private: true}
	answer(t, r.submit(t, request))
	before, err := r.device.Stats()
	check(t, err)
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	answer(t, r.submit(t, request))
	runtime.ReadMemStats(&end)
	after, err := r.device.Stats()
	check(t, err)
	if after.Replays-before.Replays != steps || after.Launches != before.Launches || after.BytesRead-before.BytesRead != 4*steps {
		t.Errorf("%d steps took the device from %+v to %+v; want a replay and one id for each", steps, before, after)
	}
	// What is left is the request itself and the doubling of its slices.
	if n := end.Mallocs - start.Mallocs; n > steps/4 {
		t.Errorf("%d steps made %d allocations", steps, n)
	}
}

func TestLongPromptDoesNotStallAStream(t *testing.T) {
	r := newRig(t, fastBackend(), roomy)
	var steps []Profile
	r.SetProfiler(func(p Profile) { steps = append(steps, p) })
	for _, seq := range r.submitAll(t, []Request{{Prompt: prompt(0, 2), MaxTokens: 60}, {Prompt: prompt(1, 400), MaxTokens: 1}}) {
		answer(t, seq)
	}
	if len(steps) != 60 {
		t.Fatalf("a stream of 60 tokens took %d steps", len(steps))
	}
	for i, p := range steps[1:] {
		if p.Rows > roomy.SharedChunk || i < 20 && p.Sequences != 2 || len(p.Timings) == 0 {
			t.Errorf("step %d has %d rows of %d sequences, and %d timings", i+1, p.Rows, p.Sequences, len(p.Timings))
		}
	}
}

func TestMoreBatchSizesThanGraphs(t *testing.T) {
	limits := roomy
	limits.Batch, limits.LogitRows, limits.Chunk, limits.SharedChunk = 110, 110, 256, 256
	r := newRig(t, fastBackend(), limits)
	var requests []Request
	for i := range limits.Batch {
		requests = append(requests, Request{Prompt: []int32{1, 2}, MaxTokens: 3 + i})
	}
	for range 2 {
		for i, seq := range r.submitAll(t, requests) {
			if got, err := drain(t, seq); err != nil || len(got) != 3+i {
				t.Fatalf("request %d got %d tokens and %v", i, len(got), err)
			}
		}
	}
}

func TestDeviceFaultFailsEveryRequest(t *testing.T) {
	limits := roomy
	limits.Batch = 2
	r := newRig(t, fastBackend(), limits)
	request := Request{Prompt: prompt(0, 5), MaxTokens: 5}
	answer(t, r.submit(t, request))

	cause := fmt.Errorf("an illegal address: %w", weft.ErrDevice)
	r.fault.Store(&cause)
	for _, seq := range r.submitAll(t, slices.Repeat([]Request{request}, 5)) {
		if _, err := drain(t, seq); !errors.Is(err, ErrUnhealthy) || !errors.Is(err, cause) {
			t.Errorf("got %v, want ErrUnhealthy and its cause", err)
		}
	}
	r.fault.Store(nil)
	if _, err := r.Submit(request); !errors.Is(err, cause) || !errors.Is(r.Err(), ErrUnhealthy) || r.Stats().PagesInUse != 0 {
		t.Errorf("afterwards: got %v, the health %v and %+v", err, r.Err(), r.Stats())
	}
}

func TestOutOfMemoryFailsOneStepAlone(t *testing.T) {
	r, request := newRig(t, fastBackend(), roomy), Request{Prompt: prompt(0, 5), MaxTokens: 5}
	r.fault.Store(&weft.ErrOutOfMemory)
	if _, err := drain(t, r.submit(t, request)); !errors.Is(err, weft.ErrOutOfMemory) {
		t.Errorf("got %v, want ErrOutOfMemory", err)
	}
	r.fault.Store(nil)
	if got := answer(t, r.submit(t, request)); len(got) != 5 || r.Err() != nil {
		t.Errorf("afterwards: got %v and the health %v", got, r.Err())
	}
}
