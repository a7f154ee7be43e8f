// Package arch holds the architectures, each written once over weft.Ops.
package arch

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// Network is a loaded model.
type Network interface {
	// Body takes s.Tokens through the layers. It stores every row's keys and values, and leaves
	// the final state of the wanted rows in s.Wanted.X.
	Body(o *weft.Ops, s *Step) error
	// Head turns final states into logits.
	Head(o *weft.Ops, logits, x *weft.Tensor) error
}

// Step is the input and the working space of one forward pass.
type Step struct {
	Tokens  *weft.Tensor
	Batch   *weft.Batch
	Caches  []*weft.Cache // one for each layer
	Q, K, V *weft.Tensor

	All Rows
	// Wanted is for the rows whose logits are needed. It equals All if they all are, and is zero
	// if none is. Otherwise Pick lists them.
	Wanted Rows
	Pick   *weft.Tensor
}

// Rows is the working space of a layer from its attention onwards.
type Rows struct {
	X        *weft.Tensor // the residual stream
	Attended *weft.Tensor
	Inner    *weft.Tensor // the feed-forward layer's activations
	Branch   *weft.Tensor // what a block adds to X; only if NeedsBranch
}

// NeedsBranch reports whether the architecture uses Rows.Branch.
func NeedsBranch(c *config.Config) bool { return c.Architecture == config.Gemma3 }

// Load builds the network of the loader's checkpoint.
func Load(l *checkpoint.Loader) Network {
	if l.Config.Architecture == config.Gemma3 {
		return loadGemma3(l)
	}
	return loadLlama(l)
}

// layer is a decoder layer, split where the rows stop depending on each other.
type layer interface {
	attend(o *weft.Ops, s *Step, cache *weft.Cache) error // from s.All.X to s.All.Attended
	finish(o *weft.Ops, r Rows) error                     // from r.X and r.Attended to r.X
}

// decoder is what the architectures share: an embedding, a stack of layers and an output.
type decoder struct {
	table, output *weft.Weight
	embed         weft.EmbedOptions
	layers        []layer
	outputNorm    weft.Norm
}

func loadDecoder(l *checkpoint.Loader) *decoder {
	d := &decoder{outputNorm: l.Norm("output_norm", l.Config.Hidden)}
	d.table, d.output = l.Embeddings()
	return d
}

func (d *decoder) Body(o *weft.Ops, s *Step) error {
	if err := o.Embed(s.All.X, s.Tokens, d.table, d.embed); err != nil {
		return err
	}
	last := len(d.layers) - 1
	for i, layer := range d.layers[:last] {
		if err := layer.attend(o, s, s.Caches[i]); err != nil {
			return err
		}
		if err := layer.finish(o, s.All); err != nil {
			return err
		}
	}
	// Once the last layer has stored its keys and values, only the wanted rows need to go on.
	if err := d.layers[last].attend(o, s, s.Caches[last]); err != nil || s.Wanted.X == nil {
		return err
	}
	if s.Pick != nil {
		if err := o.Gather(s.Wanted.X, s.All.X, s.Pick); err != nil {
			return err
		}
		if err := o.Gather(s.Wanted.Attended, s.All.Attended, s.Pick); err != nil {
			return err
		}
	}
	return d.layers[last].finish(o, s.Wanted)
}

func (d *decoder) Head(o *weft.Ops, logits, x *weft.Tensor) error {
	return o.MatMul(logits, x, d.output, weft.MatMulOptions{Norm: d.outputNorm})
}
