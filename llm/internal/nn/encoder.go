package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// EncoderSpec describes the two ends of an encoder such as BERT.
type EncoderSpec struct {
	Tokens, Positions, TokenTypes checkpoint.Name // tables, of which a token gets a row each
	Norm                          checkpoint.Name // of their sum

	Types         int // the rows of TokenTypes; 0 if there is no such table
	FirstPosition int // the row of Positions that a text starts at

	PositionBias *weft.Tensor // see weft.EncoderAttention

	// A cross-encoder's score is ClassifierOutput(tanh(ClassifierHidden(the first token's state))).
	ClassifierHidden, ClassifierOutput checkpoint.Name
}

// EncoderLayerSpec describes a layer of an encoder. A norm follows each of its two blocks.
type EncoderLayerSpec struct {
	Q, K, V, Out, AfterAttention checkpoint.Name
	Up, Down, AfterFeedForward   checkpoint.Name
}

type encoder struct {
	tokens *weft.Weight
	places *weft.Tensor // see placeTable
	layers []encoderLayer
	norm   weft.LayerNorm // the last

	placed, work, inner Buffer
}

// encoderLayer holds the norm that comes before each block, as the ops want it.
type encoderLayer struct {
	attention   weft.EncoderAttention
	feedForward weft.EncoderFeedForward
}

// Encoder loads an encoder with the head of the builder's Config, and calls layerSpec for each of its layers in turn.
func (b *Builder) Encoder(spec EncoderSpec, layerSpec func(index int) EncoderLayerSpec) Network {
	c := b.Config
	b.HasNoLogits()
	e := &encoder{
		tokens: b.LookupTable(spec.Tokens, c.Vocab, c.Hidden),
		places: b.placeTable(spec),
		norm:   b.layerNorm(spec.Norm),
		placed: b.Buffer("placed", c.Hidden),
		work:   b.Buffer("inner", 4*c.Hidden), // most often that is one buffer with the next
		inner:  b.Buffer("inner", c.FeedForward),
	}
	square := func(name checkpoint.Name) weft.Linear { return b.biased(name, c.Hidden, c.Hidden) }
	for index := range c.Layers {
		names := layerSpec(index)
		e.layers = append(e.layers, encoderLayer{
			attention: weft.EncoderAttention{
				Norm: e.norm, Q: square(names.Q), K: square(names.K), V: square(names.V), Out: square(names.Out),
				Heads: c.Heads, PositionBias: spec.PositionBias,
			},
			feedForward: weft.EncoderFeedForward{
				Norm: b.layerNorm(names.AfterAttention), Activation: c.Activation,
				Up: b.biased(names.Up, c.FeedForward, c.Hidden), Down: b.biased(names.Down, c.Hidden, c.FeedForward),
			},
		})
		e.norm = b.layerNorm(names.AfterFeedForward)
	}
	if !c.Head.Scores {
		return b.pooled(e.states)
	}
	return b.pooled(e.states,
		denseSpec{name: spec.ClassifierHidden, outputs: c.Hidden, bias: true, tanh: true},
		denseSpec{name: spec.ClassifierOutput, outputs: 1, bias: true})
}

// placeTable adds up the embeddings of each position and each type of token that can occur, so that a step looks up one row
// for both: row type × Context + position.
func (b *Builder) placeTable(spec EncoderSpec) *weft.Tensor {
	c := b.Config
	positions := b.Floats(spec.Positions, "weight", spec.FirstPosition+c.Context, c.Hidden)
	types := make([]float32, c.Hidden)
	if spec.Types > 0 {
		types = b.Floats(spec.TokenTypes, "weight", spec.Types, c.Hidden)
	}
	b.needs.Positions, b.needs.tokenTypes = c.Context, 1
	if c.Head.Scores && spec.Types > 1 {
		b.needs.tokenTypes = 2
	}
	if positions == nil || types == nil { // a survey reads no values
		return nil
	}
	positions = positions[spec.FirstPosition*c.Hidden:]
	sums := make([]float32, 0, b.needs.tokenTypes*len(positions))
	for tokenType := range b.needs.tokenTypes {
		for i, value := range positions {
			sums = append(sums, value+types[tokenType*c.Hidden+i%c.Hidden])
		}
	}
	return b.Table(sums, b.needs.tokenTypes*c.Context)
}

func (b *Builder) layerNorm(name checkpoint.Name) weft.LayerNorm {
	weight, bias := "weight", "bias"
	if b.Has(name, "gamma") { // as the first checkpoints call them
		weight, bias = "gamma", "beta"
	}
	width := b.Config.Hidden
	return weft.LayerNorm{Weight: b.Vector(b.Floats(name, weight, width)), Bias: b.Vector(b.Floats(name, bias, width)), Eps: b.Eps}
}

// biased loads a linear layer that must have a bias.
func (b *Builder) biased(name checkpoint.Name, outputs, inputs int) weft.Linear {
	return weft.Linear{Weight: b.Matrix(name, outputs, inputs), Bias: b.Vector(b.Floats(name, "bias", outputs))}
}

// states leaves the final state of every token in Residual.
func (e *encoder) states(p *Pass) {
	x, batch := p.Rows(Residual), p.space.batches[0]
	p.Do(func(o *weft.Ops) error { return o.Embed(x, p.Tokens, e.tokens, weft.EmbedOptions{}) })
	p.Do(func(o *weft.Ops) error { return o.Gather(p.Rows(e.placed), e.places, p.places) })
	p.Do(func(o *weft.Ops) error { return o.Add(x, x, p.Rows(e.placed)) })
	for _, layer := range e.layers {
		p.Do(func(o *weft.Ops) error { return o.EncoderAttention(x, p.Rows(e.work), batch, layer.attention) })
		p.Do(func(o *weft.Ops) error { return o.EncoderFeedForward(x, p.Rows(e.inner), layer.feedForward) })
	}
	p.Do(func(o *weft.Ops) error { return o.LayerNorm(x, x, e.norm) })
}
