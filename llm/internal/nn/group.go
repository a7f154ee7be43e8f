package nn

import "github.com/weft/weft"

// Connect gives a share's passes the group that holds the other shares. Without one they leave their collectives out,
// and their results mean nothing.
func (w *Workspace) Connect(g *weft.Group) { w.group = g }

// Connect is that of Workspace.
func (t *TextSpace) Connect(g *weft.Group) { t.space.Connect(g) }

// onLeader is Do for ops that the leader alone queues.
func (p *Pass) onLeader(queue func(o *weft.Ops) error) {
	if p.space.share.Leads() {
		p.Do(queue)
	}
}

// residual returns what a block adds to its part of a result: x on the leader, and nil on the others, so that the sum has x once.
func (p *Pass) residual(x Buffer) *weft.Tensor {
	if !p.space.share.Leads() {
		return nil
	}
	return p.Rows(x)
}

// collective is Do for an op that all the ranks queue together.
func (p *Pass) collective(queue func(o *weft.Ops, g *weft.Group) error) {
	if g := p.space.group; g != nil && !p.space.share.IsWhole() {
		p.Do(func(o *weft.Ops) error { return queue(o, g) })
	}
}

// allReduce sets a buffer to the sum of what the ranks have in it.
func (p *Pass) allReduce(b Buffer) {
	p.collective(func(o *weft.Ops, g *weft.Group) error { return o.AllReduce(p.Rows(b), g) })
}

// broadcast sets a buffer to what the leader has in it.
func (p *Pass) broadcast(b Buffer) {
	p.collective(func(o *weft.Ops, g *weft.Group) error { return o.Broadcast(p.Rows(b), g) })
}
