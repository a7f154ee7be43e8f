package nn

import (
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// ExpertSizes is the size of a mixture of experts.
type ExpertSizes struct {
	Count  int
	Active int // for each token
	Width  int // inside one expert
}

func (s ExpertSizes) check() error {
	switch {
	case s.Count < 1 || s.Count > op.MaxExperts:
		return fmt.Errorf("the number of experts is %d or missing; want 1 to %d", s.Count, op.MaxExperts)
	case s.Active < 1 || s.Active > min(s.Count, op.MaxActive):
		return fmt.Errorf("the number of experts for each token is %d or missing; want 1 to %d", s.Active, min(s.Count, op.MaxActive))
	case s.Width < 1 || s.Width > config.MaxWidth:
		return fmt.Errorf("the size of an expert is %d or missing; want 1 to %d", s.Width, config.MaxWidth)
	}
	return nil
}

// Routed is the routed experts of all a network's layers. A token uses only its share of them.
type Routed struct {
	ExpertSizes
	Parameters int64
	Bytes      int64 // on this rank, which has a part of each expert; the rest describes the whole model
}

// Unused returns the share of the experts that none of so many tokens chooses, if they choose at random.
func (r Routed) Unused(tokens int) float64 {
	if r.Count == 0 {
		return 0
	}
	return math.Pow(1-float64(r.Active)/float64(r.Count), float64(tokens))
}

// ExpertsSpec describes a mixture of experts. Its activation is that of the builder's Config.
type ExpertsSpec struct {
	ExpertSizes
	Norm, Router checkpoint.Name
	Names        checkpoint.ExpertNames
	Interleaved  bool // they are stored as gpt-oss's are, and have biases

	Shared       *FeedForwardSpec // an expert that every token goes through, if there is one
	SharedRouter checkpoint.Name  // if set, it gives the shared expert its share
}

// Experts is a mixture of experts behind an RMS norm. A family may add to its Mixture what the spec does not describe.
type Experts struct{ Mixture weft.Mixture }

// Experts loads a mixture of experts.
func (b *Builder) Experts(spec ExpertsSpec) *Experts {
	if err := spec.check(); err != nil {
		b.Fail(err)
		return &Experts{}
	}
	b.MagnifiesRounding()
	hidden := b.Config.Hidden
	norm := b.norm(spec.Norm, hidden)
	m := weft.Mixture{
		Router: weft.Router{
			Norm:   norm,
			Weight: b.Table(b.Floats(spec.Router, "weight", spec.Count, hidden), spec.Count),
			Bias:   b.Vector(b.OptionalFloats(spec.Router, "bias", spec.Count)),
			Active: spec.Active,
		},
		Routed:     weft.FeedForward{Norm: norm},
		Activation: b.Config.Activation,
	}
	b.loadRouted(&m, spec)
	if spec.Shared != nil {
		var width int
		m.Shared, width = b.feedForward(*spec.Shared)
		b.needs.scratch.sharedBytes = expertRowBytes(hidden, width)
		if !isSet(spec.Shared.GateUp) {
			b.CheckGateAndUp(spec.Shared.Gate, spec.Shared.Up)
		}
	}
	if isSet(spec.SharedRouter) {
		m.SharedRouter = b.Vector(b.Floats(spec.SharedRouter, "weight", hidden))
	}
	return &Experts{m}
}

// loadRouted gives m the weights of its routed experts, and counts them.
func (b *Builder) loadRouted(m *weft.Mixture, spec ExpertsSpec) {
	parametersBefore, bytesBefore := b.Taken()
	hidden := b.Config.Hidden
	var stacks checkpoint.Stacks
	if spec.Interleaved {
		stacks = b.InterleavedExperts(spec.Names, spec.Count, spec.Width, hidden)
		m.GateBias, m.UpBias, m.DownBias = b.InterleavedBiases(spec.Names, spec.Count, stacks.Inner, hidden)
	} else {
		stacks = b.Loader.Experts(spec.Names, spec.Count, spec.Width, hidden)
	}
	m.Routed.Gate, m.Routed.Up, m.Routed.Down = stacks.Gate, stacks.Up, stacks.Down
	b.needs.scratch.routedBytes = expertRowBytes(hidden, stacks.Inner.Len())
	parameters, bytes := b.Taken()
	routed := &b.needs.Routed
	routed.ExpertSizes = spec.ExpertSizes
	routed.Parameters += parameters - parametersBefore
	routed.Bytes += bytes - bytesBefore
}

// AddTo adds experts(norm(x)) to x.
func (e *Experts) AddTo(p *Pass, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.Experts(p.Rows(x), p.Rows(x), &e.Mixture, weft.ExpertsOptions{Residual: p.residual(x)})
	})
	p.allReduce(x)
}

// Apply sets routed to the routed experts' result for x, and shared to the shared expert's.
func (e *Experts) Apply(p *Pass, routed, shared, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.Experts(p.Rows(routed), p.Rows(x), &e.Mixture, weft.ExpertsOptions{SharedOut: p.Rows(shared)})
	})
	p.allReduce(routed)
	p.allReduce(shared)
}
