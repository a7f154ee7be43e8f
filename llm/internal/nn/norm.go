package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// Norm is an RMS norm that stands by itself. Those that come before a matrix are fused into their blocks.
type Norm struct{ norm weft.Norm }

// Norm loads a norm as wide as the residual stream.
func (b *Builder) Norm(name checkpoint.Name) Norm { return Norm{b.norm(name, b.Config.Hidden)} }

// AddTo adds norm(branch) to x.
func (n Norm) AddTo(p *Pass, x, branch Buffer) {
	p.Do(func(o *weft.Ops) error {
		return o.RMSNorm(p.Rows(x), p.Rows(branch), n.norm, weft.NormOptions{Residual: p.Rows(x)})
	})
}

func (b *Builder) norm(name checkpoint.Name, width int) weft.Norm {
	return b.scaledNorm(name, width, 1)
}

// scaledNorm loads a norm whose result is multiplied by scale.
func (b *Builder) scaledNorm(name checkpoint.Name, width int, scale float32) weft.Norm {
	weights := b.Floats(name, "weight", width)
	for i, weight := range weights {
		weights[i] = (weight + b.NormOffset) * scale
	}
	return weft.Norm{Weight: b.Vector(weights), Eps: b.Eps}
}
