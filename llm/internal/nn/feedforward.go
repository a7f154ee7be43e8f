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
	gated weft.MatMulOptions
	up    *weft.Weight
	down  linear
	inner Buffer
}

// FeedForward loads a feed-forward block.
func (b *Builder) FeedForward(spec FeedForwardSpec) *FeedForward {
	weights := b.feedForward(spec)
	return &FeedForward{
		gated: weft.MatMulOptions{Norm: weights.Norm, Gate: weights.Gate, Activation: b.Config.Activation},
		up:    weights.Up,
		down:  linear{weight: weights.Down},
		inner: b.Buffer("inner", cmp.Or(spec.Width, b.Config.FeedForward)),
	}
}

func (b *Builder) feedForward(spec FeedForwardSpec) weft.FeedForward {
	hidden, width := b.Config.Hidden, cmp.Or(spec.Width, b.Config.FeedForward)
	f := weft.FeedForward{Norm: b.norm(spec.Norm, hidden)}
	if isSet(spec.GateUp) {
		halves := b.Split(spec.GateUp, hidden, width, width)
		f.Gate, f.Up = halves[0], halves[1]
	} else {
		b.Alike(func() { f.Gate, f.Up = b.Matrix(spec.Gate, width, hidden), b.Matrix(spec.Up, width, hidden) })
	}
	f.Down = b.Matrix(spec.Down, hidden, width)
	return f
}

// Apply sets out to feedForward(norm(x)).
func (f *FeedForward) Apply(p *Pass, out, x Buffer) {
	f.expand(p, x)
	f.down.apply(p, out, f.inner)
}

// AddTo adds feedForward(norm(x)) to x.
func (f *FeedForward) AddTo(p *Pass, x Buffer) {
	f.expand(p, x)
	f.down.addTo(p, x, f.inner)
}

func (f *FeedForward) expand(p *Pass, x Buffer) {
	p.Do(func(o *weft.Ops) error { return o.MatMul(p.Rows(f.inner), p.Rows(x), f.up, f.gated) })
}
