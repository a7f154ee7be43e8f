package batcher

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
)

// deviceExecutor runs steps on one device, op by op: they seldom have the same shape twice, so recording would not pay.
type deviceExecutor struct {
	*nn.TextSpace
	device  *weft.Device
	network nn.Network
	results [2]*weft.Readback // for each turn
}

// NewExecutor allocates the working space of a pooled model that is loaded on a device, for steps of up to that many rows
// and texts. It is freed with the device, which must outlive the batcher. group is nil unless the model is one rank's share.
func NewExecutor(device *weft.Device, group *weft.Group, model *nn.Model, rows, texts int) (Executor, error) {
	space, err := nn.NewTextSpace(device, &model.Needs, rows, texts)
	if err != nil {
		return nil, err
	}
	space.Connect(group)
	e := &deviceExecutor{TextSpace: space, device: device, network: model.Network}
	for turn := range e.results {
		if e.results[turn], err = device.NewReadback(texts * model.Needs.Vocab); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (e *deviceExecutor) Launch(turn int, profiled bool) (timings []weft.Timing, err error) {
	pass, err := e.NewPass()
	if err != nil {
		return nil, err
	}
	forward := func(o *weft.Ops) error {
		if err := pass.RunBody(o, e.network); err != nil {
			return err
		}
		return pass.RunHead(o, e.network)
	}
	if profiled {
		timings, err = e.profile(forward)
	} else {
		err = forward(&e.device.Ops)
	}
	if err != nil {
		return nil, err
	}
	return timings, e.results[turn].Start(pass.Logits)
}

func (e *deviceExecutor) profile(forward func(*weft.Ops) error) ([]weft.Timing, error) {
	graph, err := e.device.Record(forward)
	if err != nil {
		return nil, err
	}
	timings, err := graph.Profile()
	return timings, cmp.Or(err, graph.Close())
}

func (e *deviceExecutor) Wait(turn int) ([]float32, error) { return e.results[turn].WaitFloats() }

func (e *deviceExecutor) MemoryInUse() (int64, error) {
	stats, err := e.device.Stats()
	return stats.MemoryInUse, err
}
