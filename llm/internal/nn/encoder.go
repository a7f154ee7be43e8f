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

// encoder is two tables, a stack of blocks and a norm. In a group, the leader alone has the tables and that norm.
type encoder struct {
	tokens *weft.Weight
	places *weft.Tensor // see placeTable
	blocks []encoderBlock
	norm   weft.LayerNorm

	spare Buffer // as wide as the residual stream
}

// encoderBlock sets x to n + f(n), where n is the norm of x. That norm is the one that follows the block before, as the ops
// want it. In a group, a rank has a part of f.
type encoderBlock struct {
	queue func(o *weft.Ops, p *Pass) error
	// negated is set on a worker, and gives −n. A worker adds that, so that the sum of the ranks has n once.
	negated weft.LayerNorm
}

// Encoder loads an encoder with the head of the builder's Config, and calls layerSpec for each of its layers in turn.
func (b *Builder) Encoder(spec EncoderSpec, layerSpec func(index int) EncoderLayerSpec) Network {
	c := b.Config
	b.HasNoLogits()
	e := &encoder{spare: b.Buffer("spare", c.Hidden)}
	b.OnLeader(func() { e.tokens, e.places = b.LookupTable(spec.Tokens, c.Vocab, c.Hidden), b.placeTable(spec) })
	heads := b.Evenly(c.Heads, "attention heads")
	positionBias := b.ownRows(spec.PositionBias, heads)
	norm := spec.Norm
	for index := range c.Layers {
		names := layerSpec(index)
		e.blocks = append(e.blocks, b.encoderAttention(norm, names, heads, positionBias), b.encoderFeedForward(names))
		norm = names.AfterFeedForward
	}
	b.OnLeader(func() { e.norm = b.layerNorm(norm, 1) })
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

// ownRows returns this rank's rows of a table that has one for each head, and may be nil.
func (b *Builder) ownRows(table *weft.Tensor, heads checkpoint.Part) *weft.Tensor {
	if table == nil {
		return nil
	}
	first := b.Share().Rank * heads.Len()
	own, err := table.Slice(first, first+heads.Len())
	b.Fail(err)
	return own
}

func (b *Builder) encoderAttention(norm checkpoint.Name, names EncoderLayerSpec, heads checkpoint.Part, positionBias *weft.Tensor) encoderBlock {
	c := b.Config
	values := heads.Times(c.Hidden / c.Heads)
	block := weft.EncoderAttention{
		Norm: b.layerNorm(norm, 1), Heads: heads.Len(), PositionBias: positionBias,
		Q: b.biasedInput(names.Q, values), K: b.biasedInput(names.K, values), V: b.biasedInput(names.V, values),
		Out: b.biasedOutput(names.Out, values),
	}
	work := b.Buffer("inner", 4*c.Hidden) // in a whole model, most often one buffer with the feed-forward's
	return encoderBlock{negated: b.negatedOnWorker(norm), queue: func(o *weft.Ops, p *Pass) error {
		return o.EncoderAttention(p.Rows(Residual), p.Rows(work), p.space.batches[0], block)
	}}
}

func (b *Builder) encoderFeedForward(names EncoderLayerSpec) encoderBlock {
	c := b.Config
	inner := b.Inner(names.Down, c.Hidden, c.FeedForward)
	block := weft.EncoderFeedForward{
		Norm: b.layerNorm(names.AfterAttention, 1), Activation: c.Activation,
		Up: b.biasedInput(names.Up, inner), Down: b.biasedOutput(names.Down, inner),
	}
	work := b.Buffer("inner", inner.Len())
	return encoderBlock{negated: b.negatedOnWorker(names.AfterAttention), queue: func(o *weft.Ops, p *Pass) error {
		return o.EncoderFeedForward(p.Rows(Residual), p.Rows(work), block)
	}}
}

// layerNorm loads a norm whose result is multiplied by scale.
func (b *Builder) layerNorm(name checkpoint.Name, scale float32) weft.LayerNorm {
	weight, bias := "weight", "bias"
	if b.Has(name, "gamma") { // as the first checkpoints call them
		weight, bias = "gamma", "beta"
	}
	scaled := func(part string) *weft.Tensor {
		values := b.Floats(name, part, b.Config.Hidden)
		for i := range values {
			values[i] *= scale
		}
		return b.Vector(values)
	}
	return weft.LayerNorm{Weight: scaled(weight), Bias: scaled(bias), Eps: b.Eps}
}

func (b *Builder) negatedOnWorker(norm checkpoint.Name) weft.LayerNorm {
	if b.Share().Leads() {
		return weft.LayerNorm{}
	}
	return b.layerNorm(norm, -1)
}

// biasedInput loads some outputs of a linear layer that reads the residual stream, and must have a bias.
func (b *Builder) biasedInput(name checkpoint.Name, outputs checkpoint.Part) weft.Linear {
	return weft.Linear{
		Weight: b.Submatrix(name, outputs, checkpoint.All(b.Config.Hidden)),
		Bias:   b.Vector(b.FloatsOf(outputs, name, "bias", outputs.Size())),
	}
}

// biasedOutput loads some inputs of a linear layer that ends a block. It must have a bias, which the leader alone gets.
func (b *Builder) biasedOutput(name checkpoint.Name, inputs checkpoint.Part) weft.Linear {
	l := weft.Linear{Weight: b.Submatrix(name, checkpoint.All(b.Config.Hidden), inputs)}
	b.OnLeader(func() { l.Bias = b.Vector(b.Floats(name, "bias", b.Config.Hidden)) })
	return l
}

// states leaves the final state of every token in the leader's Residual.
func (e *encoder) states(p *Pass) {
	x, spare := p.Rows(Residual), p.Rows(e.spare)
	p.onLeader(func(o *weft.Ops) error { return o.Embed(x, p.Tokens, e.tokens, weft.EmbedOptions{}) })
	p.onLeader(func(o *weft.Ops) error { return o.Gather(spare, e.places, p.places) })
	p.onLeader(func(o *weft.Ops) error { return o.Add(x, x, spare) })
	p.broadcast(Residual)
	isWorker := !p.space.share.Leads()
	for _, block := range e.blocks {
		if isWorker {
			p.Do(func(o *weft.Ops) error { return o.LayerNorm(spare, x, block.negated) })
		}
		p.Do(func(o *weft.Ops) error { return block.queue(o, p) })
		if isWorker {
			p.Do(func(o *weft.Ops) error { return o.Add(x, x, spare) })
		}
		p.allReduce(Residual)
	}
	p.onLeader(func(o *weft.Ops) error { return o.LayerNorm(x, x, e.norm) })
}
