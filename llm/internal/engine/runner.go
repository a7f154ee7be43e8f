package engine

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/arch"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/kv"
)

// maxGraphs bounds the recorded decode steps, of which there is one for each number of rows.
const maxGraphs = 96

// runner owns what a step needs on the device, and runs steps there.
type runner struct {
	device  *weft.Device
	network arch.Network
	space   arch.Step // at full size; a step uses views of it
	logits  *weft.Tensor
	sampler *weft.Sampler
	draws   []weft.Draw // what the sampler holds

	recorded []*pass        // the most recently used last
	rows     []*weft.Tensor // views of each row of logits, made on first use
	state    []float32
}

// pass is the views for one shape of step.
type pass struct {
	arch.Step
	rows        int
	logits, ids *weft.Tensor // nil if no row is wanted
	graph       *weft.Graph  // nil unless it is recorded
}

// maker allocates or slices tensors and keeps the first error.
type maker struct {
	device *weft.Device
	err    error
}

func (m *maker) tensor(dtype weft.DType, rows, cols int) *weft.Tensor {
	t, err := m.device.NewTensor(dtype, rows, cols)
	m.err = cmp.Or(m.err, err)
	return t
}

func (m *maker) view(t *weft.Tensor, rows int) *weft.Tensor {
	if t == nil {
		return nil
	}
	v, err := t.Slice(0, rows)
	m.err = cmp.Or(m.err, err)
	return v
}

func (m *maker) views(r arch.Rows, rows int) arch.Rows {
	return arch.Rows{X: m.view(r.X, rows), Attended: m.view(r.Attended, rows), Inner: m.view(r.Inner, rows), Branch: m.view(r.Branch, rows)}
}

// WorkBytes returns the device memory that an engine takes beside the weights and the cache.
func WorkBytes(c *config.Config, limits Limits) int64 {
	queries := c.Heads * c.HeadDim
	row := c.Hidden + 2*queries + 2*c.KVHeads*c.HeadDim + c.FeedForward
	if arch.NeedsBranch(c) {
		row += c.Hidden
	}
	return 4 * (int64(limits.maxRows())*int64(row) + int64(limits.LogitRows)*int64(c.Hidden+queries+c.Vocab))
}

func newRunner(device *weft.Device, network arch.Network, c *config.Config, limits Limits) (*runner, error) {
	m := &maker{device: device}
	rows, wanted := limits.maxRows(), limits.LogitRows
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	r := &runner{
		device: device, network: network, logits: m.tensor(weft.F32, wanted, c.Vocab),
		rows: make([]*weft.Tensor, wanted), state: make([]float32, c.Hidden),
	}
	s := &r.space
	s.Tokens, s.Pick = m.tensor(weft.I32, rows, 1), m.tensor(weft.I32, wanted, 1)
	s.Q, s.K, s.V = m.tensor(weft.F32, rows, queries), m.tensor(weft.F32, rows, keys), m.tensor(weft.F32, rows, keys)
	s.All.X, s.All.Attended = m.tensor(weft.F32, rows, c.Hidden), m.tensor(weft.F32, rows, queries)
	s.All.Inner = m.tensor(weft.F32, rows, c.FeedForward)
	if arch.NeedsBranch(c) {
		s.All.Branch = m.tensor(weft.F32, rows, c.Hidden)
	}
	s.Wanted = s.All
	s.Wanted.X, s.Wanted.Attended = m.tensor(weft.F32, wanted, c.Hidden), m.tensor(weft.F32, wanted, queries)
	if m.err != nil {
		return nil, m.err
	}
	for range c.Layers {
		cache, err := device.NewCache(weft.CacheShape{Pages: limits.Pages, KVHeads: c.KVHeads, HeadDim: c.HeadDim})
		if err != nil {
			return nil, err
		}
		s.Caches = append(s.Caches, cache)
	}
	var err error
	if r.sampler, err = device.NewSampler(wanted); err != nil {
		return nil, err
	}
	s.Batch, err = device.NewBatch(weft.BatchLimits{Spans: limits.Batch, Rows: rows, Pages: limits.Batch * kv.PagesFor(limits.Context)})
	return r, err
}

func (r *runner) newPass(rows, wanted int) (*pass, error) {
	m, full := &maker{}, &r.space
	p := &pass{rows: rows, Step: arch.Step{
		Tokens: m.view(full.Tokens, rows), Batch: full.Batch, Caches: full.Caches,
		Q: m.view(full.Q, rows), K: m.view(full.K, rows), V: m.view(full.V, rows), All: m.views(full.All, rows),
	}}
	if wanted == 0 {
		return p, m.err
	}
	// The ids land where the next step's Embed reads them.
	p.Wanted, p.logits, p.ids = p.All, m.view(r.logits, wanted), m.view(full.Tokens, wanted)
	if wanted < rows {
		p.Wanted, p.Pick = m.views(full.Wanted, wanted), m.view(full.Pick, wanted)
	}
	return p, m.err
}

