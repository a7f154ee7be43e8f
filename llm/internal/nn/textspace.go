package nn

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/state"
)

// Text is the input of a pooled network.
type Text struct {
	IDs      []int32
	Types    []int32 // for each id, which text of a pair it belongs to; nil if there is one text
	Unpooled int     // how many of the first tokens the pooling leaves out
}

// TextSpace is the memory that a pooled network runs in. A step reads whole texts, packed end to end, and keeps nothing of
// them. So if the network's attention needs a cache, all its layers use the same one. It is freed with the device.
type TextSpace struct {
	space *Workspace
	needs *Needs
	pages []int32 // 0, 1, 2 …, of which each text of a step gets a run

	places, firstPooled, lastPooled *weft.Tensor
	next                            textStep
}

// textStep is what the device is told of a step.
type textStep struct {
	tokens, places          []int32 // for each row
	firstPooled, lastPooled []int32 // for each text
	spans                   []weft.Span
	pages                   int // that the spans have taken
}

// textPages returns the most pages of a step, in which each text may leave its last one nearly empty.
func textPages(rows, texts int) int { return state.BlocksFor(rows) + texts }

// TextSpaceBytes returns the memory that a TextSpace for steps of that many rows and texts takes on a device.
func (n *Needs) TextSpaceBytes(device *weft.Device, rows, texts int) int64 {
	bytes := n.WorkBytes(Size{Rows: rows, Wanted: texts})
	for _, pool := range n.sharedLayout(textPages(rows, texts)).Pools {
		bytes += device.CacheBytes(weft.CacheShape{Pages: pool.Pages, KVHeads: pool.KVHeads, HeadDim: pool.HeadDim})
	}
	return bytes
}

// sharedLayout gives all layers one cache. Those of a family that pools have the same shape.
func (n *Needs) sharedLayout(pages int) state.Layout {
	caches := n.State.Caches
	if len(caches) == 0 {
		return state.Layout{}
	}
	return state.Layout{
		Pools:  []state.Pool{{Shape: caches[0].Shape, Caches: 1, Pages: pages}},
		Groups: make([]state.Group, 1),
		Places: make([]state.Place, len(caches)),
	}
}

// NewTextSpace allocates what a pooled network has declared, for steps of up to that many rows and texts.
func NewTextSpace(device *weft.Device, needs *Needs, rows, texts int) (*TextSpace, error) {
	m, pages := &maker{device: device}, textPages(rows, texts)
	w := &Workspace{
		device: device,
		layout: needs.sharedLayout(pages),
		share:  needs.Share,
		tokens: m.tensor(weft.I32, rows, 1),
		logits: m.tensor(weft.F32, texts, needs.Vocab),
	}
	for _, b := range needs.buffers {
		w.all = append(w.all, m.tensor(weft.F32, b.height(rows, texts), b.width))
	}
	t := &TextSpace{space: w, needs: needs, firstPooled: m.tensor(weft.I32, texts, 1), lastPooled: m.tensor(weft.I32, texts, 1)}
	if needs.Positions > 0 {
		t.places = m.tensor(weft.I32, rows, 1)
	}
	if m.err != nil {
		return nil, m.err
	}
	for page := range pages {
		t.pages = append(t.pages, int32(page))
	}
	return t, w.allocatePages(weft.BatchLimits{Spans: texts, Rows: rows, Pages: pages})
}

// Add copies a text, which is not empty, into the next step.
func (t *TextSpace) Add(text Text) {
	s := &t.next
	first, last := t.needs.pooledRows(text)
	s.firstPooled = append(s.firstPooled, int32(len(s.tokens)+first))
	s.lastPooled = append(s.lastPooled, int32(len(s.tokens)+last))
	s.tokens = append(s.tokens, text.IDs...)
	s.spans = append(s.spans, weft.Span{Rows: len(text.IDs), Pages: t.pages[s.pages:]})
	s.pages += state.BlocksFor(len(text.IDs))
	if t.places == nil {
		return
	}
	hasTypes := text.Types != nil && t.needs.tokenTypes > 1
	for place := range text.IDs {
		if hasTypes && text.Types[place] > 0 {
			place += t.needs.Positions
		}
		s.places = append(s.places, int32(place))
	}
}

// pooledRows returns the first and the last of the tokens that are pooled. At least the text's last token is.
func (n *Needs) pooledRows(text Text) (first, last int) {
	last = len(text.IDs) - 1
	first = min(text.Unpooled, last)
	switch n.pooling {
	case config.FirstPooling:
		return first, first
	case config.LastPooling:
		return last, last
	}
	return first, last
}

// NewPass sends the device the texts that were added, and starts the next step empty. The pass's Logits have a row for each.
func (t *TextSpace) NewPass() (*Pass, error) {
	s, w, m := t.next, t.space, &maker{}
	t.next = textStep{tokens: s.tokens[:0], places: s.places[:0], firstPooled: s.firstPooled[:0], lastPooled: s.lastPooled[:0], spans: s.spans[:0]}
	send := func(to *weft.Tensor, values []int32) *weft.Tensor {
		view := m.view(to, len(values))
		if view != nil {
			m.err = cmp.Or(m.err, view.WriteInts(values))
		}
		return view
	}
	p := &Pass{
		space: w, Logits: m.view(w.logits, len(s.spans)),
		Tokens: send(w.tokens, s.tokens), places: send(t.places, s.places),
		firstPooled: send(t.firstPooled, s.firstPooled), lastPooled: send(t.lastPooled, s.lastPooled),
	}
	for i, b := range t.needs.buffers {
		p.all = append(p.all, m.view(w.all[i], b.height(len(s.tokens), len(s.spans))))
	}
	p.wanted = p.all
	return p, cmp.Or(m.err, w.batches[0].Set(s.spans))
}
