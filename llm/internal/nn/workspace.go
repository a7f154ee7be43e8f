package nn

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/state"
)

// Workspace is the memory that a network runs in on one device. It is freed with the device.
type Workspace struct {
	device *weft.Device
	layout state.Layout
	share  checkpoint.Share
	group  *weft.Group // nil until Connect

	// At full size. A Pass has views of them.
	tokens, picks, logits *weft.Tensor
	ownLogits             *weft.Tensor   // see Needs.ownLogits
	all, wanted           []*weft.Tensor // for each Buffer; only a carried one has a second tensor

	caches  [][]*weft.Cache // for each pool
	batches []*weft.Batch   // for each group; with no attention at all, one whose page tables are noPages
	noPages []int32
	slots   []*weft.Tensor // for each Slot, with a row for each sequence or snapshot
	slotIDs column         // for each span of the step, its row in those
	long    column         // for each row of the step, 1 if its sequence is long

	// For SetTokens, each with a row for each sequence.
	sources, moved *weft.Tensor
	counting       column // 0, 1, 2 …

	spans []weft.Span // working space, kept so that a step allocates nothing
}

// column is an I32 tensor, which may be nil, and the values that it is to hold. They seldom change between steps.
type column struct {
	tensor  *weft.Tensor
	values  []int32
	changed bool
}

func (c *column) set(row int, value int32) {
	if c.tensor != nil && c.values[row] != value {
		c.values[row], c.changed = value, true
	}
}

// send brings the tensor up to date.
func (c *column) send() error {
	if !c.changed {
		return nil
	}
	err := c.tensor.WriteInts(c.values)
	c.changed = err != nil
	return err
}

// maker allocates or slices tensors, and keeps the first error.
type maker struct {
	device *weft.Device
	err    error
}

func (m *maker) tensor(dtype weft.DType, rows, cols int) *weft.Tensor {
	if m.err != nil {
		return nil
	}
	var t *weft.Tensor
	t, m.err = m.device.NewTensor(dtype, rows, cols)
	return t
}

func (m *maker) column(rows int) column {
	return column{tensor: m.tensor(weft.I32, rows, 1), values: make([]int32, rows), changed: true}
}

// view returns the first rows of a tensor, or nil for a nil one.
func (m *maker) view(t *weft.Tensor, rows int) *weft.Tensor {
	if t == nil {
		return nil
	}
	view, err := t.Slice(0, rows)
	m.err = cmp.Or(m.err, err)
	return view
}

func (m *maker) views(tensors []*weft.Tensor, rows int) (views []*weft.Tensor) {
	for _, t := range tensors {
		views = append(views, m.view(t, rows))
	}
	return views
}

// NewWorkspace allocates what a network has declared.
func NewWorkspace(device *weft.Device, needs *Needs, layout state.Layout, size Size) (*Workspace, error) {
	m := &maker{device: device}
	w := &Workspace{
		device: device,
		layout: layout,
		share:  needs.Share,
		tokens: m.tensor(weft.I32, size.Rows, 1),
		picks:  m.tensor(weft.I32, size.Wanted, 1),
		logits: m.tensor(weft.F32, size.Wanted, needs.Vocab),
	}
	if needs.ownLogits > 0 {
		w.ownLogits = m.tensor(weft.F32, size.Wanted, needs.ownLogits)
	}
	w.sources, w.moved = m.tensor(weft.I32, size.Sequences, 1), m.tensor(weft.I32, size.Sequences, 1)
	w.counting = m.column(size.Sequences)
	for row := range size.Sequences {
		w.counting.set(row, int32(row))
	}
	for _, b := range needs.buffers {
		all := m.tensor(weft.F32, size.Rows, b.width)
		wanted := all
		if b.carried {
			wanted = m.tensor(weft.F32, size.Wanted, b.width)
		}
		w.all = append(w.all, all)
		w.wanted = append(w.wanted, wanted)
	}
	for _, values := range needs.State.Slots {
		w.slots = append(w.slots, m.tensor(weft.F32, layout.Slots, values))
	}
	if layout.Slots > 0 {
		w.slotIDs = m.column(size.Sequences)
	}
	if needs.ShortContext > 0 {
		w.long = m.column(size.Rows)
	}
	if m.err != nil {
		return nil, m.err
	}
	if len(layout.Groups) == 0 {
		w.noPages = make([]int32, state.BlocksFor(size.Context))
	}
	return w, w.allocatePages(weft.BatchLimits{Spans: size.Sequences, Rows: size.Rows, Pages: size.Sequences * state.BlocksFor(size.Context)})
}

