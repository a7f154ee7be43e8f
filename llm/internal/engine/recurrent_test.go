package engine

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// convolver is a network of one short convolution and, if it has a cache, attention after it. Its residual stream serves
// as logits, so a state that is off by one token changes what it says.
type convolver struct {
	table, kernel *weft.Tensor
	slot          nn.Slot
	cache         *nn.Cache
	input, mixed  nn.Buffer
}

const convolverWidth = 128

func (c *convolver) Body(p *nn.Pass) {
	p.Do(func(o *weft.Ops) error {
		x, input, mixed := p.Rows(nn.Residual), p.Rows(c.input), p.Rows(c.mixed)
		err := errors.Join(o.Gather(input, c.table, p.Tokens), o.ShortConv(x, input, c.kernel, p.Slot(c.slot), weft.ShortConvOptions{}))
		if c.cache != nil {
			cache, batch := p.Cache(*c.cache)
			err = errors.Join(err, o.Attention(mixed, x, x, x, cache, batch, weft.AttentionOptions{Scale: -0.1}), o.Add(x, x, mixed))
		}
		if p.Picks != nil {
			err = errors.Join(err, o.Gather(p.Final(), x, p.Picks))
		}
		return err
	})
}

func (c *convolver) Head(p *nn.Pass, logits *weft.Tensor) {
	p.Do(func(o *weft.Ops) error { return o.Copy(logits, p.Final(), weft.CopyOptions{}) })
}

func loadConvolver(t *testing.T, attends bool) loaded {
	t.Helper()
	device, err := weft.Open(weft.Options{Backend: "cpu"})
	check(t, err)
	t.Cleanup(func() { check(t, device.Close()) })
	random := rand.New(rand.NewPCG(1, 2))
	randomTensor := func(rows, cols int) *weft.Tensor {
		values := make([]float32, rows*cols)
		for i := range values {
			values[i] = 2*random.Float32() - 1
		}
		tensor, err := device.NewTensor(weft.F32, rows, cols)
		check(t, err)
		check(t, tensor.WriteFloats(values))
		return tensor
	}
	const width, taps = convolverWidth, 8
	model := nn.Build(&checkpoint.Loader{}, &config.Decoder{Hidden: width, Vocab: width}, func(b *nn.Builder) nn.Network {
		c := &convolver{
			table: randomTensor(width, 3*width), kernel: randomTensor(width, taps),
			slot: b.Slot(taps * width), input: b.Buffer("input", 3*width), mixed: b.Buffer("mixed", width),
		}
		if attends {
			c.cache = new(b.Cache(state.CacheNeed{Shape: state.Shape{KVHeads: 4, HeadDim: width / 4}}))
		}
		return c
	})
	return loaded{Model: model, device: device}
}

func withSlots(limits Limits, batch, slots int) Limits {
	limits.Batch, limits.Slots, limits.Retain = batch, slots, state.MaxPages
	return limits
}

func TestSchedulingChangesNoRecurrentAnswer(t *testing.T) {
	for name, attends := range map[string]bool{"hybrid": true, "no attention": false} {
		t.Run(name, func(t *testing.T) {
			m, requests := loadConvolver(t, attends), mixedRequests(36)
			want := plainAnswers(t, m, requests)
			// The next turns follow the whole of an answer, all but its last token, or only the prompt.
			for i, r := range requests[:24] {
				r.Prompt, r.MaxTokens = slices.Concat(r.Prompt, want[i][:max(len(want[i])-i%3, 0)], prompt(i, 3)), 20
				requests = append(requests, r)
			}
			want = append(want, plainAnswers(t, m, requests[len(want):])...)
			tight := withSlots(roomy, 4, 5)
			tight.Context, tight.CacheBytes = 320, m.costs().Bytes(384, 1)
			for _, limits := range []Limits{withSlots(roomy, 8, 200), withSlots(roomy, 1, 1), tight} {
				r := m.start(t, limits)
				r.wantAnswers(t, requests, want)
				s := r.Stats()
				if s.PagesInUse != 0 || limits.Slots == 200 && s.CachedTokens < s.PromptTokens/2 || (s.Preemptions > 0) != (attends && limits == tight) {
					t.Errorf("with %d slots: %+v", limits.Slots, s)
				}
			}
		})
	}
}

