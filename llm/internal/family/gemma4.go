package family

import (
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// gemma4 is the text model of Gemma 4. Most layers see only a window; the others, the global layers, have larger heads
// and turn only a part of each. The small models add an embedding for each layer, and their last layers borrow the keys
// and values of earlier ones. The 26B has experts beside each feed-forward block.
//
// gemma4_config.go reads its settings.
type gemma4 struct {
	layers      []config.LayerSizes
	ownCaches   int // the layers from this one on borrow theirs
	inputWidth  int // of a layer's own embedding; 0 if there is none
	inputTokens int // the rows of the table of those
	experts     nn.ExpertSizes
	logitCap    float64

	hasExperts    bool
	keysAreValues bool // in the global layers
}

func (g *gemma4) build(b *nn.Builder) nn.Network {
	b.MagnifiesRounding() // nothing scales its attention scores down
	names := findLlamaNames(b)
	ends := names.decoder()
	ends.EmbedScale = float32(math.Sqrt(float64(b.Config.Hidden)))
	ends.LogitCap = float32(g.logitCap)

	var inputs *nn.LayerInputs
	if g.inputWidth > 0 {
		inputs = b.LayerInputs(nn.LayerInputsSpec{
			Table:      checkpoint.Name{GGUF: "per_layer_token_embd", Safetensors: names.body + "embed_tokens_per_layer"},
			Projection: checkpoint.Name{GGUF: "per_layer_model_proj", Safetensors: names.body + "per_layer_model_projection"},
			Norm:       checkpoint.Name{GGUF: "per_layer_proj_norm", Safetensors: names.body + "per_layer_projection_norm"},
			Tokens:     g.inputTokens, Width: g.inputWidth,
		})
	}
	lenders := map[int]*nn.Attention{} // for each window, the last block so far that has a cache
	return b.Decoder(ends, func(i int) nn.Layer {
		return g.layer(b, names, i, g.attention(b, names, i, lenders), inputs)
	})
}

// layer is:
//
//	x += norm(attention(norm(x)))
//	x += norm(feedForward(norm(x)))
//	x += norm(projection(activation(gate(x)) × the layer's input))    if the model has such inputs
//	x *= scalar
func (g *gemma4) layer(b *nn.Builder, names llamaNames, i int, attention *nn.Attention, inputs *nn.LayerInputs) nn.Layer {
	afterAttention := b.Norm(names.inLayer(i, "post_attention_norm", "post_attention_layernorm"))
	feedForward := g.feedForward(b, names, i)
	afterFeedForward := b.Norm(names.inLayer(i, "post_ffw_norm", "post_feedforward_layernorm"))
	scalar := gemma4Scalar(b, names.inLayer(i, "layer_output_scale.weight", "layer_scalar"))
	branch := b.Buffer("branch", b.Config.Hidden)

	blocks := func(p *nn.Pass, x nn.Buffer, scale float32) {
		attention.Apply(p, branch, x)
		afterAttention.Join(p, x, 1, nn.Branch{Buffer: branch})
		afterFeedForward.Join(p, x, scale, feedForward(p, x)...)
	}
	if inputs == nil {
		return func(p *nn.Pass, x nn.Buffer) { blocks(p, x, scalar) }
	}

	input := b.LayerInput(inputs, i, names.inLayer(i, "inp_gate", "per_layer_input_gate"), names.inLayer(i, "proj", "per_layer_projection"))
	afterInput := b.Norm(names.inLayer(i, "post_norm", "post_per_layer_input_norm"))
	return func(p *nn.Pass, x nn.Buffer) {
		if i == 0 {
			inputs.Compute(p, x)
		}
		blocks(p, x, 1)
		input.Apply(p, branch, x)
		afterInput.Join(p, x, scalar, nn.Branch{Buffer: branch})
	}
}

// attention loads the attention block of layer i, and lists it among the lenders if it has a cache of its own.
func (g *gemma4) attention(b *nn.Builder, names llamaNames, i int, lenders map[int]*nn.Attention) *nn.Attention {
	spec := names.attention(i)
	spec.QNorm = names.inLayer(i, "attn_q_norm", "self_attn.q_norm")
	spec.KNorm = names.inLayer(i, "attn_k_norm", "self_attn.k_norm")
	spec.KVHeads, spec.HeadDim = g.layers[i].KVHeads, g.layers[i].HeadDim
	spec.Window = b.Config.Windows[i]
	spec.Scale = 1

	if i >= g.ownCaches {
		if spec.Borrow = lenders[spec.Window]; spec.Borrow == nil {
			b.Fail(fmt.Errorf("layer %d shares keys and values, but no layer of its type before it has any", i))
		}
		b.Ignore(spec.K, spec.V, spec.KNorm) // the published files hold them all the same
		return b.Attention(spec)
	}
	if g.keysAreValues && spec.Window == 0 {
		spec.V = checkpoint.Name{}
	}
	attention := b.Attention(spec)
	attention.Options.VNorm = b.UnweightedNorm(spec.HeadDim)
	lenders[spec.Window] = attention
	return attention
}

// feedForward loads the feed-forward block of layer i, as a function that computes the terms of its result. With experts
// there are two, each with its norm: the dense block's and theirs.
func (g *gemma4) feedForward(b *nn.Builder, names llamaNames, i int) func(p *nn.Pass, x nn.Buffer) []nn.Branch {
	spec := names.feedForward(i)
	spec.Norm = names.inLayer(i, "ffn_norm", "pre_feedforward_layernorm")
	spec.Width = g.layers[i].FeedForward
	dense := nn.Branch{Buffer: b.Buffer("branch", b.Config.Hidden)}

	if !g.hasExperts {
		feedForward := b.FeedForward(spec)
		return func(p *nn.Pass, x nn.Buffer) []nn.Branch {
			feedForward.Apply(p, dense.Buffer, x)
			return []nn.Branch{dense}
		}
	}

	experts := b.Experts(nn.ExpertsSpec{
		ExpertSizes: g.experts,
		Norm:        names.inLayer(i, "pre_ffw_norm_2", "pre_feedforward_layernorm_2"),
		Router:      names.inLayer(i, "ffn_gate_inp", "router.proj"),
		Names:       names.expertNames(i, "experts"),
		Shared:      &spec,
	})
	experts.Mixture.Router.Norm = gemma4RouterNorm(b, names.inLayer(i, "ffn_gate_inp.scale", "router.scale"))
	experts.Mixture.Router.Scales = b.Vector(b.OptionalFloats(names.inLayer(i, "ffn_down_exps.scale", "router.per_expert_scale"), "", g.experts.Count))
	dense.Norm = b.Norm(names.inLayer(i, "post_ffw_norm_1", "post_feedforward_layernorm_1"))
	routed := nn.Branch{
		Buffer: b.Buffer("routed", b.Config.Hidden),
		Norm:   b.Norm(names.inLayer(i, "post_ffw_norm_2", "post_feedforward_layernorm_2")),
	}
	return func(p *nn.Pass, x nn.Buffer) []nn.Branch {
		experts.Apply(p, routed.Buffer, dense.Buffer, x)
		return []nn.Branch{dense, routed}
	}
}

// gemma4RouterNorm loads the router's own norm, whose result is divided by √Hidden.
func gemma4RouterNorm(b *nn.Builder, tensor checkpoint.Name) weft.Norm {
	weights := b.Floats(tensor, "", b.Config.Hidden)
	for i := range weights {
		weights[i] /= float32(math.Sqrt(float64(b.Config.Hidden)))
	}
	return weft.Norm{Weight: b.Vector(weights), Eps: b.Eps}
}

// gemma4Scalar loads the factor on a layer's result.
func gemma4Scalar(b *nn.Builder, tensor checkpoint.Name) float32 {
	values := b.OptionalFloats(tensor, "", 1)
	if values == nil {
		return 1
	}
	if size := math.Abs(float64(values[0])); !(size > 0 && size <= math.MaxFloat32) {
		b.Fail(fmt.Errorf("the scalar of a layer is %v", values[0]))
	}
	return values[0]
}
