package cluster

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
)

// gpu stands in for the executor of a GPU, whose collectives the leader cannot see.
type gpu struct {
	engine.Executor
	launch, wait func() error
}

func (g gpu) Launch(*engine.Plan) error               { return g.launch() }
func (g gpu) Wait(*engine.Plan) (engine.Drawn, error) { return engine.Drawn{}, g.wait() }

// The clock of these tests is synctest's, so the times that they check are those of the design, and not of the machine.
func TestAStepOnGPUsFailsWithinTheTimeout(t *testing.T) {
	const timeout = 30 * time.Second
	for name, c := range map[string]struct {
		launch, wait string // what rank 2 does there
		want         string
		within       time.Duration
	}{
		"a launch that hangs": {launch: "hang", want: "rank 2 (GPU 2) has stalled", within: timeout},
		"a GPU that hangs":    {wait: "hang", want: "the GPU of rank 0 or rank 1 (GPU 1) or rank 2 (GPU 2) has stalled", within: timeout},
		"no memory":           {launch: "fail", want: "rank 2 (GPU 2) failed: out of memory", within: time.Second},
		"a fault":             {wait: "fail", want: "rank 2 (GPU 2) failed: out of memory", within: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := NewLeader(Hello{Ranks: 3}, Terms{Timeout: timeout}, slog.New(slog.DiscardHandler))
				act := map[string]func() error{
					"":     func() error { return nil },
					"fail": func() error { return weft.ErrOutOfMemory },
					"hang": func() error { <-l.life.Done(); return nil }, // as a step that is aborted does
				}
				ended := make(chan error, 2)
				for rank, device := range map[int]gpu{1: {launch: act[""], wait: act["hang"]}, 2: {launch: act[c.launch], wait: act[c.wait]}} {
					w, err := l.Local(t.Context(), rank, "GPU "+string(rune('0'+rank)))
					if err != nil {
						t.Fatal(err)
					}
					go func() { ended <- w.Run(func(context.Context) error { return w.FollowEngine(device) }) }()
				}
				time.Sleep(time.Hour + time.Second)
				if err := l.Err(); err != nil {
					t.Fatalf("an idle group has failed: %v", err)
				}

				leader, plan, start := l.LeadEngine(gpu{launch: act[""], wait: act["hang"]}, true), &engine.Plan{}, time.Now()
				if err := leader.Launch(plan); err != nil {
					t.Fatal(err)
				}
				_, err := leader.Wait(plan)
				if took := time.Since(start); took > c.within || c.within == timeout && took < timeout*9/10 {
					t.Errorf("it took %v; want about %v", took, c.within)
				}
				if errors.Is(err, weft.ErrOutOfMemory) { // the scheduler would go on after that
					t.Errorf("%v matches ErrOutOfMemory", err)
				}
				for _, err := range []error{err, <-ended, <-ended} {
					if !errors.Is(err, weft.ErrDevice) || !strings.Contains(err.Error(), c.want) {
						t.Errorf("got %v; want %q", err, c.want)
					}
				}
				l.Close(nil)
			})
		})
	}
}
