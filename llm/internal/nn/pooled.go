package nn

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// pooled is a network that gives one row for each text: its vector, or its score. It runs in a TextSpace.
// In a group, the leader alone pools.
type pooled struct {
	states func(p *Pass)
	pool   weft.PoolOptions
	dense  []dense
}

// dense is a layer after the pooling, and the buffer that it reads.
type dense struct {
	input   Buffer
	weight  *weft.Weight
	options weft.MatMulOptions
}

type denseSpec struct {
	name       checkpoint.Name
	outputs    int
	bias, tanh bool
}

// pooled loads the head of the builder's Config, which ends with the layers of a classifier if there are any. states leaves
// the final state of every token in Residual.
func (b *Builder) pooled(states func(p *Pass), classifier ...denseSpec) Network {
	b.MagnifiesRounding() // a vector is kept and compared with others, so bfloat16's 1% would be too much
	head := b.Config.Head
	var specs []denseSpec
	for _, layer := range head.Dense {
		name := checkpoint.Name{GGUF: layer.Module, Safetensors: layer.Module}
		specs = append(specs, denseSpec{name: name, outputs: layer.Outputs, bias: layer.Bias, tanh: layer.Tanh})
	}
	n := &pooled{states: states, pool: weft.PoolOptions{Max: head.Pooling == config.MaxPooling}}
	width := b.Config.Hidden
	for i, spec := range append(specs, classifier...) {
		layer := dense{input: b.declare(buffer{name: fmt.Sprint("dense ", i), width: width, perText: true})}
		b.OnLeader(func() {
			layer.weight = b.Matrix(spec.name, spec.outputs, width)
			if spec.bias {
				layer.options.Bias = b.Vector(b.Floats(spec.name, "bias", spec.outputs))
			}
		})
		if spec.tanh {
			layer.options.Cap = 1
		}
		n.dense, width = append(n.dense, layer), spec.outputs
	}
	b.needs.Vocab, b.needs.pooling = width, head.Pooling
	return n
}

func (n *pooled) Body(p *Pass) { n.states(p) }

func (n *pooled) Head(p *Pass, results *weft.Tensor) {
	inputOf := func(layer int) *weft.Tensor {
		if layer == len(n.dense) {
			return results
		}
		return p.Rows(n.dense[layer].input)
	}
	p.onLeader(func(o *weft.Ops) error {
		return o.Pool(inputOf(0), p.Rows(Residual), p.firstPooled, p.lastPooled, n.pool)
	})
	for i, layer := range n.dense {
		p.onLeader(func(o *weft.Ops) error { return o.MatMul(inputOf(i+1), inputOf(i), layer.weight, layer.options) })
	}
}