func (w *Workspace) allocatePages(limits weft.BatchLimits) error {
	w.caches = make([][]*weft.Cache, len(w.layout.Pools))
	for i, pool := range w.layout.Pools {
		for range pool.Caches {
			cache, err := w.device.NewCache(weft.CacheShape{Pages: pool.Pages, KVHeads: pool.KVHeads, HeadDim: pool.HeadDim, FP8: w.layout.FP8})
			if err != nil {
				return err
			}
			w.caches[i] = append(w.caches[i], cache)
		}
	}
	for range max(len(w.layout.Groups), 1) {
		batch, err := w.device.NewBatch(limits)
		if err != nil {
			return err
		}
		w.batches = append(w.batches, batch)
	}
	return nil
}

// SetSpans tells the device which sequences the next step has, and where each keeps its state.
func (w *Workspace) SetSpans(spans []state.Span) error {
	for group, batch := range w.batches {
		w.spans = w.spans[:0]
		for _, span := range spans {
			pages := w.noPages
			if pages == nil {
				pages = span.Pages[group]
			}
			w.spans = append(w.spans, weft.Span{Start: span.Start, Rows: span.Rows, Pages: pages})
		}
		if err := batch.Set(w.spans); err != nil {
			return err
		}
	}
	row := 0
	for i, span := range spans {
		w.slotIDs.set(i, span.Slot)
		var long int32
		if span.Long {
			long = 1
		}
		for end := row + span.Rows; row < end; row++ {
			w.long.set(row, long)
		}
	}
	return cmp.Or(w.slotIDs.send(), w.long.send())
}

// SetTokens gives the next step its tokens. Its first rows get the ids that the last step draws from those wanted rows,
// which never leave the device. The others get known.
func (w *Workspace) SetTokens(drawnFrom, known []int32) error {
	ahead := len(drawnFrom)
	if inPlace := slices.Equal(drawnFrom, w.counting.values[:ahead]); !inPlace {
		if err := w.moveIDs(drawnFrom); err != nil {
			return err
		}
	}
	if len(known) == 0 {
		return nil
	}
	rest, err := w.tokens.Slice(ahead, ahead+len(known))
	if err != nil {
		return err
	}
	return rest.WriteInts(known)
}

// moveIDs gathers ids to the first tokens. They lie among the tokens themselves, so they go by way of another tensor.
func (w *Workspace) moveIDs(from []int32) error {
	m, rows := &maker{}, len(from)
	sources, moved, counting, tokens := m.view(w.sources, rows), m.view(w.moved, rows), m.view(w.counting.tensor, rows), m.view(w.tokens, rows)
	if m.err != nil {
		return m.err
	}
	if err := cmp.Or(sources.WriteInts(from), w.counting.send()); err != nil {
		return err
	}
	if err := w.device.Gather(moved, w.tokens, sources); err != nil {
		return err
	}
	return w.device.Gather(tokens, w.moved, counting)
}

// Copy makes the copies, in every layer that their pages and slots hold.
func (w *Workspace) Copy(copies state.Copies) error {
	for _, c := range copies.Pages {
		for _, cache := range w.caches[c.Pool] {
			if err := cache.CopyPage(c.To, c.From); err != nil {
				return err
			}
		}
	}
	for _, c := range copies.Slots {
		for _, states := range w.slots {
			if err := w.copyRow(states, int(c.To), int(c.From)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Workspace) copyRow(t *weft.Tensor, to, from int) error {
	target, err := t.Slice(to, to+1)
	if err != nil {
		return err
	}
	source, err := t.Slice(from, from+1)
	if err != nil {
		return err
	}
	return w.device.Copy(target, source, weft.CopyOptions{})
}

// Logits returns the tensor whose first rows are the logits of the last step.
func (w *Workspace) Logits() *weft.Tensor { return w.logits }
