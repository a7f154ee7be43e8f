package nn

import (
	"fmt"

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

// ExpertsSpec describes a mixture of experts. Its activation is that of the builder's Config.
type ExpertsSpec struct {
	ExpertSizes
	Norm, Router checkpoint.Name
	Names        checkpoint.ExpertNames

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
	m.Routed.Gate, m.Routed.Up, m.Routed.Down = b.Loader.Experts(spec.Names, spec.Count, spec.Width, hidden)
	if spec.Shared != nil {
		m.Shared = b.feedForward(*spec.Shared)
	}
	if isSet(spec.SharedRouter) {
		m.SharedRouter = b.Vector(b.Floats(spec.SharedRouter, "weight", hidden))
	}
	return &Experts{m}
}

// AddTo adds experts(norm(x)) to x.
func (e *Experts) AddTo(p *Pass, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.Experts(p.Rows(x), p.Rows(x), &e.Mixture, weft.ExpertsOptions{Residual: p.Rows(x)})
	})
}

// Apply sets routed to the routed experts' result for x, and shared to the shared expert's.
func (e *Experts) Apply(p *Pass, routed, shared, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.Experts(p.Rows(routed), p.Rows(x), &e.Mixture, weft.ExpertsOptions{SharedOut: p.Rows(shared)})
	})
}
