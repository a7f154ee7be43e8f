package family

import (
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// gemma3 is the text model of Gemma 3. Five layers in six see only a window, and have a rotary embedding of their own.
// EmbeddingGemma is the same, but a token sees those after it too.
type gemma3 struct {
	attentionScale float32 // 0 means 1/√HeadDim
	normOffset     float32 // transformers stores a norm's weight less 1, and GGUF stores it whole
}

// embeddingGemma is the GGUF architecture of EmbeddingGemma.
const embeddingGemma = "gemma-embedding"

func (g *gemma3) readJSON(f *config.JSON) config.Decoder {
	// The published files state only what differs from these defaults.
	keys := config.Keys{
		Layers: 26, Hidden: 2304, FeedForward: 9216, Heads: 8, KVHeads: 4, HeadDim: 256,
		Vocab: 262208, Context: 131072, Eps: 1e-6, Tied: true, Window: new(4096), Theta: 1e6,
	}
	own := struct {
		Activation  string  `json:"hidden_activation"`
		QueryScalar float64 `json:"query_pre_attn_scalar"`
		FullEvery   int     `json:"sliding_window_pattern"`
		WindowTheta float64 `json:"rope_local_base_freq"`
	}{Activation: "gelu_pytorch_tanh", QueryScalar: 256, FullEvery: 6, WindowTheta: 1e4}
	f.EnterTextConfig()
	f.Decode(&keys, &own)
	keys.Activation = own.Activation
	keys.WindowTheta = &own.WindowTheta
	bidirectional := keys.SeesFutureTokens == true
	if bidirectional {
		keys.SeesFutureTokens = nil
	}

	c := f.Decoder(&keys)
	c.ContextIsStretched = true
	f.Windows(&c, &keys, config.AllButEvery(own.FullEvery))
	f.InRange("query_pre_attn_scalar", own.QueryScalar, 1, config.MaxWidth)
	g.attentionScale = float32(1 / math.Sqrt(own.QueryScalar))
	g.normOffset = 1
	if bidirectional {
		seeBothWays(&c)
	}
	return c
}

// seeBothWays makes the attention bidirectional. A window then reaches half as far, on each side.
func seeBothWays(c *config.Decoder) {
	c.Bidirectional = true
	for layer, window := range c.Windows {
		if window > 0 {
			c.Windows[layer] = window/2 + 1
		}
	}
}

func (g *gemma3) readGGUF(f *config.GGUF) config.Decoder {
	if f.Architecture == embeddingGemma {
		f.Allow("attention.causal")
	}
	c := f.Decoder()
	c.Activation = weft.GELUTanh
	c.ContextIsStretched = true
	c.Rope.Theta = f.Float("rope.freq_base", 1e6)
	c.WindowRope = f.WindowRope(c.Rope, 1e4)
	c.SetWindow(f.Int("attention.sliding_window", 0), f.Pattern("attention.sliding_window_pattern", c.Layers, 6))
	if f.Architecture == embeddingGemma {
		seeBothWays(&c)
		if !f.HasTensor("dense_2.weight") {
			f.Doubts = append(f.Doubts, "the file has no dense layers, so its vectors are not those of a model that has them: "+
				"llama.cpp's converter keeps them only with --sentence-transformers-dense-modules")
		}
	}

	// The file does not state the scale of the queries. It follows the head size in every model but the 27B.
	const layersOf27B = 62
	if c.Layers == layersOf27B && c.Hidden >= c.Heads {
		g.attentionScale = float32(1 / math.Sqrt(float64(c.Hidden/c.Heads)))
	}
	return c
}

func (g *gemma3) build(b *nn.Builder) nn.Network {
	b.NormOffset = g.normOffset
	names := findLlamaNames(b)
	ends := names.decoder()
	ends.EmbedScale = float32(math.Sqrt(float64(b.Config.Hidden)))
	return b.Decoder(ends, func(i int) nn.Layer { return g.layer(b, names, i) })
}

// layer normalises each block's result as well as its input:
//
//	x += norm(attention(norm(x)))
//	x += norm(feedForward(norm(x)))
func (g *gemma3) layer(b *nn.Builder, names llamaNames, i int) nn.Layer {
	attentionSpec := names.attention(i)
	attentionSpec.QNorm = names.inLayer(i, "attn_q_norm", "self_attn.q_norm")
	attentionSpec.KNorm = names.inLayer(i, "attn_k_norm", "self_attn.k_norm")
	attentionSpec.Window = b.Config.Windows[i]
	attentionSpec.Scale = g.attentionScale
	feedForwardSpec := names.feedForward(i)
	feedForwardSpec.Norm = names.inLayer(i, "ffn_norm", "pre_feedforward_layernorm")

	attention := b.Attention(attentionSpec)
	afterAttention := b.Norm(names.inLayer(i, "post_attention_norm", "post_attention_layernorm"))
	feedForward := b.FeedForward(feedForwardSpec)
	afterFeedForward := b.Norm(names.inLayer(i, "post_ffw_norm", "post_feedforward_layernorm"))
	branch := b.Buffer("branch", b.Config.Hidden)

	return func(p *nn.Pass, x nn.Buffer) {
		attention.Apply(p, branch, x)
		afterAttention.AddTo(p, x, branch)
		feedForward.Apply(p, branch, x)
		afterFeedForward.AddTo(p, x, branch)
	}
}
