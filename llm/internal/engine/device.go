package engine

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// maxGraphs bounds the recorded decode steps, of which there is one for each number of rows.
const maxGraphs = 96

// deviceExecutor runs plans on one device.
type deviceExecutor struct {
	device    *weft.Device
	network   nn.Network
	space     *nn.Workspace
	sampler   *weft.Sampler
	readbacks [2]*weft.Readback // for each turn

	draws     []weft.Draw    // what the sampler holds
	recorded  []*pass        // the most recently used last
	latest    *pass          // of the last step launched
	logitRows []*weft.Tensor // a view of each row of logits, made on first use
	final     []float32      // what Final returns
}

// pass is the way to run steps of one shape.
type pass struct {
	*nn.Pass
	rows  int
	graph *weft.Graph // nil unless it is recorded
}

// NewExecutor allocates the cache and the working space of a model that is loaded on a device. They are freed with the
// device, which must outlive the engine.
func NewExecutor(device *weft.Device, model *nn.Model, layout state.Layout, limits Limits) (Executor, error) {
	e := &deviceExecutor{
		device:    device,
		network:   model.Network,
		logitRows: make([]*weft.Tensor, limits.LogitRows),
		final:     make([]float32, model.Needs.Width()),
	}
	var err error
	if e.space, err = nn.NewWorkspace(device, &model.Needs, layout, limits.StepSize()); err != nil {
		return nil, err
	}
	if e.sampler, err = device.NewSampler(limits.LogitRows); err != nil {
		return nil, err
	}
	for turn := range e.readbacks {
		if e.readbacks[turn], err = device.NewReadback(limits.LogitRows); err != nil {
			return nil, err
		}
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
	if p.IDs == nil {
		return nil
	}
	return e.readbacks[plan.Turn].Start(p.IDs)
}

// prepare sends the device what has changed since the last step, and returns the pass for the plan's shape.
func (e *deviceExecutor) prepare(plan *Plan) (p *pass, err error) {
	if err := e.setDraws(plan.Draws); err != nil {
		return nil, err
	}
	if err := e.space.Copy(plan.Copies); err != nil {
		return nil, err
	}
	if plan.Final != nil {
		rows := len(plan.Picks)
		if p, err = e.newPass(rows, rows, rows); err != nil {
			return nil, err
		}
		return p, p.Final().WriteFloats(plan.Final)
	}
	if err := e.space.SetSpans(plan.Spans); err != nil {
		return nil, err
	}
	if plan.isDecode() {
		p, err = e.decodePass(plan.rows())
	} else {
		p, err = e.newPass(plan.rows(), len(plan.Picks), len(plan.Spans))
	}
	if err == nil && len(plan.Tokens) > 0 {
		err = p.Tokens.WriteInts(plan.Tokens)
	}
	if err == nil && p.Picks != nil {
		err = p.Picks.WriteInts(plan.Picks)
	}
	return p, err
}

func (e *deviceExecutor) setDraws(draws []weft.Draw) error {
	// The sampler is greedy in the rows that it is told nothing about, so a greedy batch of any size sends nothing.
	for len(draws) > 0 && draws[len(draws)-1] == (weft.Draw{}) {
		draws = draws[:len(draws)-1]
	}
	if slices.Equal(draws, e.draws) {
		return nil
	}
	if err := e.sampler.Set(draws); err != nil {
		return err
	}
	e.draws = append(e.draws[:0], draws...)
	return nil
}

func (e *deviceExecutor) newPass(rows, wanted, sequences int) (*pass, error) {
	views, err := e.space.NewPass(rows, wanted, sequences)
	return &pass{Pass: views, rows: rows}, err
}

// decodePass returns the recorded decode step with that many rows. The workspace's spans must already be those of one.
func (e *deviceExecutor) decodePass(rows int) (*pass, error) {
	for i, p := range slices.Backward(e.recorded) {
		if p.rows == rows {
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
	p, err := e.newPass(rows, rows, rows)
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
	if err := p.RunHead(o, e.network); err != nil {
		return err
	}
	return o.Sample(p.IDs, p.Logits, e.sampler)
}

// Wait waits even for a step that draws no ids. Otherwise all the pieces of a long prompt would be queued on the device at
// once, and could no longer be cancelled.
func (e *deviceExecutor) Wait(plan *Plan) ([]int32, error) {
	if len(plan.Picks) == 0 {
		return nil, e.device.Sync()
	}
	return e.readbacks[plan.Turn].Wait()
}

func (e *deviceExecutor) Logits(buffer []float32, row int) (logits []float32, err error) {
	all := e.space.Logits()
	if buffer == nil {
		_, vocabulary := all.Shape()
		buffer = make([]float32, vocabulary)
	}
	if e.logitRows[row] == nil {
		if e.logitRows[row], err = all.Slice(row, row+1); err != nil {
			return nil, err
		}
	}
	return buffer, e.logitRows[row].ReadFloats(buffer)
}

func (e *deviceExecutor) Final(row int) ([]float32, error) {
	view, err := e.latest.Final().Slice(row, row+1)
	if err != nil {
		return nil, err
	}
	return e.final, view.ReadFloats(e.final)
}

func (e *deviceExecutor) MemoryInUse() (int64, error) {
	stats, err := e.device.Stats()
	return stats.MemoryInUse, err
}
