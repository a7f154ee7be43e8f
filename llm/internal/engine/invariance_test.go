package engine

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

var (
	fullLayer     = state.CacheNeed{Shape: state.Shape{KVHeads: 1, HeadDim: 1}}
	windowedLayer = state.CacheNeed{Shape: fullLayer.Shape, Window: 70}
	denseNeeds    = state.Needs{Caches: []state.CacheNeed{fullLayer}}
)

// hashingCosts has pages of one byte.
func hashingCosts(needs state.Needs) state.Costs {
	return state.NewCosts(needs, func(int, int) int64 { return 1 })
}

func startHashing(t *testing.T, needs state.Needs, limits Limits) (*rig, *hashing) {
	layout := hashingCosts(needs).Layout(limits.CacheBytes, limits.Context, max(limits.Slots, limits.Batch))
	executor := newHashing(layout)
	return start(t, executor, layout, limits), executor
}

// startPlain starts the plainest engine for the same kind of device and model as limits are for.
func startPlain(t *testing.T, needs state.Needs, limits Limits) *rig {
	plain := plainest
	plain.CacheBytes, plain.BatchInvariant, plain.ShortContext = 100, limits.BatchInvariant, limits.ShortContext
	r, _ := startHashing(t, needs, plain)
	return r
}

// bitsOf returns all that each sequence of a job is told.
func bitsOf(t *testing.T, job *Job) []string {
	bits := make([]string, len(job.Sequences))
	for _, e := range events(t, job) {
		bits[e.Sequence] += fmt.Sprintln(e.ID, e.Logprob, e.Logits)
	}
	return bits
}

// alone runs each choice of each request by itself, with no prefix cache and its prompt in one step.
func alone(t *testing.T, needs state.Needs, limits Limits, requests []Request) (bits [][]string) {
	r := startPlain(t, needs, limits)
	for _, request := range requests {
		var choices []string
		count := max(request.Choices, 1)
		request.Private, request.Choices = true, 1
		for range count {
			choices = append(choices, bitsOf(t, r.submit(t, request))...)
			request.Seed, request.PromptLogprobs = request.Seed+1, false
		}
		bits = append(bits, choices)
	}
	return bits
}

// invarianceRequests have prompts that begin one another, of lengths around page boundaries. The later ones go on from
// answers, as the next turns of chats do.
func invarianceRequests(t *testing.T, needs state.Needs, limits Limits) (requests []Request) {
	for i := range 48 {
		length := []int{1, 2, 63, 64, 65, 66, 100, 128, 129, 192, 193, 200}[i%12]
		r := Request{
			Prompt: prompt(i%2, length), MaxTokens: 1 + i*37%150, Choices: []int{1, 1, 1, 1, 3}[i%5], Seed: uint64(i),
			Draw: weft.Draw{Temperature: 1}, Logprobs: true, PromptLogprobs: i%7 == 3, Private: i%11 == 5,
		}
		if i%13 == 6 {
			r = Request{Prompt: r.Prompt, Score: true, ScoreFrom: length / 2}
		}
		requests = append(requests, r)
	}
	r := startPlain(t, needs, limits)
	for i, first := range requests[:24] {
		if !first.Score {
			first.Choices, first.PromptLogprobs = 1, false
			next := first
			next.Prompt, next.MaxTokens = slices.Concat(first.Prompt, answer(t, r.submit(t, first)), prompt(i, i%3)), 30
			requests = slices.Insert(requests, len(requests)-i%2*20, next)
		}
	}
	return requests
}

// differing returns how many requests get other bits together than alone.
func differing(t *testing.T, needs state.Needs, limits Limits) (count int, stats Stats) {
	requests := invarianceRequests(t, needs, limits)
	want := alone(t, needs, limits, requests)
	r, _ := startHashing(t, needs, limits)
	for range 2 { // the second time, the cache has what the first left
		for i, job := range r.submitAll(t, requests) {
			if !slices.Equal(bitsOf(t, job), want[i]) {
				count++
			}
		}
	}
	return count, r.Stats()
}

func TestBatchInvariance(t *testing.T) {
	for name, needs := range map[string]state.Needs{
		"dense":        denseNeeds,
		"windowed":     {Caches: []state.CacheNeed{fullLayer, windowedLayer, windowedLayer}},
		"hybrid":       {Caches: denseNeeds.Caches, Slots: []int{1}},
		"no attention": {Slots: []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			wide := withSlots(roomy, 8, 200)
			wide.CacheBytes, wide.BatchInvariant = 2000, true
			tight := withSlots(wide, 8, 10)
			tight.CacheBytes = hashingCosts(needs).Bytes(tight.Context, 1) * 3 / 2
			inStep, long := tight, wide
			inStep.RunAhead, long.ShortContext = false, 150
			for i, limits := range []Limits{wide, tight, inStep, long} {
				count, stats := differing(t, needs, limits)
				preempts := limits == long || limits != wide && needs.Caches != nil
				if count > 0 || limits == wide && stats.CachedTokens < stats.PromptTokens/3 || preempts && stats.Preemptions == 0 {
					t.Errorf("limits %d: %d requests differ; %+v", i, count, stats)
				}
			}
			wide.BatchInvariant = false
			if count, _ := differing(t, needs, wide); count < 24 {
				t.Errorf("without the option, only %d requests differ", count)
			}
		})
	}
}

func TestAnInvariantAnswerGoesOnFromItsOwnPages(t *testing.T) {
	limits := withSlots(roomy, 2, 4)
	limits.Context, limits.CacheBytes, limits.BatchInvariant = 4096, 100, true
	request := Request{Prompt: prompt(0, 10), MaxTokens: 4000, Logprobs: true} // so many events that the job pauses
	r, _ := startHashing(t, denseNeeds, limits)
	rows, job := r.countRows(), r.submit(t, request)
	for r.Stats().Preemptions == 0 {
		runtime.Gosched()
	}
	if got := len(answer(t, job)); got != request.MaxTokens || *rows >= 10+got+int(r.Stats().Preemptions)*weft.PageSize {
		t.Errorf("%d tokens took %d rows", got, *rows)
	}
}

func TestInvariantPromptsAreServedBesideAFullBatch(t *testing.T) {
	limits := cpuLike
	limits.BatchInvariant = true
	s, _ := newStepper(t, limits, endless)
	for range limits.Batch - 3 {
		s.submit(t, endless)
	}
	long := s.submit(t, Request{Prompt: prompt(1, 640), MaxTokens: 1, PromptLogprobs: true})
	s.stepsToToken(long, 3)
	s.stepsToToken(s.submit(t, Request{Prompt: prompt(2, weft.PageSize), MaxTokens: 1}), 3)
}

func TestInvariantAnswersDisplaceNoSnapshot(t *testing.T) {
	limits := withSlots(roomy, 1, 3)
	limits.BatchInvariant = true
	r, _ := startHashing(t, state.Needs{Slots: []int{1}}, limits)
	answer(t, r.submit(t, Request{Prompt: prompt(0, 100), MaxTokens: 5}))
	for seed := range 5 {
		answer(t, r.submit(t, Request{Prompt: prompt(1+seed, 9), MaxTokens: 5}))
	}
	next := r.submit(t, Request{Prompt: prompt(0, 120), MaxTokens: 1})
	if answer(t, next); next.Sequences[0].Cached != weft.PageSize {
		t.Errorf("a longer prompt reused %d tokens", next.Sequences[0].Cached)
	}
}
