package engine

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/weft/weft"
)

// stepper runs an engine one step at a time.
type stepper struct {
	*rig
	t            *testing.T
	began, leave chan struct{}
}

// newStepper returns once the first step of a request has begun.
func newStepper(t *testing.T, limits Limits, first Request) (*stepper, *Job) {
	s := &stepper{rig: newRig(t, "cpu", limits), t: t, began: make(chan struct{}), leave: make(chan struct{})}
	s.SetProfiler(func(Profile) {
		for _, c := range []chan struct{}{s.began, s.leave} {
			select {
			case c <- struct{}{}:
			case <-t.Context().Done():
			}
		}
	})
	job := s.submit(t, first)
	<-s.began
	return s, job
}

// step finishes the step that has begun, and returns once the next has.
func (s *stepper) step() {
	<-s.leave
	<-s.began
}

// stepsToToken counts the step that is under way too. Some other request must outlast them.
func (s *stepper) stepsToToken(job *Job, most int) (steps int) {
	for hasEvents := false; !hasEvents; steps++ {
		if steps == most {
			s.t.Fatalf("no token after %d steps: %+v", steps, s.Stats())
		}
		s.step()
		job.mu.Lock()
		hasEvents = len(job.events) > 0
		job.mu.Unlock()
	}
	return steps
}

var (
	cpuLike = Limits{Context: 4096, CacheBytes: 16 << 20, Batch: 32, Queue: 1000, Chunk: 256, SharedChunk: 96, LogitRows: 128}
	endless = Request{Prompt: prompt(0, 2), MaxTokens: 4000}
)

func TestShortRequestOvertakesLongPrompts(t *testing.T) {
	for _, decoding := range []int{0, 1, 28} {
		s, _ := newStepper(t, cpuLike, Request{Prompt: prompt(1, 4000), MaxTokens: 9})
		for range decoding {
			s.stepsToToken(s.submit(t, endless), 3)
		}
		for seed := range 40 { // more than there are places
			s.submit(t, Request{Prompt: prompt(2+seed, 3000), MaxTokens: 9})
		}
		for _, length := range []int{3, weft.PageSize} {
			s.stepsToToken(s.submit(t, Request{Prompt: prompt(99, length), MaxTokens: 1}), 3)
		}
	}
}

func TestOnlyTheNewPartOfAPromptCountsAsItsLength(t *testing.T) {
	history := prompt(1, 1024)
	s, first := newStepper(t, cpuLike, Request{Prompt: history, MaxTokens: 100})
	s.stepsToToken(first, 5)
	s.submit(t, Request{Prompt: prompt(2, 1500), MaxTokens: 9})
	s.step()
	s.stepsToToken(s.submit(t, Request{Prompt: slices.Concat(history, prompt(3, 20)), MaxTokens: 1}), 3)
}

func TestLongPromptsFinishUnderAFloodOfShortOnes(t *testing.T) {
	s, _ := newStepper(t, cpuLike, endless)
	long := []*Job{s.submit(t, Request{Prompt: prompt(1, 600), MaxTokens: 1}), s.submit(t, Request{Prompt: prompt(2, 600), MaxTokens: 1})}
	for seed := range 400 {
		s.submit(t, Request{Prompt: prompt(3+seed, 40), MaxTokens: 1})
	}
	for _, job := range long {
		s.stepsToToken(job, 4*600/(cpuLike.SharedChunk-4)+3)
	}
	if s.Stats().Queued == 0 {
		t.Error("the flood ended first")
	}
}

func TestChoicesMakeWayForOtherRequests(t *testing.T) {
	many := endless
	many.Choices = 128
	fewPages := cpuLike
	fewPages.Context = 1024
	fewPages.CacheBytes = load(t, "cpu", "").costs().Bytes(1024, 1)
	for name, limits := range map[string]Limits{"places": cpuLike, "pages": fewPages} {
		t.Run(name, func(t *testing.T) {
			many.MaxTokens = limits.Context - len(many.Prompt)
			s, _ := newStepper(t, limits, many)
			s.step()
			before := s.Stats()
			if before.Running < min(limits.Batch, before.Pages/2) {
				t.Errorf("on its own it has only %d places", before.Running)
			}
			for seed := range 3 {
				s.stepsToToken(s.submit(t, Request{Prompt: prompt(seed, 70), MaxTokens: 200}), 3)
			}
			if s.Stats().Preemptions == 0 {
				t.Error("nothing had to make way")
			}
		})
	}
}

// answers returns the ids of each of a job's sequences.
func answers(t *testing.T, job *Job) [][]int32 {
	ids := make([][]int32, len(job.Sequences))
	for done := false; !done; {
		events, isLast, err := job.Next(t.Context(), nil)
		check(t, err)
		for _, e := range events {
			if !e.End && !e.InPrompt {
				ids[e.Sequence] = append(ids[e.Sequence], e.ID)
			}
		}
		done = isLast
	}
	return ids
}

