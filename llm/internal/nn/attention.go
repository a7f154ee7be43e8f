package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/state"
)

// AttentionSpec describes an attention block. Its sizes are those of the builder's Config.
type AttentionSpec struct {
	Norm, Q, K, V, Out checkpoint.Name
	QNorm, KNorm       checkpoint.Name // if set, each head is normalised

	Window int     // how many positions a row sees, its own included; 0 means all
	Scale  float32 // multiplies q·k; 0 means 1/√HeadDim
	NoRope bool    // the layer has no position embedding
}

// Attention is grouped-query self-attention behind an RMS norm.
type Attention struct {
	norm         weft.Norm
	q, k, v, out linear
	options      weft.AttentionOptions

	cache                           Cache
	queries, keys, values, attended Buffer
}

// Attention loads an attention block.
func (b *Builder) Attention(spec AttentionSpec) *Attention {
	c := b.Config
	queryWidth := c.Heads * c.HeadDim
	keyWidth := c.KVHeads * c.HeadDim
	a := &Attention{
		norm:    b.norm(spec.Norm, c.Hidden),
		q:       b.linear(spec.Q, queryWidth, c.Hidden),
		k:       b.linear(spec.K, keyWidth, c.Hidden),
		v:       b.linear(spec.V, keyWidth, c.Hidden),
		out:     b.linear(spec.Out, c.Hidden, queryWidth),
		options: weft.AttentionOptions{Scale: spec.Scale, Window: spec.Window},

		cache:    b.Cache(state.CacheNeed{Shape: state.Shape{KVHeads: c.KVHeads, HeadDim: c.HeadDim}, Window: spec.Window}),
		queries:  b.Buffer("queries", queryWidth),
		keys:     b.Buffer("keys", keyWidth),
		values:   b.Buffer("values", keyWidth),
		attended: b.CarriedBuffer("attended", queryWidth),
	}
	if spec.QNorm != (checkpoint.Name{}) {
		a.options.QNorm = b.norm(spec.QNorm, c.HeadDim)
		a.options.KNorm = b.norm(spec.KNorm, c.HeadDim)
	}
	switch {
	case spec.NoRope:
	case spec.Window > 0:
		a.options.Rope = b.rope(c.WindowRope)
	default:
		a.options.Rope = b.rope(c.Rope)
	}
	return a
}

// Apply sets out to attention(norm(x)).
func (a *Attention) Apply(p *Pass, out, x Buffer) {
	a.attend(p, x)
	a.out.apply(p, out, a.attended)
}

// AddTo adds attention(norm(x)) to x.
func (a *Attention) AddTo(p *Pass, x Buffer) {
	a.attend(p, x)
	a.out.addTo(p, x, a.attended)
}

func (a *Attention) attend(p *Pass, x Buffer) {
	p.Do(func(o *weft.Ops) error {
		q, k, v := p.Rows(a.queries), p.Rows(a.keys), p.Rows(a.values)
		if err := o.Project(p.Rows(x), a.norm, a.q.into(q), a.k.into(k), a.v.into(v)); err != nil {
			return err
		}
		cache, batch := p.Cache(a.cache)
		return o.Attention(p.Rows(a.attended), q, k, v, cache, batch, a.options)
	})
	p.Narrow()
}
