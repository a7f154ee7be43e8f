package nn

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// DecoderSpec describes the two ends of a decoder.
type DecoderSpec struct {
	Table, Norm, Output checkpoint.Name

	EmbedScale float32 // multiplies the embeddings; 0 means 1
	LogitScale float32 // multiplies the logits; 0 means 1
	LogitCap   float32 // unless 0, a logit l then becomes LogitCap × tanh(l / LogitCap)
}

// Layer is the forward pass of one layer, which updates the residual stream x.
type Layer func(p *Pass, x Buffer)

// decoder is an embedding, a stack of layers, a norm and an output matrix.
type decoder struct {
	table, output *weft.Weight
	embed         weft.EmbedOptions
	layers        []Layer
	head          weft.MatMulOptions
}

// Decoder loads a causal decoder, and calls newLayer for each of its layers in turn.
func (b *Builder) Decoder(spec DecoderSpec, newLayer func(index int) Layer) Network {
	c := b.Config
	d := &decoder{
		embed: weft.EmbedOptions{Scale: spec.EmbedScale},
		head: weft.MatMulOptions{
			Norm: b.scaledNorm(spec.Norm, c.Hidden, cmp.Or(spec.LogitScale, 1)), // the logits are linear in its result
			Cap:  spec.LogitCap,
		},
	}
	d.table, d.output = b.Embeddings(spec.Table, spec.Output, c.Vocab, c.Hidden, c.Tied)
	for index := range c.Layers {
		d.layers = append(d.layers, newLayer(index))
	}
	return d
}

func (d *decoder) Body(p *Pass) {
	p.Do(func(o *weft.Ops) error { return o.Embed(p.Rows(Residual), p.Tokens, d.table, d.embed) })
	for index, layer := range d.layers {
		p.mayNarrow = index == len(d.layers)-1
		layer(p, Residual)
	}
	p.Narrow() // if the last layer has not
}

func (d *decoder) Head(p *Pass, logits *weft.Tensor) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(logits, p.Rows(Residual), d.output, d.head)
	})
}
