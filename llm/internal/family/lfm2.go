package family

import (
	"math"
	"slices"

	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// lfm2 is LFM2 and LFM2.5, and the text model of LFM2-VL. Most layers have a short gated convolution in place of
// attention. The others have Qwen3's attention.
type lfm2 struct {
	taps    int
	hasConv config.Pattern
}

// lfm2Keys returns the defaults that transformers gives LFM2's keys.
func lfm2Keys() config.Keys {
	return config.Keys{
		Layers: 32, Hidden: 2560, FeedForward: 12288, Heads: 32, KVHeads: 8, Vocab: 65536, Context: 128000, Theta: 1e6, Tied: true,
	}
}

func (l *lfm2) readJSON(f *config.JSON) config.Decoder {
	keys := lfm2Keys()
	f.DecodeText(&keys)
	f.CheckTextType("lfm2")
	keys.FeedForward = readLFM2Width(f, keys.FeedForward)
	return l.readJSONLayers(f, &keys)
}

// readLFM2Width returns the width of the feed-forward blocks, which the stated one only leads to.
func readLFM2Width(f *config.JSON, stated int) int {
	own := struct {
		Stated     int      `json:"block_ff_dim"` // the older name of intermediate_size
		Adjust     bool     `json:"block_auto_adjust_ff_dim"`
		Multiplier *float64 `json:"block_ffn_dim_multiplier"`
		MultipleOf float64  `json:"block_multiple_of"`
	}{Stated: stated, Adjust: true, Multiplier: new(1.0), MultipleOf: 256}
	f.Decode(&own)
	if !own.Adjust {
		return own.Stated
	}
	width := math.Floor(2 * float64(own.Stated) / 3)
	if own.Multiplier != nil {
		width = own.MultipleOf * math.Ceil(math.Floor(*own.Multiplier*width)/own.MultipleOf)
	}
	f.InRange("the feed-forward size that the block_ keys give", width, 1, config.MaxWidth)
	return int(width)
}

// readJSONLayers reads the keys that the models with experts have too.
func (l *lfm2) readJSONLayers(f *config.JSON, keys *config.Keys) config.Decoder {
	own := struct {
		Eps  float32 `json:"norm_eps"`
		Taps int     `json:"conv_L_cache"`
		// Older files have these in place of tie_word_embeddings and layer_types.
		Tied            bool  `json:"tie_embedding"`
		AttentionLayers []int `json:"full_attn_idxs"`
	}{Eps: 1e-5, Taps: 3, Tied: keys.Tied}
	f.Decode(&own)
	keys.Eps, keys.Tied, keys.Activation = own.Eps, own.Tied, "silu"
	l.taps = own.Taps

	f.CheckLayerTypes(keys, "conv", "full_attention")
	l.hasConv = func(layer int) bool {
		if keys.LayerTypes != nil {
			return keys.LayerTypes[layer] == "conv"
		}
		return own.AttentionLayers != nil && !slices.Contains(own.AttentionLayers, layer)
	}
	return f.Decoder(keys)
}

// lfm2KVHeads is a list in which 0 marks a layer with a convolution.
const lfm2KVHeads = "attention.head_count_kv"

func (l *lfm2) readGGUF(f *config.GGUF) config.Decoder {
	f.Allow(lfm2KVHeads)
	c := f.Decoder()
	l.readGGUFLayers(f, &c)
	return c
}

func (l *lfm2) readGGUFLayers(f *config.GGUF, c *config.Decoder) {
	kvHeads := f.IntsByLayer(lfm2KVHeads, c.Layers, c.KVHeads)
	l.hasConv = func(layer int) bool { return kvHeads[layer] == 0 }
	l.taps = f.Int("shortconv.l_cache", 0)
	c.SetWindow(f.Int("attention.sliding_window", 0), config.EveryLayer)
}

func (l *lfm2) build(b *nn.Builder) nn.Network {
	return l.buildWith(b, func(_ llamaNames, _ int, dense nn.FeedForwardSpec) block { return b.FeedForward(dense) })
}

// buildWith builds the model with the feed-forward blocks that a function makes, given the spec of layer i's dense one.
func (l *lfm2) buildWith(b *nn.Builder, feedForward func(names llamaNames, i int, dense nn.FeedForwardSpec) block) nn.Network {
	names := findNames(b, checkpoint.Name{GGUF: "token_embd_norm", Safetensors: "embedding_norm"}) // it is the last norm, in spite of its names
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		return preNormLayer(l.mixer(b, names, i), feedForward(names, i, nn.FeedForwardSpec{
			Norm: names.inLayer(i, "ffn_norm", "ffn_norm"),
			Gate: names.inLayer(i, "ffn_gate", "feed_forward.w1"),
			Up:   names.inLayer(i, "ffn_up", "feed_forward.w3"),
			Down: names.inLayer(i, "ffn_down", "feed_forward.w2"),
		}))
	})
}

func (l *lfm2) mixer(b *nn.Builder, names llamaNames, i int) block {
	norm := names.inLayer(i, "attn_norm", "operator_norm")
	if l.hasConv(i) {
		return b.ShortConv(nn.ShortConvSpec{
			Norm: norm,
			In:   names.inLayer(i, "shortconv.in_proj", "conv.in_proj"),
			Conv: names.inLayer(i, "shortconv.conv", "conv.conv"),
			Out:  names.inLayer(i, "shortconv.out_proj", "conv.out_proj"),
			Taps: l.taps,
		})
	}
	attention := names.attention(i)
	attention.Norm = norm
	attention.QNorm = names.inLayer(i, "attn_q_norm", "self_attn.q_layernorm")
	attention.KNorm = names.inLayer(i, "attn_k_norm", "self_attn.k_layernorm")
	attention.Out = names.inLayer(i, "attn_output", "self_attn.out_proj")
	attention.Window = b.Config.Windows[i]
	return b.Attention(attention)
}
