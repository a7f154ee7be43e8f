package nn

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// Workspace is the memory that a network runs in on one device. It is freed with the device.
type Workspace struct {
	layout state.Layout

	// At full size. A Pass has views of them.
	tokens, picks, logits *weft.Tensor
	all, wanted           []*weft.Tensor // for each Buffer; only a carried one has a second tensor

	caches  [][]*weft.Cache // for each pool
	batches []*weft.Batch   // for each group
	slots   []*weft.Tensor  // for each Slot, with a row for each sequence
	slotIDs *weft.Tensor    // for each span of the step, its row in those

	// Working space, kept so that a step allocates nothing.
	spans       []weft.Span
	slotNumbers []int32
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

func (m *maker) view(t *weft.Tensor, rows int) *weft.Tensor {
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
		layout: layout,
		tokens: m.tensor(weft.I32, size.Rows, 1),
		picks:  m.tensor(weft.I32, size.Wanted, 1),
		logits: m.tensor(weft.F32, size.Wanted, needs.Vocab),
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
		w.slotIDs = m.tensor(weft.I32, size.Sequences, 1)
		w.slotNumbers = make([]int32, size.Sequences)
	}
	if m.err != nil {
		return nil, m.err
	}
	return w, w.allocatePages(device, size)
}

func (w *Workspace) allocatePages(device *weft.Device, size Size) error {
	w.caches = make([][]*weft.Cache, len(w.layout.Pools))
	for i, pool := range w.layout.Pools {
		for range pool.Caches {
			cache, err := device.NewCache(weft.CacheShape{Pages: pool.Pages, KVHeads: pool.KVHeads, HeadDim: pool.HeadDim})
			if err != nil {
				return err
			}
			w.caches[i] = append(w.caches[i], cache)
		}
	}
	limits := weft.BatchLimits{Spans: size.Sequences, Rows: size.Rows, Pages: size.Sequences * state.BlocksFor(size.Context)}
	for range w.layout.Groups {
		batch, err := device.NewBatch(limits)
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
			w.spans = append(w.spans, weft.Span{Start: span.Start, Rows: span.Rows, Pages: span.Pages[group]})
		}
		if err := batch.Set(w.spans); err != nil {
			return err
		}
	}
	if w.slotIDs == nil {
		return nil
	}
	for i, span := range spans {
		w.slotNumbers[i] = span.Slot
	}
	return w.slotIDs.WriteInts(w.slotNumbers)
}

// CopyPages makes the copies, in every layer that their pages hold.
func (w *Workspace) CopyPages(copies []state.PageCopy) error {
	for _, c := range copies {
		for _, cache := range w.caches[c.Pool] {
			if err := cache.CopyPage(c.To, c.From); err != nil {
				return err
			}
		}
	}
	return nil
}

// Logits returns the tensor whose first rows are the logits of the last step.
func (w *Workspace) Logits() *weft.Tensor { return w.logits }
