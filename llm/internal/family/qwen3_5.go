package family

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// qwen35 is the text model of the dense Qwen3.5 and 3.6. Three layers in four have a gated delta net in place of attention.
// The others have Qwen3's attention with a gate on each head, and rotate only a part of the head.
type qwen35 struct {
	delta    weft.DeltaShape
	hasDelta config.Pattern
	// llama.cpp's converter adds 1 to the norms' weights, works out the scale of the decay and reorders the value heads.
	isConverted bool
}

// qwen35Keys returns the defaults that transformers gives Qwen3.5's keys.
func qwen35Keys() config.Keys {
	return config.Keys{
		Layers: 32, Hidden: 4096, FeedForward: 12288, Heads: 16, KVHeads: 4, HeadDim: 256,
		Vocab: 248320, Context: 32768, Eps: 1e-6, Theta: 1e4, Activation: "silu", PartialRotary: 0.25, RotatesPart: true,
	}
}

func (q *qwen35) readJSON(f *config.JSON) config.Decoder {
	keys := qwen35Keys()
	f.DecodeText(&keys)
	return q.readJSONLayers(f, &keys)
}

// readJSONLayers reads which layers have a delta net, and its shape. The rotary embedding's sections, mrope_section, are not
// read: a token of text has the same position in all of them.
func (q *qwen35) readJSONLayers(f *config.JSON, keys *config.Keys) config.Decoder {
	own := struct {
		KeyHeads   int    `json:"linear_num_key_heads"`
		ValueHeads int    `json:"linear_num_value_heads"`
		KeyDim     int    `json:"linear_key_head_dim"`
		ValueDim   int    `json:"linear_value_head_dim"`
		Taps       int    `json:"linear_conv_kernel_dim"`
		FullEvery  int    `json:"full_attention_interval"`
		Gate       string `json:"output_gate_type"`
	}{KeyHeads: 16, ValueHeads: 32, KeyDim: 128, ValueDim: 128, Taps: 4, FullEvery: 4, Gate: "silu"}
	f.Decode(&own)
	for _, activation := range []string{keys.Activation, own.Gate} {
		if activation != "silu" && activation != "swish" {
			f.Fail(config.Unsupported(fmt.Sprintf("activation %.100q in a delta net", activation), "silu"))
		}
	}
	q.delta = weft.DeltaShape{KeyHeads: own.KeyHeads, ValueHeads: own.ValueHeads, KeyDim: own.KeyDim, ValueDim: own.ValueDim, Taps: own.Taps}

	f.CheckLayerTypes(keys, "linear_attention", "full_attention")
	q.hasDelta = config.AllButEvery(own.FullEvery)
	if keys.LayerTypes != nil {
		q.hasDelta = func(layer int) bool { return keys.LayerTypes[layer] == "linear_attention" }
	}
	return f.Decoder(keys)
}

func (q *qwen35) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	q.readGGUFLayers(f, c.Layers)
	return c
}

func (q *qwen35) readGGUFLayers(f *config.GGUF, layers int) {
	q.delta = weft.DeltaShape{
		KeyHeads: f.Int("ssm.group_count", 0), ValueHeads: f.Int("ssm.time_step_rank", 0),
		KeyDim: f.Int("ssm.state_size", 0), Taps: f.Int("ssm.conv_kernel", 0),
	}
	q.delta.ValueDim = f.Int("ssm.inner_size", 0) / max(q.delta.ValueHeads, 1)
	q.hasDelta = f.Pattern("attention.recurrent_layers", layers, f.Int("full_attention_interval", 4))
	q.isConverted = true
}

func (q *qwen35) build(b *nn.Builder) nn.Network {
	return q.buildWith(b, func(_ llamaNames, _ int, dense nn.FeedForwardSpec) block { return b.FeedForward(dense) })
}

// buildWith builds the model with the feed-forward blocks that a function makes, given the spec of layer i's dense one.
func (q *qwen35) buildWith(b *nn.Builder, feedForward func(names llamaNames, i int, dense nn.FeedForwardSpec) block) nn.Network {
	if !q.isConverted {
		b.NormOffset = 1
	}
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		dense := names.feedForward(i)
		dense.Norm = names.inLayer(i, "post_attention_norm", "post_attention_layernorm")
		return preNormLayer(q.mixer(b, names, i), feedForward(names, i, dense))
	})
}

func (q *qwen35) mixer(b *nn.Builder, names llamaNames, i int) block {
	attention := names.attention(i)
	if !q.hasDelta(i) {
		attention.QNorm = names.inLayer(i, "attn_q_norm", "self_attn.q_norm")
		attention.KNorm = names.inLayer(i, "attn_k_norm", "self_attn.k_norm")
		attention.Gated = true
		return b.Attention(attention)
	}
	return b.DeltaNet(nn.DeltaNetSpec{
		Shape:            q.delta,
		Norm:             attention.Norm,
		QKV:              names.inLayer(i, "attn_qkv", "linear_attn.in_proj_qkv"),
		Gate:             names.inLayer(i, "attn_gate", "linear_attn.in_proj_z"),
		QKVAndGate:       names.inLayer(i, "attn_qkv_gate", ""),
		Strength:         names.inLayer(i, "ssm_beta", "linear_attn.in_proj_b"),
		Decay:            names.inLayer(i, "ssm_alpha", "linear_attn.in_proj_a"),
		StrengthAndDecay: names.inLayer(i, "ssm_beta_alpha", ""),
		Conv:             names.inLayer(i, "ssm_conv1d", "linear_attn.conv1d"),
		DecayScale:       names.inLayer(i, "ssm_a", "linear_attn.A_log"),
		DecayBias:        names.inLayer(i, "ssm_dt.bias", "linear_attn.dt_bias"),
		HeadNorm:         names.inLayer(i, "ssm_norm", "linear_attn.norm"),
		Out:              names.inLayer(i, "ssm_out", "linear_attn.out_proj"),
		DecayScaleIsLog:  !q.isConverted,
		Cyclic:           q.isConverted,
	})
}
