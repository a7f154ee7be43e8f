package nn

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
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

// Decoder loads a causal decoder, and calls newLayer for each of its layers in turn. If the builder's Config has a Head,
// that takes the place of the output matrix.
func (b *Builder) Decoder(spec DecoderSpec, newLayer func(index int) Layer) Network {
	c := b.Config
	if c.Head != nil {
		return b.pooledDecoder(spec, newLayer)
	}
	d := &decoder{
		embed: weft.EmbedOptions{Scale: spec.EmbedScale},
		head: weft.MatMulOptions{
			Norm: b.scaledNorm(spec.Norm, c.Hidden, cmp.Or(spec.LogitScale, 1)), // the logits are linear in its result
			Cap:  spec.LogitCap,
		},
	}
	d.table, d.output = b.Embeddings(spec.Table, spec.Output, c.Vocab, c.Hidden, c.Tied)
	if share := b.Share(); !share.IsWhole() {
		b.needs.ownLogits = share.OutputRows(c.Vocab)
	}
	for index := range c.Layers {
		d.layers = append(d.layers, newLayer(index))
	}
	return d
}

func (b *Builder) pooledDecoder(spec DecoderSpec, newLayer func(index int) Layer) Network {
	c := b.Config
	b.HasNoLogits()
	b.Ignore(spec.Output)
	d := &decoder{embed: weft.EmbedOptions{Scale: spec.EmbedScale}}
	b.OnLeader(func() { d.table = b.LookupTable(spec.Table, c.Vocab, c.Hidden) })
	for index := range c.Layers {
		d.layers = append(d.layers, newLayer(index))
	}
	if b.needs.ShortContext > 0 {
		b.Fail(config.Unsupported("embedding with longrope", ""))
	}
	var norm weft.Norm
	b.OnLeader(func() { norm = b.norm(spec.Norm, c.Hidden) })
	return b.pooled(func(p *Pass) {
		d.Body(p)
		p.onLeader(func(o *weft.Ops) error {
			return o.RMSNorm(p.Rows(Residual), p.Rows(Residual), norm, weft.NormOptions{})
		})
	})
}

func (d *decoder) Body(p *Pass) {
	p.onLeader(func(o *weft.Ops) error { return o.Embed(p.Rows(Residual), p.Tokens, d.table, d.embed) })
	p.broadcast(Residual)
	for index, layer := range d.layers {
		p.mayNarrow = index == len(d.layers)-1
		layer(p, Residual)
	}
	p.Narrow() // if the last layer has not
}

func (d *decoder) Head(p *Pass, logits *weft.Tensor) {
	p.Do(func(o *weft.Ops) error {
		return o.MatMul(cmp.Or(p.ownLogits, logits), p.Rows(Residual), d.output, d.head)
	})
	p.collective(func(o *weft.Ops, g *weft.Group) error { return o.AllGather(logits, p.ownLogits, g) })
}
