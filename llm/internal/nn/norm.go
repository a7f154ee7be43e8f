package nn

import (
	"slices"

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

// Branch is a block's result, and the norm that it goes through, if any.
type Branch struct {
	Buffer Buffer
	Norm   Norm
}

// Join sets x to (x + norm(the sum of one or two branches)) × scale.
func (n Norm) Join(p *Pass, x Buffer, scale float32, branches ...Branch) {
	p.Do(func(o *weft.Ops) error {
		terms := make([]weft.Branch, len(branches))
		for i, branch := range branches {
			terms[i] = weft.Branch{X: p.Rows(branch.Buffer), Norm: branch.Norm.norm}
		}
		return o.Join(p.Rows(x), p.Rows(x), weft.JoinOptions{Norm: n.norm, Scale: scale}, terms...)
	})
}

// UnweightedNorm returns a norm whose weights are all 1.
func (b *Builder) UnweightedNorm(width int) weft.Norm {
	return weft.Norm{Weight: b.Vector(slices.Repeat([]float32{1}, width)), Eps: b.Eps}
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
