package family

import (
	"cmp"
	"math"

	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// granite is Granite 3 and 4 without Mamba layers: Llama with four constant factors. Its feed-forward block may be a
// mixture of experts.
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

	noRope  bool
	experts nn.ExpertSizes // its Count is 0 in a dense model
	// sharedWidth is that of the shared expert, if there is one. The dense Granite 4 is published with that expert alone.
	sharedWidth int
}

func (g *granite) readJSON(f *config.JSON) config.Decoder {
	*g = granite{Embedding: 1, Residual: 1, Attention: 1, Logits: 1}
	keys := llamaKeys()
	keys.Layers = 32
	keys.Hidden = 4096
	keys.FeedForward = 11008
	keys.Heads = 32
	f.Decode(&keys, g)
	if f.ModelType != "granite" {
		g.readMixtureKeys(f, &keys)
	}
	g.checkRanges(f.InRange)
	return f.Decoder(&keys)
}

// readMixtureKeys reads the keys of the types that may have experts.
func (g *granite) readMixtureKeys(f *config.JSON, keys *config.Keys) {
	experts := expertKeys{Count: 8, Active: 2}
	own := struct {
		SharedWidth int    `json:"shared_intermediate_size"`
		Positions   string `json:"position_embedding_type"`
	}{}
	isHybrid := f.ModelType == "granitemoehybrid"
	if isHybrid {
		own.SharedWidth = 1024
	}
	f.Decode(&experts, &own)
	g.experts = experts.sizes(keys.FeedForward)
	if f.ModelType != "granitemoe" {
		g.sharedWidth = own.SharedWidth
	}
	if !isHybrid {
		return
	}
	if keys.LayerTypes == nil { // then every layer is one
		f.Fail(config.Unsupported("Granite with Mamba layers", ""))
	}
	f.CheckLayerTypes(keys, "attention", "full_attention")
	g.noRope = own.Positions != "rope"
	if g.experts.Count == 0 {
		keys.FeedForward = own.SharedWidth
	}
}

func (g *granite) readGGUF(f *config.GGUF) (c config.Decoder) {
	c, g.experts = readGGUFMixture(f)
	if g.experts.Count != 0 {
		g.sharedWidth = f.Int("expert_shared_feed_forward_length", 0)
	}
	c.Interleaved = true
	// A factor of 0 stands for the usual one.
	g.Embedding = cmp.Or(f.Float("embedding_scale", 0), 1)
	g.Residual = cmp.Or(f.Float("residual_scale", 0), 1)
	g.Attention = cmp.Or(f.Float("attention.scale", 0), 1/math.Sqrt(float64(c.HeadDim)))
	g.Logits = cmp.Or(f.Float("logit_scale", 0), 1)
	g.noRope = !f.Bool("rope.scaling.finetuned", true) // llama.cpp uses this key as Granite's switch
	g.checkRanges(f.InRange)
	return c
}

func (g *granite) checkRanges(inRange func(name string, value, low, high float64)) {
	const low, high = 1e-6, 1e6
	inRange("the embedding multiplier", g.Embedding, low, high)
	inRange("the residual multiplier", g.Residual, low, high)
	inRange("the attention multiplier", g.Attention, low, high)
	inRange("the scaling of the logits", g.Logits, low, high)
	inRange("the size of the shared expert", float64(g.sharedWidth), 0, config.MaxWidth)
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
		return preNormLayer(b.Attention(attention), g.feedForward(b, names, i))
	})
}

func (g *granite) feedForward(b *nn.Builder, names llamaNames, i int) block {
	switch {
	case g.experts.Count == 0 && g.sharedWidth == 0:
		return b.FeedForward(names.feedForward(i))
	case g.experts.Count == 0:
		return b.FeedForward(g.sharedExpert(b, names, i))
	}
	spec := names.experts(i, "block_sparse_moe", g.experts)
	spec.Names.Each = nil
	spec.Router = names.inLayer(i, "ffn_gate_inp", "block_sparse_moe.router")
	if !b.HasWeight(spec.Router) { // the names as published
		spec.Router.Safetensors += ".layer"
		spec.Names.GateUp = names.inLayer(i, "ffn_gate_up_exps", "block_sparse_moe.input_linear")
		spec.Names.Down = names.inLayer(i, "ffn_down_exps", "block_sparse_moe.output_linear")
	}
	if g.sharedWidth > 0 {
		spec.Shared = new(g.sharedExpert(b, names, i))
	}
	return b.Experts(spec)
}

func (g *granite) sharedExpert(b *nn.Builder, names llamaNames, i int) nn.FeedForwardSpec {
	spec := names.feedForward(i)
	spec.Width = g.sharedWidth
	spec.Gate, spec.Up = names.inLayer(i, "ffn_gate_shexp", ""), names.inLayer(i, "ffn_up_shexp", "")
	spec.Down = names.inLayer(i, "ffn_down_shexp", "shared_mlp.output_linear")
	if !b.HasWeight(spec.Gate) { // safetensors joins the two
		spec.GateUp = names.inLayer(i, "ffn_gate_shexp", "shared_mlp.input_linear")
	}
	return spec
}
