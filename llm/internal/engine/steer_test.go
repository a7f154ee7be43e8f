package engine

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/llm/internal/sample"
)

// residueGuide allows the ids that leave the same remainder by 5 as the sum of the answer, but any at every third token.
type residueGuide struct {
	sum, taken int
	failAt     int // unless 0
}

var errGuide = errors.New("the guide failed")

func (g *residueGuide) allows(id int) bool { return g.taken%3 == 2 || id%5 == g.sum%5 }

func (g *residueGuide) Allow(mask []uint32) (bool, error) {
	if g.failAt > 0 && g.taken == g.failAt {
		return false, errGuide
	}
	clear(mask)
	if g.taken%3 == 2 {
		return false, nil
	}
	for id := range 32 * len(mask) {
		if g.allows(id) {
			mask[id/32] |= 1 << (id % 32)
		}
	}
	return true, nil
}

func (g *residueGuide) Take(id int32) error {
	g.sum, g.taken = g.sum+int(id), g.taken+1
	return nil
}

func events(t *testing.T, job *Job) (all []Event) {
	t.Helper()
	for done := false; !done; {
		next, last, err := job.Next(t.Context(), nil)
		check(t, err)
		all, done = append(all, next...), last
	}
	return slices.DeleteFunc(all, func(e Event) bool { return e.End })
}

// adjusted works out for itself what the logits that follow some tokens are drawn from.
func adjusted(logits []float32, r Request, tokens []int32, guide *residueGuide) []float32 {
	out, p := slices.Clone(logits), r.Penalties
	for id := range out {
		repeat, penalty := float32(1), float32(0)
		if p.Repeat != 0 && slices.Contains(tokens, int32(id)) {
			repeat = p.Repeat
		}
		answer := slices.Clone(tokens[len(r.Prompt):])
		if uses := len(slices.DeleteFunc(answer, func(other int32) bool { return other != int32(id) })); uses > 0 {
			penalty = p.Presence + p.Frequency*float32(uses)
		}
		if out[id] = cpuref.Penalize(out[id], p.Bias[int32(id)], repeat, penalty); r.NewGuide != nil && !guide.allows(id) {
			out[id] = float32(math.Inf(-1))
		}
	}
	return out
}

// Every kind of request shares a batch that runs ahead, and each token is checked against the logits of the finished text.
func TestSteeredDrawsAndScoresFollowTheLogits(t *testing.T) {
	const slack = 0.05 // a GPU rounds a step otherwise than a whole text
	r := newRig(t, fastBackend(), roomy)
	var requests []Request
	for i := range 16 {
		request := Request{Prompt: prompt(i, 3+i), MaxTokens: 10 + i, Logprobs: i&1 != 0, Top: i % 4, PromptLogprobs: i%5 == 1}
		if i&2 != 0 || i > 11 {
			request.NewGuide = func() Guide { return &residueGuide{} }
		}
		if i&4 != 0 {
			request.Penalties = sample.Penalties{Repeat: float32(i % 3), Presence: 1, Frequency: 0.5, Bias: map[int32]float32{7: 3, 8: -2}}
		}
		requests = append(requests, request)
	}
	var answers [][]Event
	for _, job := range r.submitAll(t, requests) {
		answers = append(answers, events(t, job))
	}

	for i, request := range requests {
		tokens := slices.Clone(request.Prompt)
		for _, e := range answers[i] {
			if !e.InPrompt {
				tokens = append(tokens, e.ID)
			}
		}
		if scored := len(answers[i]) - request.MaxTokens; request.PromptLogprobs && scored != len(request.Prompt)-1 {
			t.Fatalf("request %d: %d tokens of the prompt were scored", i, scored)
		}
		rows := events(t, r.submit(t, Request{Prompt: tokens[:len(tokens)-1], Score: true, Private: true}))
		guide := &residueGuide{}
		for n, e := range answers[i] {
			position := len(tokens) - len(answers[i]) + n
			logits := rows[position-1].Logits
			if !e.InPrompt {
				from := adjusted(logits, request, tokens[:position], guide)
				if from[e.ID] < slices.Max(from)-slack {
					t.Errorf("request %d, position %d: drew %d, want %d", i, position, e.ID, cpuref.Argmax(from))
				}
				check(t, guide.Take(e.ID))
			}
			if !request.Logprobs && !e.InPrompt {
				continue
			}
			want, _ := cpuref.Logprobs(logits, tokens[position], request.Top)
			got := []float64{e.Logprob}
			for _, other := range e.Top {
				got = append(got, other.Logprob)
			}
			if !slices.EqualFunc(got, want, func(g float64, w float32) bool { return math.Abs(g-float64(w)) < slack }) {
				t.Errorf("request %d, position %d: got the log-probabilities %v, want %v", i, position, got, want)
			}
		}
	}
}

