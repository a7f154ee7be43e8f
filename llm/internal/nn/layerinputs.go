package nn

import (
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// LayerInputsSpec describes per-layer embeddings.
type LayerInputsSpec struct {
	Table, Projection, Norm checkpoint.Name

	Tokens int // the rows of the table
	Width  int // of one layer's input
}

// LayerInputs gives each layer an input of its own for each token:
//
//	(√Width × table(token) + norm(projection(embedding) / √Hidden)) / √2
//
// The table and the projection hold those of all the layers side by side. In a group the leader alone has them.
type LayerInputs struct {
	width          int
	table          *weft.Weight
	projection     linear
	norm           weft.Norm
	projected, all Buffer
}

// LayerInputs loads per-layer embeddings.
func (b *Builder) LayerInputs(spec LayerInputsSpec) *LayerInputs {
	hidden, total := b.Config.Hidden, b.Config.Layers*spec.Width
	in := &LayerInputs{width: spec.Width}
	b.OnLeader(func() {
		in.table = b.LookupTable(spec.Table, spec.Tokens, total)
		in.projection = b.linear(spec.Projection, total, hidden)
		in.norm = b.scaledNorm(spec.Norm, spec.Width, 1/math.Sqrt2)
	})
	if b.Share().Leads() {
		in.projected = b.Buffer("projected embedding", total)
	}
	in.all = b.CarriedBuffer("layer inputs", total)
	in.norm.Eps *= float32(hidden) // the same as dividing its input by √Hidden
	return in
}

// Compute works out the inputs of all the layers, while x still holds the embeddings.
func (in *LayerInputs) Compute(p *Pass, x Buffer) {
	if p.space.share.Leads() {
		in.compute(p, x)
	}
	p.broadcast(in.all)
}

func (in *LayerInputs) compute(p *Pass, x Buffer) {
	scale := float32(math.Sqrt(float64(in.width) / 2))
	p.Do(func(o *weft.Ops) error {
		return o.Embed(p.Rows(in.all), p.Tokens, in.table, weft.EmbedOptions{Scale: scale})
	})
	in.projection.apply(p, in.projected, x)
	p.Do(func(o *weft.Ops) error {
		return o.RMSNorm(p.Rows(in.all), p.Rows(in.projected), in.norm, weft.NormOptions{Residual: p.Rows(in.all)})
	})
}

// LayerInput is the block through which one layer reads its input. Its activation is that of the builder's Config.
// It is so small that every rank computes all of it, which spares a collective.
type LayerInput struct {
	all, own   Buffer
	firstCol   int
	gate       projection
	activation weft.Activation
	out        linear
}

// LayerInput loads the block of one layer.
func (b *Builder) LayerInput(in *LayerInputs, layer int, gate, out checkpoint.Name) *LayerInput {
	return &LayerInput{
		all:        in.all,
		own:        b.Buffer("layer input", in.width),
		firstCol:   layer * in.width,
		gate:       b.projection(gate, "layer input's gate", checkpoint.All(in.width)),
		activation: b.Config.Activation,
		out:        b.linear(out, b.Config.Hidden, in.width),
	}
}

// Apply sets result to out(activation(gate(x)) × the layer's input).
func (l *LayerInput) Apply(p *Pass, result, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.Copy(p.Rows(l.own), p.Rows(l.all), weft.CopyOptions{FirstCol: l.firstCol})
	})
	l.gate.apply(p, l.gate.out, x)
	p.Do(func(o *weft.Ops) error { return o.Gate(p.Rows(l.own), p.Rows(l.gate.out), p.Rows(l.own), l.activation) })
	l.out.apply(p, result, l.own)
}
