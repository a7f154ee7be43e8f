package family

import (
	"cmp"
	"math"

	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// granite is the dense Granite 3 and 4: Llama with four constant factors.
//
//	x  = Embedding × embed(token)
//	x += Residual × attention(norm(x))      with q·k multiplied by Attention
//	x += Residual × feedForward(norm(x))
//	logits = output(norm(x)) / Logits
type granite struct {
	Embedding float64 `json:"embedding_multiplier"`
	Residual  float64 `json:"residual_multiplier"`
	Attention float64 `json:"attention_multiplier"`
	Logits    float64 `json:"logits_scaling"`

	noRope bool
	// Granite 4 is published under the type of its hybrid siblings, where its feed-forward layer is the shared expert.
	isSharedExpert bool
}

func (g *granite) readJSON(f *config.JSON) config.Decoder {
	*g = granite{Embedding: 1, Residual: 1, Attention: 1, Logits: 1}
	keys := llamaKeys()
	keys.Layers = 32
	keys.Hidden = 4096
	keys.FeedForward = 11008
	keys.Heads = 32
	f.Decode(&keys, g)
	if f.ModelType == "granitemoehybrid" {
		g.readHybridKeys(f, &keys)
	}
	g.checkFactors(f.InRange)
	return f.Decoder(&keys)
}

// readHybridKeys accepts a hybrid model only if it has neither Mamba layers nor experts.
func (g *granite) readHybridKeys(f *config.JSON, keys *config.Keys) {
	hybrid := struct {
		Experts     int    `json:"num_local_experts"`
		SharedWidth int    `json:"shared_intermediate_size"`
		Positions   string `json:"position_embedding_type"`
	}{Experts: 8, SharedWidth: 1024}
	f.Decode(&hybrid)
	if hybrid.Experts > 0 {
		f.Fail(config.Unsupported("Granite with a mixture of experts", ""))
	}
	if keys.LayerTypes == nil { // then every layer is one
		f.Fail(config.Unsupported("Granite with Mamba layers", ""))
	}
	f.CheckLayerTypes(keys, "attention", "full_attention")
	keys.FeedForward = hybrid.SharedWidth
	g.noRope = hybrid.Positions != "rope"
	g.isSharedExpert = true
}

func (g *granite) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	c.Interleaved = true
	// A factor of 0 stands for the usual one.
	g.Embedding = cmp.Or(f.Float("embedding_scale", 0), 1)
	g.Residual = cmp.Or(f.Float("residual_scale", 0), 1)
	g.Attention = cmp.Or(f.Float("attention.scale", 0), 1/math.Sqrt(float64(c.HeadDim)))
	g.Logits = cmp.Or(f.Float("logit_scale", 0), 1)
	g.noRope = !f.Bool("rope.scaling.finetuned", true) // llama.cpp uses this key as Granite's switch
	g.checkFactors(f.InRange)
	return c
}

func (g *granite) checkFactors(inRange func(name string, value, low, high float64)) {
	const low, high = 1e-6, 1e6
	inRange("the embedding multiplier", g.Embedding, low, high)
	inRange("the residual multiplier", g.Residual, low, high)
	inRange("the attention multiplier", g.Attention, low, high)
	inRange("the scaling of the logits", g.Logits, low, high)
}

// build keeps x/Residual in place of x, so that the blocks are added unscaled, as Llama's are. Only norms read x, and a
// norm of x/r with epsilon e/r² is the norm of x with epsilon e.
func (g *granite) build(b *nn.Builder) nn.Network {
	b.Eps = float32(float64(b.Config.Eps) / (g.Residual * g.Residual))
	names := findLlamaNames(b)
	ends := names.decoder()
	ends.EmbedScale = float32(g.Embedding / g.Residual)
	ends.LogitScale = float32(1 / g.Logits)
	return b.Decoder(ends, func(i int) nn.Layer {
		attention := names.attention(i)
		attention.Scale = float32(g.Attention)
		attention.NoRope = g.noRope
		feedForward := names.feedForward(i)
		if g.isSharedExpert {
			feedForward.GateUp = names.inLayer(i, "", "shared_mlp.input_linear")
			feedForward.Down = names.inLayer(i, "", "shared_mlp.output_linear")
		}
		return llamaLayer(b, attention, feedForward)
	})
}
