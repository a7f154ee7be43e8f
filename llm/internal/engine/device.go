package engine

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// maxGraphs bounds the recorded decode steps, of which there is one for each number of rows, steered or not.
const maxGraphs = 96

// deviceExecutor runs plans on one device.
type deviceExecutor struct {
	device  *weft.Device
	network nn.Network
	space   *nn.Workspace
	drawer  *drawer

	recorded []*pass   // the most recently used last
	latest   *pass     // of the last step launched
	final    []float32 // what Final returns
}

// pass is the way to run steps of one shape.
type pass struct {
	*nn.Pass
	rows    int
	steered bool        // it ends at the logits
	graph   *weft.Graph // nil unless it is recorded
}

// NewExecutor allocates the cache and the working space of a model that is loaded on a device. They are freed with the
// device, which must outlive the engine.
func NewExecutor(device *weft.Device, model *nn.Model, layout state.Layout, limits Limits) (Executor, error) {
	e := &deviceExecutor{device: device, network: model.Network, final: make([]float32, model.Needs.Width())}
	var err error
	if e.space, err = nn.NewWorkspace(device, &model.Needs, layout, limits.StepSize()); err != nil {
		return nil, err
	}
	if e.drawer, err = newDrawer(device, limits.LogitRows); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *deviceExecutor) Launch(plan *Plan) error {
	p, err := e.prepare(plan)
	switch {
	case err != nil:
	case plan.Final != nil:
		err = e.head(&e.device.Ops, p)
	case p.graph != nil:
		err = p.graph.Replay()
	default:
		err = e.forward(&e.device.Ops, p)
	}
	if err != nil {
		return err
	}
	return e.startReadback(plan, p)
}

func (e *deviceExecutor) Profile(plan *Plan) (timings []weft.Timing, err error) {
	p, err := e.prepare(plan)
	if err != nil {
		return nil, err
	}
	graph := p.graph
	if graph == nil {
		if graph, err = e.record(p); err != nil {
			return nil, err
		}
		defer func() { err = cmp.Or(err, graph.Close()) }()
	}
	if timings, err = graph.Profile(); err != nil {
		return nil, err
	}
	return timings, e.startReadback(plan, p)
}

func (e *deviceExecutor) startReadback(plan *Plan, p *pass) error {
	e.latest = p
	if p.IDs == nil || p.steered {
		return nil
	}
	return e.drawer.report(plan, p.IDs, p.Logits)
}

func (e *deviceExecutor) Draw(plan *Plan) error {
	p := e.latest
	if err := e.drawer.drawSteered(plan, p.IDs, p.Logits); err != nil {
		return err
	}
	return e.drawer.report(plan, p.IDs, p.Logits)
}

// prepare sends the device what has changed since the last step, and returns the pass for the plan's shape.
func (e *deviceExecutor) prepare(plan *Plan) (p *pass, err error) {
	if err := e.drawer.setDraws(plan.Draws); err != nil {
		return nil, err
	}
	if err := e.space.Copy(plan.Copies); err != nil {
		return nil, err
	}
	if plan.Final != nil {
		rows := len(plan.Picks)
		if p, err = e.newPass(plan, rows, rows); err != nil {
			return nil, err
		}
		return p, p.Final().WriteFloats(plan.Final)
	}
	if err := e.space.SetSpans(plan.Spans); err != nil {
		return nil, err
	}
	if plan.isDecode() {
		p, err = e.decodePass(plan)
	} else {
		p, err = e.newPass(plan, plan.rows(), len(plan.Spans))
	}
	if err == nil && len(plan.Tokens) > 0 {
		err = p.Tokens.WriteInts(plan.Tokens)
	}
	if err == nil && p.Picks != nil {
		err = p.Picks.WriteInts(plan.Picks)
	}
	return p, err
}

func (e *deviceExecutor) newPass(plan *Plan, rows, sequences int) (*pass, error) {
	views, err := e.space.NewPass(rows, len(plan.Picks), sequences)
	return &pass{Pass: views, rows: rows, steered: plan.Steered}, err
}

// decodePass returns the recorded pass for a decode step. The workspace's spans must already be the plan's.
func (e *deviceExecutor) decodePass(plan *Plan) (*pass, error) {
	rows := plan.rows()
	for i, p := range slices.Backward(e.recorded) {
		if p.rows == rows && p.steered == plan.Steered {
			e.recorded = append(slices.Delete(e.recorded, i, i+1), p)
			return p, nil
		}
	}
	if len(e.recorded) == maxGraphs {
		if err := e.recorded[0].graph.Close(); err != nil {
			return nil, err
		}
		e.recorded = slices.Delete(e.recorded, 0, 1)
	}
	p, err := e.newPass(plan, rows, rows)
	if err != nil {
		return nil, err
	}
	if p.graph, err = e.record(p); err != nil {
		return nil, err
	}
	e.recorded = append(e.recorded, p)
	return p, nil
}

func (e *deviceExecutor) record(p *pass) (*weft.Graph, error) {
	return e.device.Record(func(o *weft.Ops) error { return e.forward(o, p) })
}

func (e *deviceExecutor) forward(o *weft.Ops, p *pass) error {
	if err := p.RunBody(o, e.network); err != nil || p.Logits == nil {
		return err
	}
	return e.head(o, p)
}

func (e *deviceExecutor) head(o *weft.Ops, p *pass) error {
	if err := p.RunHead(o, e.network); err != nil || p.steered {
		return err
	}
	return o.Sample(p.IDs, p.Logits, e.drawer.sampler)
}

// Wait waits even for a step that draws no ids. Otherwise all the pieces of a long prompt would be queued on the device at
// once, and could no longer be cancelled.
func (e *deviceExecutor) Wait(plan *Plan) (Drawn, error) {
	if len(plan.Picks) == 0 {
		return Drawn{}, e.device.Sync()
	}
	return e.drawer.wait(plan)
}

func (e *deviceExecutor) Vocabulary() int {
	_, cols := e.space.Logits().Shape()
	return cols
}

func (e *deviceExecutor) Logits(row int) ([]float32, error) {
	return readRow(make([]float32, e.Vocabulary()), e.space.Logits(), row)
}

func (e *deviceExecutor) Final(row int) ([]float32, error) {
	return readRow(e.final, e.latest.Final(), row)
}

func readRow(values []float32, t *weft.Tensor, row int) ([]float32, error) {
	view, err := t.Slice(row, row+1)
	if err != nil {
		return nil, err
	}
	return values, view.ReadFloats(values)
}

func (e *deviceExecutor) MemoryInUse() (int64, error) {
	stats, err := e.device.Stats()
	return stats.MemoryInUse, err
}
