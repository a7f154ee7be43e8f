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

// linear loads a layer that every rank holds whole.
func (b *Builder) linear(name checkpoint.Name, outputs, inputs int) linear {
	return linear{weight: b.Matrix(name, outputs, inputs), bias: b.Bias(name, checkpoint.All(outputs))}
}

// apply sets out to the layer's result for x.
func (l linear) apply(p *Pass, out, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(p.Rows(out), p.Rows(x), l.weight, weft.MatMulOptions{Bias: l.bias})
	})
}

// output is the linear layer that ends a block. A rank has some of its inputs, so the ranks' results are summed, and the
// leader alone has its bias.
type output struct{ part linear }

func (b *Builder) output(name checkpoint.Name, inputs checkpoint.Part) output {
	outputs := checkpoint.All(b.Config.Hidden)
	part := linear{weight: b.Submatrix(name, outputs, inputs)}
	b.OnLeader(func() { part.bias = b.Bias(name, outputs) })
	return output{part}
}

// apply sets out to the layer's result for x.
func (l output) apply(p *Pass, out, x Buffer) {
	l.part.apply(p, out, x)
	p.allReduce(out)
}

// addTo adds the layer's result for x to sum.
func (l output) addTo(p *Pass, sum, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(p.Rows(sum), p.Rows(x), l.part.weight, weft.MatMulOptions{Bias: l.part.bias, Residual: p.residual(sum)})
	})
	p.allReduce(sum)
}

// projection is a linear layer that reads the residual stream, and the buffer that it writes. A rank has some of its outputs.
type projection struct {
	linear
	out Buffer
}

func (b *Builder) projection(name checkpoint.Name, buffer string, outputs checkpoint.Part) projection {
	part := linear{weight: b.Submatrix(name, outputs, checkpoint.All(b.Config.Hidden)), bias: b.Bias(name, outputs)}
	return projection{part, b.Buffer(buffer, outputs.Len())}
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
func (b *Builder) splitProjections(joined checkpoint.Name, buffers []string, outputs ...checkpoint.Part) []projection {
	projections := make([]projection, len(buffers))
	for i, part := range b.Split(joined, b.Config.Hidden, outputs...) {
		projections[i] = projection{linear{weight: part}, b.Buffer(buffers[i], outputs[i].Len())}
	}
	return projections
}
