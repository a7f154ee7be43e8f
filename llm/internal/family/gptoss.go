package family

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// gptOSS is OpenAI's gpt-oss. Every other layer has a window, each head has a sink, and the experts have biases and a
// clamped SwiGLU.
type gptOSS struct {
	Limit float64 `json:"swiglu_limit"`
	Slope float64 `json:"swiglu_alpha"`

	experts nn.ExpertSizes
}

func newGPTOSS() family { return &gptOSS{Limit: 7, Slope: 1.702} }

// gptOSSRope is the scaling of the published models, and of a config.json that gives none.
const gptOSSRope = `{"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": false}`

func (g *gptOSS) readJSON(f *config.JSON) config.Decoder {
	keys := config.Keys{
		Layers: 36, Hidden: 2880, FeedForward: 2880, Heads: 64, KVHeads: 8, HeadDim: 64,
		Vocab: 201088, Context: 131072, Eps: 1e-5, Theta: 150000, Window: new(128),
	}
	experts := expertKeys{Count: 128, Active: 4}
	f.Decode(&keys, &experts, g)
	f.InRange("swiglu_limit", g.Limit, 1e-6, math.MaxFloat32)
	f.InRange("swiglu_alpha", g.Slope, 0, 1e6)
	g.experts = experts.sizes(keys.FeedForward)
	keys.Activation = "silu" // transformers does not read it
	if keys.RopeScaling == nil && keys.RopeParameters == nil {
		f.Fail(json.Unmarshal([]byte(gptOSSRope), &keys.RopeScaling))
	}
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.AllButEvery(2))
	return c
}

func (g *gptOSS) readGGUF(f *config.GGUF) (c config.Decoder) {
	c, g.experts = readGGUFMixture(f)
	// The published files are older than this key. They are known by their scaling.
	isPublished := c.Rope.Factor == 32 && c.Rope.OriginalContext == 4096
	c.Rope.Truncate = new(f.Bool("rope.scaling.yarn_truncate", !isPublished))
	c.WindowRope = c.Rope
	c.WindowRope.Theta = cmp.Or(f.Float("rope.freq_base_swa", 0), c.Rope.Theta)
	c.SetWindow(f.Int("attention.sliding_window", 128), f.Pattern("attention.sliding_window_pattern", c.Layers, 2))
	return c
}

func (g *gptOSS) build(b *nn.Builder) nn.Network {
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		attentionSpec := names.attention(i)
		attentionSpec.Window = b.Config.Windows[i]
		attention := b.Attention(attentionSpec)
		attention.Options.Sinks = b.Vector(b.Floats(names.inLayer(i, "attn_sinks.weight", "self_attn.sinks"), "", b.Config.Heads))

		expertsSpec := names.experts(i, "mlp", g.experts)
		expertsSpec.Norm = names.inLayer(i, "post_attention_norm", "post_attention_layernorm")
		expertsSpec.Router = names.inLayer(i, "ffn_gate_inp", "mlp.router")
		expertsSpec.Interleaved = true
		experts := b.Experts(expertsSpec)
		experts.Mixture.Limit, experts.Mixture.Slope = float32(g.Limit), float32(g.Slope)
		return preNormLayer(attention, experts)
	})
}
