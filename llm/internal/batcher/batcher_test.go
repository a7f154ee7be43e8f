package batcher

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
)

// fake is an executor whose result for a text is its first id. Each step lasts until the test ends it.
type fake struct {
	next     []float32
	results  [2][]float32
	launched chan []float32
	ends     chan error
}

func (f *fake) Add(text nn.Text) { f.next = append(f.next, float32(text.IDs[0])) }

func (f *fake) Launch(turn int, _ bool) ([]weft.Timing, error) {
	f.results[turn], f.next = f.next, nil
	f.launched <- f.results[turn]
	return nil, nil
}

func (f *fake) Wait(turn int) ([]float32, error) { return f.results[turn], <-f.ends }

func (f *fake) MemoryInUse() (int64, error) { return 7, nil }

type rig struct {
	*testing.T
	*Batcher
	fake *fake
}

func withRig(t *testing.T, limits Limits, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{launched: make(chan []float32, 100), ends: make(chan error)}
		b := New(f, limits, slog.New(slog.DiscardHandler))
		defer b.Close()
		defer close(f.ends)
		test(rig{t, b, f})
	})
}

// call submits texts that have those lengths, and ids that count from first. Its outcome comes on the channel.
func (r rig) call(ctx context.Context, first int32, lengths ...int) chan error {
	var texts []nn.Text
	for i, length := range lengths {
		texts = append(texts, nn.Text{IDs: slices.Repeat([]int32{first + int32(i)}, length)})
	}
	outcome := make(chan error, 1)
	go func() {
		outcome <- r.Batcher.Run(ctx, texts, func(index int, result []float32) error {
			if !slices.Equal(result, []float32{float32(texts[index].IDs[0])}) {
				return errors.New("it was given another text's result")
			}
			return nil
		})
	}()
	synctest.Wait()
	return outcome
}

func (r rig) endStep(err error) {
	r.fake.ends <- err
	synctest.Wait()
}

// wantStep requires that one step was launched since the last look, with those texts, or none if none is given.
func (r rig) wantStep(texts ...float32) {
	r.Helper()
	var got []float32
	if len(r.fake.launched) > 0 {
		got = <-r.fake.launched
	}
	if !slices.Equal(got, texts) || len(r.fake.launched) > 0 {
		r.Fatalf("the step has the texts %v, and %d more were launched; want %v", got, len(r.fake.launched), texts)
	}
}

func (r rig) wantOutcome(outcome chan error, want error) {
	r.Helper()
	synctest.Wait()
	if len(outcome) == 0 {
		r.Fatalf("the call has not ended; want the outcome %v", want)
	}
	if err := <-outcome; !errors.Is(err, want) {
		r.Fatalf("the outcome is %v, want %v", err, want)
	}
}

func TestCallsTakeTurnsInAStep(t *testing.T) {
	withRig(t, Limits{Rows: 10, Texts: 4, Calls: 9}, func(r rig) {
		large := r.call(r.Context(), 100, 5, 5, 3, 3, 30, 1, 1, 1, 1, 1)
		r.wantStep(100, 101) // at once
		small, other := r.call(r.Context(), 200, 2), r.call(r.Context(), 300, 2, 2)
		if s := r.Stats(); s.Running != 1 || s.Queued != 2 {
			r.Errorf("got %+v, want one call running and two queued", s)
		}
		r.endStep(nil)
		r.wantStep(102, 200, 300, 103)
		r.endStep(nil)
		r.wantOutcome(small, nil)
		r.wantStep(301)
		r.endStep(nil)
		r.wantOutcome(other, nil)
		for _, texts := range [][]float32{{104}, {105, 106, 107, 108}, {109}} {
			r.wantStep(texts...)
			r.endStep(nil)
		}
		r.wantOutcome(large, nil)
		if got, want := r.Stats(), (engine.Stats{Requests: 3, Steps: 6, PromptTokens: 57, DeviceBytes: 7}); got != want {
			r.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestRunningAheadKeepsTwoStepsInFlight(t *testing.T) {
	withRig(t, Limits{Rows: 1, Texts: 1, Calls: 9, RunAhead: true}, func(r rig) {
		outcome := r.call(r.Context(), 1, 1, 1, 1)
		<-r.fake.launched
		r.wantStep(2)
		r.endStep(nil)
		r.wantStep(3)
		r.endStep(nil)
		r.endStep(nil)
		r.wantOutcome(outcome, nil)
	})
}

func TestACancelledCallLeavesAtOnce(t *testing.T) {
	withRig(t, Limits{Rows: 1, Texts: 1, Calls: 2}, func(r rig) {
		ctx, cancel := context.WithCancel(r.Context())
		running, queued := r.call(ctx, 1, 1, 1), r.call(ctx, 10, 1)
		r.wantStep(1)
		r.wantOutcome(r.call(r.Context(), 20, 1), engine.ErrBusy)
		cancel()
		r.wantOutcome(running, context.Canceled)
		r.wantOutcome(queued, context.Canceled)
		next := r.call(r.Context(), 30, 1)
		r.endStep(nil)
		r.wantStep(30)
		r.endStep(nil)
		r.wantOutcome(next, nil)
		if s := r.Stats(); s.Running != 0 || s.Queued != 0 || s.Rejected != 1 {
			r.Errorf("got %+v", s)
		}
	})
}

func TestOnlyALackOfMemoryLeavesTheModelHealthy(t *testing.T) {
	withRig(t, Limits{Rows: 1, Texts: 1, Calls: 9}, func(r rig) {
		first, second, third := r.call(r.Context(), 1, 1), r.call(r.Context(), 2, 1), r.call(r.Context(), 3, 1)
		r.endStep(weft.ErrOutOfMemory)
		r.wantOutcome(first, weft.ErrOutOfMemory)
		if err := r.Err(); err != nil {
			r.Fatal(err)
		}
		r.endStep(weft.ErrDevice)
		r.wantOutcome(second, weft.ErrDevice)
		r.wantOutcome(third, engine.ErrUnhealthy)
		r.wantOutcome(r.call(r.Context(), 4, 1), engine.ErrUnhealthy)
	})
}

func TestCloseFailsWhatIsLeftAndWaitsForTheStep(t *testing.T) {
	withRig(t, Limits{Rows: 1, Texts: 1, Calls: 9}, func(r rig) {
		running, closed := r.call(r.Context(), 1, 1, 1), make(chan error, 1)
		r.wantStep(1)
		go func() {
			r.Close()
			closed <- nil
		}()
		r.wantOutcome(running, engine.ErrClosed)
		if len(closed) > 0 {
			r.Fatal("Close returned during a step")
		}
		r.endStep(nil)
		r.wantOutcome(closed, nil)
		r.wantStep()
		r.wantOutcome(r.call(r.Context(), 4, 1), engine.ErrClosed)
	})
}
