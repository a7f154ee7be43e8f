package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// FeedForwardSpec describes a feed-forward block. Its sizes and activation are those of the builder's Config.
type FeedForwardSpec struct {
	Norm, Gate, Up, Down checkpoint.Name
	// GateUp, if set, replaces Gate and Up with one matrix, whose first half is the gate.
	GateUp checkpoint.Name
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
	c := b.Config
	f := &FeedForward{
		gated: weft.MatMulOptions{Norm: b.norm(spec.Norm, c.Hidden), Activation: c.Activation},
		inner: b.Buffer("inner", c.FeedForward),
	}
	if spec.GateUp != (checkpoint.Name{}) {
		halves := b.Matrices(spec.GateUp, 2, 2*c.FeedForward, c.Hidden)
		f.gated.Gate, f.up = halves[0], halves[1]
	} else {
		f.gated.Gate = b.Matrix(spec.Gate, c.FeedForward, c.Hidden)
		f.up = b.Matrix(spec.Up, c.FeedForward, c.Hidden)
	}
	f.down = linear{weight: b.Matrix(spec.Down, c.Hidden, c.FeedForward)}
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
