package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/modeltest"
	"github.com/weft/weft/internal/tinymodel"
	"github.com/weft/weft/llm/internal/arch"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/sample"
)

var roomy = Limits{Context: 512, Pages: 128, Retain: 128, Batch: 8, Queue: 100, Chunk: 64, SharedChunk: 16, LogitRows: 8, RunAhead: true}

// rig is an engine on the tiny model, whose passes can be held up or made to fail.
type rig struct {
	*Engine
	arch.Network
	device *weft.Device
	gate   sync.Mutex
	fault  atomic.Pointer[error]
}

func (r *rig) Body(o *weft.Ops, s *arch.Step) error {
	r.gate.Lock()
	defer r.gate.Unlock()
	if err := r.fault.Load(); err != nil {
		return *err
	}
	return r.Network.Body(o, s)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, backend string, limits Limits) *rig {
	t.Helper()
	files, err := checkpoint.Open(tinymodel.Chat(), ".")
	check(t, err)
	r := &rig{}
	r.device, err = weft.Open(weft.Options{Backend: backend})
	check(t, err)
	check(t, files.Load(t.Context(), r.device, false, nil, func(l *checkpoint.Loader) { r.Network = arch.Load(l) }))
	r.Engine, err = New(r.device, r, files.Config, limits, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() {
		r.Close()
		check(t, errors.Join(r.device.Close(), files.Close()))
	})
	return r
}

// fastBackend is the last that $WEFT_TEST_BACKEND lists, or else the CPU.
func fastBackend() string {
	backends := modeltest.Backends("cpu")
	return backends[len(backends)-1]
}

func (r *rig) submit(t *testing.T, request Request) *Sequence {
	t.Helper()
	request.Prompt = slices.Clone(request.Prompt)
	q, err := r.Submit(request)
	check(t, err)
	return q
}

// submitAll has the requests queued before any but the first can start.
func (r *rig) submitAll(t *testing.T, requests []Request) (list []*Sequence) {
	t.Helper()
	r.gate.Lock()
	defer r.gate.Unlock()
	for _, request := range requests {
		list = append(list, r.submit(t, request))
	}
	return list
}

func drain(t *testing.T, q *Sequence) (ids []int32, err error) {
	var events []Event
	for done := false; !done; {
		events, done, err = q.Next(t.Context(), events)
		for _, e := range events {
			ids = append(ids, e.ID)
		}
	}
	return ids, err
}

func answer(t *testing.T, q *Sequence) []int32 {
	t.Helper()
	ids, err := drain(t, q)
	check(t, err)
	return ids
}

func prompt(seed, n int) []int32 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, n)
	for i := range list {
		list[i] = random.Int32N(256)
	}
	return list
}

// However the steps are cut, queued ahead, preempted or reused, the answers are those of the plainest schedule.
func TestSchedulingChangesNoAnswer(t *testing.T) {
	var requests []Request
	for i := range 30 {
		r := Request{Prompt: prompt(i%4, []int{1, 60, 64, 65, 128, 140}[i%6]), MaxTokens: 1 + i*7%80, Seed: uint64(i), Logprobs: i%7 == 0}
		if i%2 == 1 {
			r.Draw, r.StopIDs = weft.Draw{Temperature: 1, TopP: 0.9}, []int32{'a', 'e', 'i'}
		}
		if i%8 < 2 {
			r.Penalties = sample.Penalties{Repeat: 1.3}
		}
		requests = append(requests, r)
	}
	plain := newRig(t, "ref", Limits{Context: 512, Pages: 8, Batch: 1, Chunk: 512, SharedChunk: 512, LogitRows: 1})
	var want [][]int32
	stopped := 0
	for _, r := range requests {
		r.Private = true
		if want = append(want, answer(t, plain.submit(t, r))); len(want[len(want)-1]) < r.MaxTokens {
			stopped++
		}
	}
	if stopped < 5 {
		t.Fatalf("only %d answers end early, so hardly a step is dropped", stopped)
	}
	tight := roomy
	tight.Context, tight.Pages, tight.Retain, tight.Chunk = 256, 4, 0, 23
	for _, limits := range []Limits{roomy, tight} {
		r := newRig(t, "ref", limits)
		for i, q := range r.submitAll(t, requests) {
			if got := answer(t, q); !slices.Equal(got, want[i]) {
				t.Errorf("request %d with %d pages: got %v, want %v", i, limits.Pages, got, want[i])
			}
		}
		if s := r.Stats(); s.PagesInUse != 0 || s.CachedTokens == 0 || (s.Preemptions > 0) != (limits == tight) {
			t.Errorf("with %d pages: %+v", limits.Pages, s)
		}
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
	for _, q := range r.submitAll(t, []Request{{Prompt: prompt(0, 2), MaxTokens: 60}, {Prompt: prompt(1, 400), MaxTokens: 1}}) {
		answer(t, q)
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
	limits.Pages = 256
	r := newRig(t, fastBackend(), limits)
	var requests []Request
	for i := range limits.Batch {
		requests = append(requests, Request{Prompt: []int32{1, 2}, MaxTokens: 3 + i})
	}
	for range 2 {
		for i, q := range r.submitAll(t, requests) {
			if got, err := drain(t, q); err != nil || len(got) != 3+i {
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
	for _, q := range r.submitAll(t, slices.Repeat([]Request{request}, 5)) {
		if _, err := drain(t, q); !errors.Is(err, ErrUnhealthy) || !errors.Is(err, cause) {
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
