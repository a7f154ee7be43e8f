package nn

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// ShortConvSpec describes a short convolution.
type ShortConvSpec struct {
	Norm, In, Conv, Out checkpoint.Name
	Taps                int
}

// ShortConv is a gated causal convolution behind an RMS norm. A sequence keeps the inputs of its last few positions.
type ShortConv struct {
	norm    weft.Norm
	inputs  []projection // one, which makes both gates and the values
	kernel  *weft.Tensor
	options weft.ShortConvOptions
	out     output

	slot  Slot
	mixed Buffer
}

// ShortConv loads a short convolution.
func (b *Builder) ShortConv(spec ShortConvSpec) *ShortConv {
	if spec.Taps < 1 || spec.Taps > op.MaxTaps {
		b.Fail(fmt.Errorf("the length of the convolution is %d or missing; want 1 to %d", spec.Taps, op.MaxTaps))
		return &ShortConv{}
	}
	channels := b.Evenly(b.Config.Hidden, "channels of a convolution")
	return &ShortConv{
		norm:    b.norm(spec.Norm, b.Config.Hidden),
		inputs:  []projection{b.projection(spec.In, "convolution inputs", checkpoint.Join(channels, channels, channels))},
		kernel:  b.Kernel(spec.Conv, channels, spec.Taps),
		options: weft.ShortConvOptions{Bias: b.Bias(spec.Conv, channels)},
		out:     b.output(spec.Out, channels),
		slot:    b.Slot(spec.Taps * channels.Len()),
		mixed:   b.CarriedBuffer("attended", channels.Len()), // shared with attention, if that is as wide
	}
}

// AddTo adds shortConv(norm(x)) to x.
func (s *ShortConv) AddTo(p *Pass, x Buffer) {
	project(p, x, s.norm, s.inputs)
	p.Do(func(o *weft.Ops) error {
		return o.ShortConv(p.Rows(s.mixed), p.Rows(s.inputs[0].out), s.kernel, p.Slot(s.slot), s.options)
	})
	p.Narrow()
	s.out.addTo(p, x, s.mixed)
}