// decodePass returns the recorded step with that many rows. The batch must already describe one.
func (r *runner) decodePass(rows int) (*pass, error) {
	for i, p := range slices.Backward(r.recorded) {
		if p.rows == rows {
			r.recorded = append(slices.Delete(r.recorded, i, i+1), p)
			return p, nil
		}
	}
	if len(r.recorded) == maxGraphs {
		if err := r.recorded[0].graph.Close(); err != nil {
			return nil, err
		}
		r.recorded = slices.Delete(r.recorded, 0, 1)
	}
	p, err := r.newPass(rows, rows)
	if err != nil {
		return nil, err
	}
	if p.graph, err = r.record(p); err != nil {
		return nil, err
	}
	r.recorded = append(r.recorded, p)
	return p, nil
}

func (r *runner) record(p *pass) (*weft.Graph, error) {
	return r.device.Record(func(o *weft.Ops) error { return r.forward(o, p) })
}

func (r *runner) forward(o *weft.Ops, p *pass) error {
	if err := r.network.Body(o, &p.Step); err != nil || p.logits == nil {
		return err
	}
	return r.head(o, p)
}

func (r *runner) head(o *weft.Ops, p *pass) error {
	if err := r.network.Head(o, p.logits, p.Wanted.X); err != nil {
		return err
	}
	return o.Sample(p.ids, p.logits, r.sampler)
}

// launch starts a step. On a GPU it returns before the step is done.
func (r *runner) launch(t *step, profiler *func(Profile)) error {
	p, err := r.prepare(t)
	switch {
	case err != nil:
	case profiler != nil:
		err = r.profile(t, p, *profiler)
	case p.graph != nil:
		err = p.graph.Replay()
	default:
		err = r.forward(&r.device.Ops, p)
	}
	if err != nil || p.ids == nil {
		return err
	}
	t.states = p.Wanted.X
	return t.readback.Start(p.ids)
}

// prepare sends the device what has changed since the last step.
func (r *runner) prepare(t *step) (p *pass, err error) {
	if err := cmp.Or(r.space.Batch.Set(t.spans), r.setDraws(t.draws)); err != nil {
		return nil, err
	}
	if t.isDecode() {
		p, err = r.decodePass(t.rows())
	} else {
		p, err = r.newPass(t.rows(), len(t.picks))
	}
	if err == nil && len(t.tokens) > 0 {
		err = p.Tokens.WriteInts(t.tokens)
	}
	if err == nil && p.Pick != nil {
		err = p.Pick.WriteInts(t.picks)
	}
	return p, err
}

func (r *runner) setDraws(draws []weft.Draw) error {
	for len(draws) > 0 && draws[len(draws)-1] == (weft.Draw{}) { // rows past the last are greedy anyway
		draws = draws[:len(draws)-1]
	}
	if slices.Equal(draws, r.draws) {
		return nil
	}
	if err := r.sampler.Set(draws); err != nil {
		return err
	}
	r.draws = append(r.draws[:0], draws...)
	return nil
}

func (r *runner) profile(t *step, p *pass, profiler func(Profile)) (err error) {
	graph := p.graph
	if graph == nil {
		if graph, err = r.record(p); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, graph.Close()) }()
	}
	timings, err := graph.Profile()
	if err == nil {
		profiler(Profile{Sequences: len(t.spans), Rows: p.rows, Timings: timings})
	}
	return err
}

// launchHead starts a step that only turns a remembered final state into logits and an id.
func (r *runner) launchHead(t *step, state []float32) error {
	p, err := r.newPass(1, 1)
	if err != nil {
		return err
	}
	if err := cmp.Or(p.Wanted.X.WriteFloats(state), r.setDraws(t.draws)); err != nil {
		return err
	}
	if err := r.head(&r.device.Ops, p); err != nil {
		return err
	}
	return t.readback.Start(p.ids)
}

// wait returns the ids of a step's wanted rows. It waits even if there are none, so that a long
// prompt is not queued whole, out of reach of a cancellation.
func (r *runner) wait(t *step) ([]int32, error) {
	if len(t.picks) == 0 {
		return nil, r.device.Sync()
	}
	return t.readback.Wait()
}

// readLogits returns a row of the last step's logits, in buffer unless that is nil. Different rows
// may be read concurrently.
func (r *runner) readLogits(buffer []float32, row int) (logits []float32, err error) {
	if buffer == nil {
		_, vocabulary := r.logits.Shape()
		buffer = make([]float32, vocabulary)
	}
	if r.rows[row] == nil {
		if r.rows[row], err = r.logits.Slice(row, row+1); err != nil {
			return nil, err
		}
	}
	return buffer, r.rows[row].ReadFloats(buffer)
}

// readState returns the state that a row of logits was made from, valid until the next call.
func (r *runner) readState(t *step, row int) ([]float32, error) {
	view, err := t.states.Slice(row, row+1)
	if err != nil {
		return nil, err
	}
	return r.state, view.ReadFloats(r.state)
}
