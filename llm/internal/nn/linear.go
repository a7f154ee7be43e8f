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

// projection is a linear layer that reads the residual stream, and the buffer that it writes.
type projection struct {
	linear
	out Buffer
}

func (b *Builder) projection(name checkpoint.Name, buffer string, outputs int) projection {
	return projection{b.linear(name, outputs, b.Config.Hidden), b.Buffer(buffer, outputs)}
}

// project takes norm(x) through up to four projections at once.
func project(p *Pass, x Buffer, norm weft.Norm, projections []projection) {
	p.Do(func(o *weft.Ops) error {
		parts := make([]weft.Projection, len(projections))
		for i, part := range projections {
			parts[i] = weft.Projection{Out: p.Rows(part.out), Weight: part.weight, Bias: part.bias}
		}
		return o.Project(p.Rows(x), norm, parts...)
	})
}

// splitProjections loads a projection for each buffer from one matrix, which holds their outputs in turn.
func (b *Builder) splitProjections(joined checkpoint.Name, buffers []string, outputs []int) []projection {
	projections := make([]projection, len(buffers))
	for i, part := range b.Split(joined, b.Config.Hidden, outputs...) {
		projections[i] = projection{linear{weight: part}, b.Buffer(buffers[i], outputs[i])}
	}
	return projections
}
