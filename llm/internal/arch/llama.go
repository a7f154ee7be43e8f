package arch

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// llamaLayer is the pre-norm layer of Llama:
//
//	x += attention(norm(x))
//	x += feedForward(norm(x))
//
// Mistral adds a sliding window, Qwen2 biases on Q, K and V, and Qwen3 a norm on each head of Q and K.
type llamaLayer struct {
	attention
	feedForward feedForward
}

func loadLlama(l *checkpoint.Loader) Network {
	d, ropes := loadDecoder(l), loadRopes(l)
	for i := range l.Config.Layers {
		d.layers = append(d.layers, &llamaLayer{
			attention:   loadAttention(l, i, ropes, l.Config.Architecture == config.Qwen3),
			feedForward: loadFeedForward(l, i),
		})
	}
	return d
}

func (y *llamaLayer) finish(o *weft.Ops, r Rows) error {
	if err := o.MatMul(r.X, r.Attended, y.out.weight, weft.MatMulOptions{Bias: y.out.bias, Residual: r.X}); err != nil {
		return err
	}
	return y.feedForward.apply(o, r.X, r, r.X)
}
