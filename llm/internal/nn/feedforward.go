package nn

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// FeedForwardSpec describes a feed-forward block. Its activation is that of the builder's Config.
type FeedForwardSpec struct {
	Norm, Gate, Up, Down checkpoint.Name
	// GateUp, if set, replaces Gate and Up with one matrix, whose first half is the gate.
	GateUp checkpoint.Name
	Width  int // 0 means that of the Config
}

// FeedForward is a gated feed-forward layer behind an RMS norm.
type FeedForward struct {
	weights    weft.FeedForward
	activation weft.Activation
	inner      Buffer
}

// FeedForward loads a feed-forward block.
func (b *Builder) FeedForward(spec FeedForwardSpec) *FeedForward {
	weights, width := b.feedForward(spec)
	return &FeedForward{weights: weights, activation: b.Config.Activation, inner: b.Buffer("inner", width)}
}

// feedForward loads this rank's part of the inner width, and returns how wide that is.
func (b *Builder) feedForward(spec FeedForwardSpec) (weft.FeedForward, int) {
	hidden := b.Config.Hidden
	f := weft.FeedForward{Norm: b.norm(spec.Norm, hidden)}
	outer, inner := checkpoint.All(hidden), b.Inner(spec.Down, hidden, cmp.Or(spec.Width, b.Config.FeedForward))
	if isSet(spec.GateUp) {
		halves := b.Split(spec.GateUp, hidden, inner, inner)
		f.Gate, f.Up = halves[0], halves[1]
	} else {
		b.Alike(func() { f.Gate, f.Up = b.Submatrix(spec.Gate, inner, outer), b.Submatrix(spec.Up, inner, outer) })
	}
	f.Down = b.Submatrix(spec.Down, outer, inner)
	return f, inner.Len()
}

// Apply sets out to feedForward(norm(x)).
func (f *FeedForward) Apply(p *Pass, out, x Buffer) {
	p.Do(func(o *weft.Ops) error { return f.queue(o, p, p.Rows(out), p.Rows(x), nil) })
	p.allReduce(out)
}

// AddTo adds feedForward(norm(x)) to x.
func (f *FeedForward) AddTo(p *Pass, x Buffer) {
	p.Do(func(o *weft.Ops) error { return f.queue(o, p, p.Rows(x), p.Rows(x), p.residual(x)) })
	p.allReduce(x)
}

func (f *FeedForward) queue(o *weft.Ops, p *Pass, out, x, residual *weft.Tensor) error {
	return o.FeedForward(out, p.Rows(f.inner), x, f.weights, weft.FeedForwardOptions{Activation: f.activation, Residual: residual})
}
