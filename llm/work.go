package llm

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/batcher"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/cluster"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/state"
)

// Work runs a rank of a model whose leader is another process: see [Group]. With several Group.GPUs it runs that rank and
// the ones after it. name is found as by [Open], and must be the leader's model in the same format and quantisation.
//
// It returns nil when the leader closes the model, and otherwise why the group has failed, or ctx's error. Of opt it uses
// Group, Backend, GPU, Threads, Hub and Logger. The leader's options settle the rest.
func Work(ctx context.Context, name string, rank int, opt Options) error {
	g := opt.Group
	if err := opt.checkGroup(); err != nil {
		return err
	}
	if last := rank + g.local() - 1; rank < 1 || last >= g.ranks() {
		return invalid("a worker cannot have %s: the group has %d, of which 0 is the leader", rankRange(rank, last), g.ranks())
	}
	opt = Options{Group: g, Backend: opt.Backend, GPU: opt.GPU, Threads: opt.Threads, Hub: opt.Hub, Logger: opt.Logger, NoTokenizer: true}
	devices, err := openDevices(ctx, opt)
	if err != nil {
		return err
	}
	s, err := download(ctx, name, opt, func(Info) error { return nil }) // the leader may name a pooling that the files lack
	if err != nil {
		closeDevices(devices)
		return err
	}
	// A rank that is refused must not leave the process's others waiting.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var working sync.WaitGroup
	for i, device := range devices {
		w := &worker{device: device, source: s, share: g.share(rank + i), log: opt.logger()}
		working.Go(func() {
			defer w.close()
			if err := w.joinAndRun(ctx, g); err != nil {
				stop(s.fail(err))
			}
		})
	}
	working.Wait()
	return context.Cause(ctx)
}

func rankRange(first, last int) string {
	if first == last {
		return fmt.Sprint("rank ", first)
	}
	return fmt.Sprintf("ranks %d to %d", first, last)
}

// worker is a rank other than the leader.
type worker struct {
	device rankDevice
	source source
	share  checkpoint.Share
	log    *slog.Logger

	files *checkpoint.Checkpoint // nil until they are first surveyed
}

func (w *worker) close() {
	_ = w.device.Close() // a fault has been reported by a step
	if w.files != nil {
		_ = w.files.Close() // they were only read
	}
}

func (w *worker) survey(ctx context.Context, pooling string) (found surveyed, err error) {
	if w.files == nil {
		if w.files, err = checkpoint.Open(w.source.fsys, w.source.path); err != nil {
			return found, err
		}
	}
	return survey(ctx, w.files, w.share, Options{Pooling: pooling})
}

// joinAndRun is run for a worker whose leader is another process.
func (w *worker) joinAndRun(ctx context.Context, g *Group) error {
	if _, err := w.survey(ctx, ""); err != nil { // a leader would refuse this model too, and never listen
		return err
	}
	self, err := w.device.hello(w.share, w.source, w.files)
	if err != nil {
		return err
	}
	hold, err := cluster.Dial(ctx, g.address(), self, g.joinTimeout(), w.log)
	if err != nil {
		return err
	}
	w.log.Info("joined the leader", "rank", w.share.Rank, "address", g.Leader)
	return w.run(hold)
}

// run loads the worker's share and runs the leader's steps, until the group ends.
func (w *worker) run(hold *cluster.Worker) error {
	return hold.Run(func(ctx context.Context) error {
		found, err := w.survey(ctx, hold.Terms.Pooling)
		if err != nil {
			return err
		}
		if err := w.adopt(hold.Terms); err != nil {
			return err
		}
		group, err := hold.Join(w.device.Device)
		if err != nil {
			return err
		}
		return w.loadAndFollow(ctx, hold, group, found)
	})
}

// adopt takes on the leader's options. The device was opened before they were known, to show early that there is one.
func (w *worker) adopt(terms cluster.Terms) error {
	w.files.NoFP8Products = terms.NoFP8Products
	if w.device.options.BatchInvariant == terms.BatchInvariant {
		return nil
	}
	w.device.options.BatchInvariant = terms.BatchInvariant
	reopened, err := weft.Open(w.device.options)
	if err != nil {
		return err
	}
	first := w.device.Device
	w.device.Device = reopened
	return first.Close()
}

func (w *worker) loadAndFollow(ctx context.Context, hold *cluster.Worker, group *weft.Group, found surveyed) error {
	var room cluster.Room
	report := func() (err error) {
		if room, err = w.device.room(found.own.usage.Bytes); err != nil {
			return err
		}
		return hold.Report(room)
	}
	if err := report(); err != nil {
		return err
	}
	if err := hold.AwaitLoad(); err != nil {
		return err
	}
	model, err := found.loadWeights(ctx, w.files, w.device.Device, room.Device)
	if err != nil {
		return err
	}
	if err := report(); err != nil {
		return err
	}
	start, err := hold.AwaitStart()
	if err != nil {
		return err
	}

	var follow func() error
	if device := w.device.Device; found.settings.Head == nil {
		var e engine.Executor
		e, err = engine.NewExecutor(device, group, model, start.Limits.Layout(state.CostsOn(device, model.Needs.State, hold.Terms.FP8Cache)), start.Limits)
		follow = func() error { return hold.FollowEngine(e) }
	} else {
		var e batcher.Executor
		e, err = batcher.NewExecutor(device, group, model, start.Rows, start.Texts)
		follow = func() error { return hold.FollowBatcher(e) }
	}
	if err != nil {
		return err
	}
	if err := report(); err != nil {
		return err
	}
	w.log.Info("share loaded", "rank", w.share.Rank, "model", w.source.name, "backend", room.Device.Backend, "device", room.Device.Name,
		"weights", size(room.WeightBytes))
	return follow()
}
