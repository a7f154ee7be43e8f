package arch

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

func module(layer int, name string) string { return fmt.Sprintf("blk.%d.%s", layer, name) }

// linear is a matrix and, if the checkpoint has one, its bias.
type linear struct {
	weight *weft.Weight
	bias   *weft.Tensor
}

func loadLinear(l *checkpoint.Loader, module string, outputs, inputs int) linear {
	return linear{l.Matrix(module, outputs, inputs), l.Bias(module, outputs)}
}

func (p linear) into(out *weft.Tensor) weft.Projection {
	return weft.Projection{Out: out, Weight: p.weight, Bias: p.bias}
}

// ropes holds the rotary embeddings of the layers that see everything and of those with a window.
type ropes struct{ full, window weft.Rope }

func loadRopes(l *checkpoint.Loader) ropes {
	return ropes{loadRope(l, &l.Config.Rope), loadRope(l, &l.Config.WindowRope)}
}

func loadRope(l *checkpoint.Loader, r *config.Rope) weft.Rope {
	freqs := r.Frequencies()
	// GGUF stores llama3 scaling worked out, as a divisor for each pair.
	for i, divisor := range l.Optional("rope_freqs", "weight", len(freqs)) {
		if !(divisor > 0) {
			l.Fail(fmt.Errorf("tensor rope_freqs.weight holds %v", divisor))
		}
		freqs[i] /= divisor
	}
	return weft.Rope{Freqs: l.Vector(freqs), Interleaved: l.Config.Interleaved, Scale: r.Scale()}
}

// attention is grouped-query self-attention behind an RMS norm.
type attention struct {
	norm         weft.Norm
	q, k, v, out linear
	options      weft.AttentionOptions
}

func loadAttention(l *checkpoint.Loader, layer int, r ropes, normHeads bool) attention {
	c := l.Config
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	a := attention{
		norm:    l.Norm(module(layer, "attn_norm"), c.Hidden),
		q:       loadLinear(l, module(layer, "attn_q"), queries, c.Hidden),
		k:       loadLinear(l, module(layer, "attn_k"), keys, c.Hidden),
		v:       loadLinear(l, module(layer, "attn_v"), keys, c.Hidden),
		out:     loadLinear(l, module(layer, "attn_output"), c.Hidden, queries),
		options: weft.AttentionOptions{Rope: r.full, Scale: c.AttentionScale, Window: c.Windows[layer]},
	}
	if a.options.Window > 0 {
		a.options.Rope = r.window
	}
	if normHeads {
		a.options.QNorm = l.Norm(module(layer, "attn_q_norm"), c.HeadDim)
		a.options.KNorm = l.Norm(module(layer, "attn_k_norm"), c.HeadDim)
	}
	return a
}

func (a *attention) attend(o *weft.Ops, s *Step, cache *weft.Cache) error {
	if err := o.Project(s.All.X, a.norm, a.q.into(s.Q), a.k.into(s.K), a.v.into(s.V)); err != nil {
		return err
	}
	return o.Attention(s.All.Attended, s.Q, s.K, s.V, cache, s.Batch, a.options)
}

// feedForward is a gated feed-forward layer behind an RMS norm.
type feedForward struct {
	up, down *weft.Weight
	gated    weft.MatMulOptions
}

func loadFeedForward(l *checkpoint.Loader, layer int) feedForward {
	c := l.Config
	return feedForward{
		gated: weft.MatMulOptions{
			Norm:       l.Norm(module(layer, "ffn_norm"), c.Hidden),
			Gate:       l.Matrix(module(layer, "ffn_gate"), c.FeedForward, c.Hidden),
			Activation: c.Activation,
		},
		up:   l.Matrix(module(layer, "ffn_up"), c.FeedForward, c.Hidden),
		down: l.Matrix(module(layer, "ffn_down"), c.Hidden, c.FeedForward),
	}
}

// apply sets out to the layer's result for r.X, plus residual if that is not nil.
func (f *feedForward) apply(o *weft.Ops, out *weft.Tensor, r Rows, residual *weft.Tensor) error {
	if err := o.MatMul(r.Inner, r.X, f.up, f.gated); err != nil {
		return err
	}
	return o.MatMul(out, r.Inner, f.down, weft.MatMulOptions{Residual: residual})
}
