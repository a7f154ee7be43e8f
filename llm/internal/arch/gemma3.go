package arch

import (
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// gemma3Layer normalises each block's result as well as its input:
//
//	x += norm(attention(norm(x)))
//	x += norm(feedForward(norm(x)))
//
// Each head of Q and K is normalised too, and most layers see only a window.
type gemma3Layer struct {
	attention
	feedForward                      feedForward
	afterAttention, afterFeedForward weft.Norm
}

func loadGemma3(l *checkpoint.Loader) Network {
	hidden := l.Config.Hidden
	d, ropes := loadDecoder(l), loadRopes(l)
	d.embed.Scale = float32(math.Sqrt(float64(hidden)))
	for i := range l.Config.Layers {
		d.layers = append(d.layers, &gemma3Layer{
			attention:        loadAttention(l, i, ropes, true),
			afterAttention:   l.Norm(module(i, "post_attention_norm"), hidden),
			feedForward:      loadFeedForward(l, i),
			afterFeedForward: l.Norm(module(i, "post_ffw_norm"), hidden),
		})
	}
	return d
}

func (y *gemma3Layer) finish(o *weft.Ops, r Rows) error {
	addToX := weft.NormOptions{Residual: r.X}
	if err := o.MatMul(r.Branch, r.Attended, y.out.weight, weft.MatMulOptions{Bias: y.out.bias}); err != nil {
		return err
	}
	if err := o.RMSNorm(r.X, r.Branch, y.afterAttention, addToX); err != nil {
		return err
	}
	if err := y.feedForward.apply(o, r.Branch, r, nil); err != nil {
		return err
	}
	return o.RMSNorm(r.X, r.Branch, y.afterFeedForward, addToX)
}
