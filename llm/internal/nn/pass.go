package nn

import (
	"github.com/weft/weft"
)

// Pass is a workspace as steps of one shape see it. It can be run or recorded any number of times.
type Pass struct {
	// Tokens is the input, an id for each row: see Workspace.SetTokens.
	Tokens *weft.Tensor
	// Picks lists the wanted rows. It is nil if all of them are wanted, or none.
	Picks *weft.Tensor
	// Logits has a row for each wanted row, and IDs is for the tokens that are drawn from them. IDs lies over Tokens, so
	// that the next step can start from them. Both are nil if no row is wanted.
	Logits, IDs *weft.Tensor

	space         *Workspace
	slotIDs, long *weft.Tensor
	ownLogits     *weft.Tensor   // the columns of Logits that a share computes
	all, wanted   []*weft.Tensor // for each Buffer

	places, firstPooled, lastPooled *weft.Tensor // of a pass from a TextSpace

	// The state of a run.
	ops       *weft.Ops
	rows      []*weft.Tensor // all, until Narrow makes it wanted
	mayNarrow bool
	err       error
}

// NewPass makes the views for steps with that many rows, wanted rows and sequences.
func (w *Workspace) NewPass(rows, wanted, sequences int) (*Pass, error) {
	m := &maker{}
	p := &Pass{space: w, Tokens: m.view(w.tokens, rows), all: m.views(w.all, rows)}
	p.slotIDs = m.view(w.slotIDs.tensor, sequences)
	p.long = m.view(w.long.tensor, rows)
	if wanted == 0 {
		return p, m.err
	}
	p.Logits, p.ownLogits = m.view(w.logits, wanted), m.view(w.ownLogits, wanted)
	p.IDs = m.view(w.tokens, wanted)
	p.wanted = p.all
	if wanted < rows {
		p.Picks = m.view(w.picks, wanted)
		p.wanted = m.views(w.wanted, wanted)
	}
	return p, m.err
}

// NewHeadPass makes the views for a Head with more wanted rows than a body leaves. body is nil if the step has none.
func (w *Workspace) NewHeadPass(body *Pass, wanted int) (*Pass, error) {
	tensors := w.wanted
	if body != nil && body.Picks == nil && body.Logits != nil { // every row is wanted, so none has moved
		tensors = w.all
	}
	m := &maker{}
	p := &Pass{space: w, Logits: m.view(w.logits, wanted), IDs: m.view(w.tokens, wanted), wanted: m.views(tensors, wanted)}
	p.ownLogits = m.view(w.ownLogits, wanted)
	return p, m.err
}

// Recall queues a copy of final states from earlier steps to the last of the wanted rows.
func (p *Pass) Recall(ops *weft.Ops, states *weft.Tensor) error {
	wanted, _ := p.Final().Shape()
	recalled, _ := states.Shape()
	last, err := p.Final().Slice(wanted-recalled, wanted)
	if err != nil {
		return err
	}
	return ops.Copy(last, states, weft.CopyOptions{})
}

// Final returns the tensor that holds the final states of the wanted rows, of which there must be some.
func (p *Pass) Final() *weft.Tensor { return p.wanted[Residual] }

// RunBody queues a network's Body on ops.
func (p *Pass) RunBody(ops *weft.Ops, network Network) error {
	p.start(ops, p.all)
	network.Body(p)
	return p.err
}

// RunHead queues a network's Head on ops, from Final to Logits.
func (p *Pass) RunHead(ops *weft.Ops, network Network) error {
	p.start(ops, p.wanted)
	network.Head(p, p.Logits)
	return p.err
}

func (p *Pass) start(ops *weft.Ops, rows []*weft.Tensor) {
	p.ops = ops
	p.rows = rows
	p.mayNarrow = false
	p.err = nil
}

// Do queues ops, unless an earlier one has failed or no rows are left. So a forward pass reads as a plain list.
func (p *Pass) Do(queue func(o *weft.Ops) error) {
	if p.err == nil && p.rows != nil {
		p.err = queue(p.ops)
	}
}

// Rows returns a buffer's tensor. It is for use inside Do.
func (p *Pass) Rows(b Buffer) *weft.Tensor { return p.rows[b] }

// Cache returns a layer's keys and values, and the batch that says where each sequence's lie.
func (p *Pass) Cache(c Cache) (*weft.Cache, *weft.Batch) {
	place := p.space.layout.Places[c]
	pool := p.space.layout.Groups[place.Group].Pool
	return p.space.caches[pool][place.Cache], p.space.batches[place.Group]
}

// Slot returns a recurrent layer's states, and says which of them each span of the step owns.
func (p *Pass) Slot(s Slot) weft.Recurrence {
	return weft.Recurrence{Batch: p.space.batches[0], States: p.space.slots[s], Slots: p.slotIDs}
}

// Narrow is called by a block once it has stored its state, and rows no longer depend on each other. In the last layer
// only the wanted rows go on from there, which spares a long prompt most of that layer's work.
func (p *Pass) Narrow() {
	if !p.mayNarrow {
		return
	}
	p.mayNarrow = false
	if p.Picks != nil {
		for b := range p.all {
			if carried := p.space.wanted[b] != p.space.all[b]; carried {
				p.Do(func(o *weft.Ops) error { return o.Gather(p.wanted[b], p.all[b], p.Picks) })
			}
		}
	}
	p.rows = p.wanted
}