func TestAPromptIsComputedOnceForAllItsChoices(t *testing.T) {
	const choices, tokens = 20, 5
	for _, length := range []int{1, 30, 64, 100, 128} {
		r := newRig(t, fastBackend(), roomy)
		rows := 0
		r.SetProfiler(func(p Profile) { rows += p.Rows })
		answers(t, r.submit(t, Request{Prompt: prompt(0, length), Choices: choices, MaxTokens: tokens}))
		if s := r.Stats(); rows != length+choices*(tokens-1) || s.PromptTokens != int64(length) {
			t.Errorf("a prompt of %d tokens took %d rows: %+v", length, rows, s)
		}
	}
}

// Choices that are copied, displaced and preempted still get the answers that their seeds give alone.
func TestSharingPlacesChangesNoAnswer(t *testing.T) {
	for _, toy := range []string{"", "gemma3"} {
		m, random := load(t, "ref", toy), rand.New(rand.NewPCG(1, 2))
		requests := mixedRequests(12)
		var singles []Request
		for i := range requests {
			r := &requests[i]
			r.Choices, r.Draw.Temperature, r.PromptLogprobs = 1+random.IntN(9), 1, i%5 == 0
			for choice := range r.Choices {
				single := *r
				single.Choices, single.PromptLogprobs, single.Seed = 1, false, r.Seed+uint64(choice)
				singles = append(singles, single)
			}
		}
		want := plainAnswers(t, m, singles)
		tight := roomy
		tight.Context, tight.Retain = 320, 0
		tight.CacheBytes = m.costs().Bytes(tight.Context, 1) + 3*m.costs().BlockBytes()
		for _, limits := range []Limits{roomy, tight} {
			r := m.start(t, limits)
			var got [][]int32
			for _, job := range r.submitAll(t, requests) {
				got = append(got, answers(t, job)...)
			}
			if s := r.Stats(); !slices.EqualFunc(got, want, slices.Equal) || s.PagesInUse != 0 {
				t.Errorf("%q with a cache of %d bytes: %+v\ngot  %v\nwant %v", toy, limits.CacheBytes, s, got, want)
			}
		}
	}
}

func TestAJobThatIsNotReadIsPausedAndResumed(t *testing.T) {
	limits := roomy
	limits.Batch = 1
	r := newRig(t, "cpu", limits)
	request := Request{Prompt: prompt(0, 2), MaxTokens: 500, Logprobs: true, Top: 100}
	job := r.submit(t, request)
	for !job.paused.Load() {
		runtime.Gosched()
	}
	want := answer(t, r.submit(t, request)) // in its place
	if s := r.Stats(); s.Running != 0 || s.Queued != 1 || s.GeneratedTokens > 700 {
		t.Errorf("while nobody reads: %+v", s)
	}
	if got := answer(t, job); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestJobsTakeTurnsAtASinglePlace(t *testing.T) {
	limits := cpuLike
	limits.Batch = 1
	s, _ := newStepper(t, limits, Request{Prompt: prompt(0, 2), Choices: 100, MaxTokens: 5})
	s.stepsToToken(s.submit(t, Request{Prompt: prompt(1, 3), MaxTokens: 2}), 2*5+1)
}

func TestAllChoicesOfAShortRequestOvertake(t *testing.T) {
	s, _ := newStepper(t, cpuLike, Request{Prompt: prompt(1, 4000), MaxTokens: 1})
	s.submit(t, Request{Prompt: prompt(2, 4000), MaxTokens: 1})
	s.stepsToToken(s.submit(t, Request{Prompt: prompt(3, 3), Choices: 4, MaxTokens: 50}), 3)
	if running := s.Stats().Running; running != 5 {
		t.Errorf("%d sequences run", running)
	}
}

func TestJobsThatCannotShareTheCacheRunAtFullWidth(t *testing.T) {
	m, limits := load(t, "cpu", ""), cpuLike
	limits.Context, limits.Batch = 1536, 8
	limits.CacheBytes = m.costs().Bytes(limits.Context, 1)
	r := m.start(t, limits)
	for _, job := range r.submitAll(t, []Request{
		{Prompt: prompt(1, 800), Choices: 32, MaxTokens: 20}, {Prompt: prompt(2, 800), Choices: 32, MaxTokens: 20},
	}) {
		answers(t, job)
	}
	if s := r.Stats(); s.Steps > 64*20/3 {
		t.Errorf("the choices ran fewer than three at a time: %+v", s)
	}
}

func TestJobsOfManyChoicesLeaveRoomInTheQueue(t *testing.T) {
	s, _ := newStepper(t, cpuLike, endless)
	several := endless
	several.Choices = 2
	for s.Admits(several.Choices) == nil {
		s.submit(t, several)
	}
	s.submit(t, endless)
	s.submit(t, endless)
}