func TestTheNextTurnFollowsAStepThatRanAhead(t *testing.T) {
	m := loadConvolver(t, true)
	first := Request{Prompt: prompt(0, 100), MaxTokens: 20, Draw: weft.Draw{Temperature: 1}}
	first.StopIDs = plainAnswers(t, m, []Request{first})[0][10:11]
	said := plainAnswers(t, m, []Request{first})[0]
	withStop := Request{Prompt: slices.Concat(first.Prompt, said, []int32{1}), MaxTokens: 8}
	withoutStop := Request{Prompt: slices.Concat(first.Prompt, said[:len(said)-1], []int32{1, 2}), MaxTokens: 8}
	for _, c := range []struct {
		runAhead bool
		next     Request
		cached   int
	}{{true, withStop, 100 + len(said)}, {true, withoutStop, 100}, {false, withStop, 99 + len(said)}, {false, withoutStop, 99 + len(said)}} {
		limits := withSlots(roomy, 2, 8)
		limits.RunAhead = c.runAhead
		r := m.start(t, limits)
		answer(t, r.submit(t, first))
		job := r.submit(t, c.next)
		got, want := answer(t, job), plainAnswers(t, m, []Request{c.next})[0]
		if cached := job.Sequences[0].Cached; !slices.Equal(got, want) || cached != c.cached {
			t.Errorf("running ahead is %v: got %v from %d cached tokens, want %v from %d", c.runAhead, got, cached, want, c.cached)
		}
	}
}

// countRows adds up the rows of a rig's steps.
func (r *rig) countRows() *int {
	rows := new(int)
	r.SetProfiler(func(p Profile) { *rows += p.Rows })
	return rows
}

func TestChoicesShareARecurrentPrompt(t *testing.T) {
	m := loadConvolver(t, true)
	for _, length := range []int{5, 128, 150} {
		request := Request{Prompt: prompt(0, length), MaxTokens: 6, Choices: 7, Draw: weft.Draw{Temperature: 1}}
		r := m.start(t, withSlots(roomy, 3, 4))
		rows, job := r.countRows(), r.submit(t, request)
		got := make([][]int32, request.Choices)
		for done := false; !done; {
			var events []Event
			events, done, _ = job.Next(t.Context(), nil)
			for _, e := range events {
				if !e.End {
					got[e.Sequence] = append(got[e.Sequence], e.ID)
				}
			}
		}
		if want := length + 7*5; *rows != want {
			t.Errorf("a prompt of %d: the steps had %d rows, want %d", length, *rows, want)
		}
		for choice := range got {
			request.Choices, request.Seed = 1, uint64(choice)
			if want := plainAnswers(t, m, []Request{request})[0]; !slices.Equal(got[choice], want) {
				t.Errorf("a prompt of %d: choice %d is %v, want %v", length, choice, got[choice], want)
			}
		}
	}
}

func TestAPausedSequenceResumesFromItsSnapshot(t *testing.T) {
	m := loadConvolver(t, true)
	request := Request{Prompt: prompt(0, 10), MaxTokens: 300, Logprobs: true, Top: 100} // events so large that the job pauses
	r := m.start(t, withSlots(roomy, 2, 4))
	rows, job := r.countRows(), r.submit(t, request)
	for r.Stats().Preemptions == 0 {
		time.Sleep(time.Millisecond)
	}
	answer(t, r.submit(t, Request{Prompt: prompt(1, 3), MaxTokens: 1}))
	got, want := answer(t, job), plainAnswers(t, m, []Request{request})[0]
	if !slices.Equal(got, want) || *rows != 10+299+3 {
		t.Errorf("in %d rows, got %v, want %v", *rows, got, want)
	}
}

func TestAFailedStepLeavesNoSnapshot(t *testing.T) {
	m := loadConvolver(t, false)
	r, request := m.start(t, withSlots(roomy, 2, 8)), Request{Prompt: prompt(0, 70), MaxTokens: 1}
	answer(t, r.submit(t, request)) // the copy of its state is left for the next step
	r.fault.Store(&weft.ErrOutOfMemory)
	if _, err := drain(t, r.submit(t, Request{Prompt: prompt(1, 5), MaxTokens: 5})); !errors.Is(err, weft.ErrOutOfMemory) {
		t.Errorf("got %v, want ErrOutOfMemory", err)
	}
	r.fault.Store(nil)
	request.MaxTokens = 10
	r.wantAnswers(t, []Request{request}, plainAnswers(t, m, []Request{request}))
}
