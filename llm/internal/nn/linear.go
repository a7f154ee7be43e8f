package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// linear is a matrix and, if the checkpoint has one, its bias.
type linear struct {
	weight *weft.Weight
	bias   *weft.Tensor
}

func (b *Builder) linear(name checkpoint.Name, outputs, inputs int) linear {
	return linear{
		weight: b.Matrix(name, outputs, inputs),
		bias:   b.Vector(b.OptionalFloats(name, "bias", outputs)),
	}
}

func (l linear) into(out *weft.Tensor) weft.Projection {
	return weft.Projection{Out: out, Weight: l.weight, Bias: l.bias}
}

// apply sets out to the layer's result for x.
func (l linear) apply(p *Pass, out, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(p.Rows(out), p.Rows(x), l.weight, weft.MatMulOptions{Bias: l.bias})
	})
}

// addTo adds the layer's result for x to sum.
func (l linear) addTo(p *Pass, sum, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(p.Rows(sum), p.Rows(x), l.weight, weft.MatMulOptions{Bias: l.bias, Residual: p.Rows(sum)})
	})
}