func TestAGuidesFailureEndsItsJobAlone(t *testing.T) {
	r := newRig(t, fastBackend(), roomy)
	allowsOne := func() Guide { return &residueGuide{sum: 1} }
	onlyForbidden := map[int32]float32{}
	for id := range r.Vocabulary() {
		onlyForbidden[int32(id)] = float32(math.Inf(-1))
	}
	delete(onlyForbidden, 2)
	jobs := r.submitAll(t, []Request{
		{Prompt: prompt(1, 5), MaxTokens: 20, NewGuide: func() Guide { return &residueGuide{failAt: 4} }},
		{Prompt: prompt(2, 5), MaxTokens: 20, NewGuide: allowsOne, Penalties: sample.Penalties{Bias: onlyForbidden}},
		{Prompt: prompt(3, 5), MaxTokens: 20, Draw: weft.Draw{Temperature: 1}},
	})
	if ids, err := drain(t, jobs[0]); len(ids) != 4 || !errors.Is(err, errGuide) {
		t.Errorf("a guide that fails: got %v and %v", ids, err)
	}
	if ids, err := drain(t, jobs[1]); len(ids) != 0 || !errors.Is(err, errNothingAllowed) {
		t.Errorf("a bias against all that the guide allows: got %v and %v", ids, err)
	}
	if ids := answer(t, jobs[2]); len(ids) != 20 {
		t.Errorf("another request: got %v", ids)
	}
}

// orderOfCalls notes when the halves of steps are queued and waited for.
type orderOfCalls struct {
	Executor
	calls []byte
}

func (o *orderOfCalls) Launch(plan *Plan) error {
	o.calls = append(o.calls, 'L')
	return o.Executor.Launch(plan)
}

func (o *orderOfCalls) Draw(plan *Plan) error {
	o.calls = append(o.calls, 'D')
	return o.Executor.Draw(plan)
}

func (o *orderOfCalls) Wait(plan *Plan) (Drawn, error) {
	o.calls = append(o.calls, 'W')
	return o.Executor.Wait(plan)
}

func TestASteeredStepIsQueuedBeforeTheLastIsWaitedFor(t *testing.T) {
	m := load(t, "cpu", "")
	order := &orderOfCalls{Executor: m.executor(t, roomy)}
	r := start(t, order, m.layout(roomy), roomy)
	answer(t, r.submit(t, Request{Prompt: prompt(0, 9), MaxTokens: 5, Logprobs: true, NewGuide: func() Guide { return &residueGuide{} }}))
	r.Close()
	if got, want := string(order.calls), "LD"+"LWD"+"LWD"+"LWD"+"LWD"+"W"; got != want {
		t.Errorf("got the calls %s, want %s", got, want)
	}
}

// stuckGuide takes a while over every mask, and does not finish its third until it is let go.
type stuckGuide struct {
	residueGuide
	letGo chan struct{}
}

func (g *stuckGuide) Allow(mask []uint32) (bool, error) {
	if time.Sleep(time.Millisecond); g.taken == 2 {
		<-g.letGo
	}
	return g.residueGuide.Allow(mask)
}

func TestASlowGuideHoldsUpNobodyElse(t *testing.T) {
	limits := roomy
	limits.SlowMask = time.Microsecond
	r, letGo := newRig(t, "cpu", limits), make(chan struct{})
	quick := Request{Prompt: prompt(1, 5), MaxTokens: 30, NewGuide: func() Guide { return &residueGuide{} }}
	slow := quick
	slow.NewGuide = func() Guide { return &stuckGuide{letGo: letGo} }
	jobs := r.submitAll(t, []Request{{Prompt: prompt(2, 5), MaxTokens: 400}, slow})
	if ids := answer(t, jobs[0]); len(ids) != 400 {
		t.Errorf("the other request got %d tokens", len(ids))
	}
	close(letGo)
	if got, want := answer(t, jobs[1]), answer(t, r.submit(t, quick)); !slices.Equal(got, want) {
		t.Errorf("the slow request got %v, want %v", got, want)
	}
}

func TestSittingOutChangesNoAnswer(t *testing.T) {
	for _, toy := range []string{"gemma3", "qwen3.5"} {
		m, requests := load(t, "cpu", toy), mixedRequests(12)
		for i := range requests[:8] {
			requests[i].NewGuide = func() Guide { return &residueGuide{} }
		}
		tight := roomy
		tight.SlowMask, tight.Context, tight.Retain = time.Nanosecond, 320, 0
		tight.CacheBytes = m.costs().Bytes(tight.Context, 1) + m.costs().BlockBytes()
		m.start(t, tight).wantAnswers(t, requests, plainAnswers(t, m, requests))
	}
}
