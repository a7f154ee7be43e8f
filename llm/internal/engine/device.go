package engine

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

const (
	// maxGraphs bounds the recorded decode steps, of which there is one for each number of rows, steered or not.
	maxGraphs = 96
	// Recording a step takes the host longer than launching it op by op does. A step of more than fewRows lasts longer than
	// either, and its number of rows may not come again soon. So it is recorded only once it has come several times running.
	fewRows, timesBeforeRecording = 128, 3
)

// deviceExecutor runs plans on one device.
type deviceExecutor struct {
	device  *weft.Device
	network nn.Network
	space   *nn.Workspace
	drawer  *drawer
	finals  finals
	marker  *weft.Tensor // is read back in place of ids, to tell when a step that draws none is done
	// isWorker says that the device is a rank other than the leader, so it reads no tokens and draws none.
	isWorker bool

	recorded []*pass // the most recently used last
	latest   *pass   // of the last step launched
	repeats  int     // how many decode steps running have had its shape
}

// pass is the way to run steps of one shape.
type pass struct {
	body, head *nn.Pass     // the same, unless there are recalled rows
	recalled   *weft.Tensor // their states
	decodeRows int          // 0 unless it is for decode steps
	steered    bool         // it ends at the logits
	graph      *weft.Graph  // nil unless it is recorded
}

func (p *pass) serves(decode *Plan) bool {
	return p != nil && p.decodeRows == decode.rows() && p.steered == decode.Steered
}

// NewExecutor allocates the cache and the working space of a model that is loaded on a device. They are freed with the
// device, which must outlive the engine. group is nil unless the model is one rank's share.
func NewExecutor(device *weft.Device, group *weft.Group, model *nn.Model, layout state.Layout, limits Limits) (Executor, error) {
	e := &deviceExecutor{device: device, network: model.Network, isWorker: model.Needs.Share.Rank > 0}
	e.finals = finals{device: device, width: model.Needs.Width(), most: limits.Batch}
	size := limits.StepSize()
	var err error
	if e.space, err = nn.NewWorkspace(device, &model.Needs, layout, size); err != nil {
		return nil, err
	}
	e.space.Connect(group)
	if e.drawer, err = newDrawer(device, size.Wanted); err != nil {
		return nil, err
	}
	if e.marker, err = device.NewTensor(weft.I32, 1, 1); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *deviceExecutor) Launch(plan *Plan) error {
	p, err := e.prepare(plan)
	switch {
	case err != nil:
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
	if plan.wanted() == 0 || e.isWorker {
		return e.drawer.report(plan, e.marker, nil)
	}
	if err := e.finals.report(plan, p.head.Final()); err != nil || p.steered {
		return err
	}
	return e.drawer.report(plan, p.head.IDs, p.head.Logits)
}

func (e *deviceExecutor) Draw(plan *Plan) error {
	head := e.latest.head
	if err := e.drawer.drawSteered(plan, head.IDs, head.Logits); err != nil {
		return err
	}
	return e.drawer.report(plan, head.IDs, head.Logits)
}

// prepare sends the device what has changed since the last step, and returns the pass for the plan's shape.
func (e *deviceExecutor) prepare(plan *Plan) (p *pass, err error) {
	if err := e.drawer.setDraws(plan.Draws); err != nil {
		return nil, err
	}
	if err := e.space.Copy(plan.Copies); err != nil {
		return nil, err
	}
	if plan.rows() > 0 {
		if err := e.space.SetSpans(plan.Spans); err != nil {
			return nil, err
		}
	}
	if plan.rows() > 0 && !e.isWorker {
		if err := e.space.SetTokens(plan.Ahead, plan.Tokens); err != nil {
			return nil, err
		}
	}
	if plan.isDecode() {
		return e.decodePass(plan)
	}
	if p, err = e.newPass(plan); err == nil && p.body != nil && p.body.Picks != nil {
		err = p.body.Picks.WriteInts(plan.Picks)
	}
	return p, err
}

func (e *deviceExecutor) newPass(plan *Plan) (p *pass, err error) {
	p = &pass{steered: plan.Steered}
	if plan.rows() > 0 {
		if p.body, err = e.space.NewPass(plan.rows(), len(plan.Picks), len(plan.Spans)); err != nil {
			return nil, err
		}
	}
	if len(plan.Recalled) == 0 {
		p.head = p.body
		return p, nil
	}
	if p.head, err = e.space.NewHeadPass(p.body, plan.wanted()); err != nil {
		return nil, err
	}
	p.recalled, err = e.finals.send(plan)
	return p, err
}

// decodePass returns the pass for a decode step, recorded if that pays. The workspace's spans must already be the plan's.
// The ranks of a group must all record the same steps, so that choice may depend on nothing but the plans.
func (e *deviceExecutor) decodePass(plan *Plan) (*pass, error) {
	if !e.latest.serves(plan) {
		e.repeats = 0
	}
	e.repeats++
	for i, p := range slices.Backward(e.recorded) {
		if p.serves(plan) {
			e.recorded = append(slices.Delete(e.recorded, i, i+1), p)
			return p, nil
		}
	}
	p, err := e.newPass(plan)
	if err != nil {
		return nil, err
	}
	p.decodeRows = plan.rows()
	if p.decodeRows > fewRows && e.repeats < timesBeforeRecording {
		return p, nil
	}
	if len(e.recorded) == maxGraphs {
		if err := e.recorded[0].graph.Close(); err != nil {
			return nil, err
		}
		e.recorded = slices.Delete(e.recorded, 0, 1)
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
	if p.body != nil {
		if err := p.body.RunBody(o, e.network); err != nil || p.head.Logits == nil {
			return err
		}
	}
	if p.recalled != nil {
		if err := p.head.Recall(o, p.recalled); err != nil {
			return err
		}
	}
	if err := p.head.RunHead(o, e.network); err != nil || p.steered || e.isWorker {
		return err
	}
	return o.Sample(p.head.IDs, p.head.Logits, e.drawer.sampler)
}

// Wait waits even for a step that draws no ids. Otherwise all the pieces of a long prompt would be queued on the device at
// once, and could no longer be cancelled.
func (e *deviceExecutor) Wait(plan *Plan) (drawn Drawn, err error) {
	if drawn, err = e.drawer.wait(plan); err == nil {
		drawn.Finals, err = e.finals.wait(plan)
	}
	return drawn, err
}

func (e *deviceExecutor) Vocabulary() int {
	_, cols := e.space.Logits().Shape()
	return cols
}

func (e *deviceExecutor) Logits(row int) ([]float32, error) {
	view, err := e.space.Logits().Slice(row, row+1)
	if err != nil {
		return nil, err
	}
	logits := make([]float32, e.Vocabulary())
	return logits, view.ReadFloats(logits)
}

func (e *deviceExecutor) MemoryInUse() (int64, error) {
	stats, err := e.device.Stats()
	return stats.MemoryInUse, err
}
