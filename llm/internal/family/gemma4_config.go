package family

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// gemma4Keys are the keys of config.json that are Gemma 4's own.
type gemma4Keys struct {
	Activation    string `json:"hidden_activation"`
	KeysAreValues bool   `json:"attention_k_eq_v"`
	SharedLayers  int    `json:"num_kv_shared_layers"`
	DoubleWide    bool   `json:"use_double_wide_mlp"` // in the layers that borrow a cache
	InputWidth    int    `json:"hidden_size_per_layer_input"`
	InputTokens   int    `json:"vocab_size_per_layer_input"`

	HasExperts  bool `json:"enable_moe_block"`
	Experts     int  `json:"num_experts"`
	Active      int  `json:"top_k_experts"`
	ExpertWidth int  `json:"moe_intermediate_size"`

	// The published files give the sizes of the global layers. transformers saves ByLayer instead, which overrules them.
	GlobalHeadDim int                       `json:"global_head_dim"`
	GlobalKVHeads int                       `json:"num_global_key_value_heads"`
	ByLayer       map[string]map[string]any `json:"per_layer_config"`
}

func (g *gemma4) readJSON(f *config.JSON) config.Decoder {
	keys, own := decodeGemma4Keys(f)
	g.logitCap, keys.LogitCap = keys.LogitCap, 0
	g.keysAreValues, g.hasExperts = own.KeysAreValues, own.HasExperts
	g.inputWidth, g.inputTokens = own.InputWidth, own.InputTokens
	g.experts = nn.ExpertSizes{Count: own.Experts, Active: own.Active, Width: own.ExpertWidth}

	c := f.Decoder(&keys)
	f.InRange("sliding_window", float64(*cmp.Or(keys.Window, new(0))), 1, config.MaxContext)
	f.InRange("num_kv_shared_layers", float64(own.SharedLayers), 0, float64(c.Layers-1))
	f.Windows(&c, &keys, config.AllButEvery(6))
	if f.Err() != nil {
		return c
	}
	c.Windows[c.Layers-1] = 0 // whatever layer_types says
	g.ownCaches = c.Layers - own.SharedLayers
	for i, window := range c.Windows {
		sizes := config.LayerSizes{FeedForward: c.FeedForward, KVHeads: c.KVHeads, HeadDim: c.HeadDim}
		if own.DoubleWide && i >= g.ownCaches {
			sizes.FeedForward *= 2
		}
		if window == 0 && own.ByLayer == nil {
			sizes.HeadDim = own.GlobalHeadDim
			if own.KeysAreValues {
				sizes.KVHeads = cmp.Or(own.GlobalKVHeads, c.KVHeads)
			}
		}
		g.layers = append(g.layers, sizes)
	}
	f.Fail(g.overrideSizes(own.ByLayer))
	f.Fail(g.finish(&c))
	return c
}

// decodeGemma4Keys decodes the text model's keys over the defaults that transformers gives them.
func decodeGemma4Keys(f *config.JSON) (config.Keys, gemma4Keys) {
	keys := config.Keys{
		Layers: 30, Hidden: 2304, FeedForward: 9216, Heads: 8, KVHeads: 4, HeadDim: 256,
		Vocab: 262144, Context: 131072, Eps: 1e-6, Tied: true, Window: new(512), Theta: 1e6, WindowTheta: new(1e4),
	}
	own := gemma4Keys{Activation: "gelu_pytorch_tanh", InputWidth: 256, InputTokens: 262144, GlobalHeadDim: 512}
	isUnified := strings.HasPrefix(f.ModelType, "gemma4_unified")
	if isUnified {
		keys.Context, keys.Window = 262144, new(1024)
	}
	f.DecodeText(&keys)
	f.Decode(&own)
	keys.Activation = own.Activation
	keys.SetRopeIfAbsent(config.Rope{Kind: "proportional", Proportion: 0.25})
	if isUnified { // it has neither, whatever the file says
		own.InputWidth, own.HasExperts = 0, false
	}
	return keys, own
}

// overrideSizes applies per_layer_config.
func (g *gemma4) overrideSizes(byLayer map[string]map[string]any) error {
	for _, index := range slices.Sorted(maps.Keys(byLayer)) {
		i, err := strconv.Atoi(index)
		if err != nil || i < 0 || i >= len(g.layers) {
			return fmt.Errorf("per_layer_config names layer %.100q, but there are %d layers", index, len(g.layers))
		}
		sizes := map[string]*int{"head_dim": &g.layers[i].HeadDim, "num_key_value_heads": &g.layers[i].KVHeads}
		for _, key := range slices.Sorted(maps.Keys(byLayer[index])) {
			if sizes[key] == nil {
				return config.Unsupported(fmt.Sprintf("%.100q in per_layer_config", key), "head_dim, num_key_value_heads")
			}
			size, _ := byLayer[index][key].(float64)
			if !(1 <= size && size <= config.MaxWidth) {
				return fmt.Errorf("per_layer_config gives layer %d no valid %s", i, key)
			}
			*sizes[key] = int(size)
		}
	}
	return nil
}

func (g *gemma4) readGGUF(f *config.GGUF) config.Decoder {
	f.Allow("feed_forward_length", "attention.head_count_kv", "expert_count", "final_logit_softcapping")
	c := f.Decoder()
	c.Activation = weft.GELUTanh
	c.Rope.Theta = f.Float("rope.freq_base", 1e6)
	windowHeadDim := f.Int("attention.key_length_swa", c.HeadDim)
	c.WindowRope = f.WindowRope(config.Rope{Dims: windowHeadDim}, 1e4)
	if f.Int("attention.value_length_swa", windowHeadDim) != windowHeadDim {
		f.Fail(config.Unsupported("a value head of another size than the key head", ""))
	}
	window, shared := f.Int("attention.sliding_window", 0), f.Int("attention.shared_kv_layers", 0)
	f.InRange("attention.sliding_window", float64(window), 1, config.MaxContext)
	f.InRange("attention.shared_kv_layers", float64(shared), 0, float64(c.Layers-1))
	c.SetWindow(window, f.Pattern("attention.sliding_window_pattern", c.Layers, 6))

	*g = gemma4{
		ownCaches:  c.Layers - shared,
		inputWidth: f.Int("embedding_length_per_layer_input", 0), inputTokens: c.Vocab,
		experts: nn.ExpertSizes{
			Count: f.Int("expert_count", 0), Active: f.Int("expert_used_count", 0), Width: f.Int("expert_feed_forward_length", 0),
		},
		logitCap: f.Float("final_logit_softcapping", 0),
		// No keys state these.
		hasExperts:    f.HasTensor("blk.0.ffn_gate_inp.weight"),
		keysAreValues: !f.HasTensor(fmt.Sprintf("blk.%d.attn_v.weight", slices.Index(c.Windows, 0))),
	}
	widths := f.IntsByLayer("feed_forward_length", c.Layers, 0)
	kvHeads := f.IntsByLayer("attention.head_count_kv", c.Layers, c.Heads)
	if f.Err() != nil {
		return c
	}
	for i, window := range c.Windows {
		sizes := config.LayerSizes{FeedForward: widths[i], KVHeads: kvHeads[i], HeadDim: c.HeadDim}
		if window > 0 {
			sizes.HeadDim = windowHeadDim
		}
		g.layers = append(g.layers, sizes)
	}
	f.Fail(g.finish(&c))
	return c
}

// finish checks the settings that either format has given, and gives c the sizes of the first layer and each type's heads.
func (g *gemma4) finish(c *config.Decoder) error {
	switch {
	case g.logitCap != 0 && !(1e-3 <= g.logitCap && g.logitCap <= 1e6):
		return fmt.Errorf("the cap on the logits is %v", g.logitCap)
	case g.inputWidth < 0 || g.inputWidth > config.MaxWidth/c.Layers:
		return fmt.Errorf("the size of a layer's own embedding is %d; want 0 to %d", g.inputWidth, config.MaxWidth/c.Layers)
	case g.inputWidth > 0 && g.inputTokens < c.Vocab:
		return config.Unsupported("a vocab_size_per_layer_input below vocab_size", "")
	}
	headDims := map[bool]int{} // by whether the layer has a window
	for i, sizes := range g.layers {
		if err := c.CheckLayer(sizes); err != nil {
			return fmt.Errorf("layer %d: %w", i, err)
		}
		hasWindow := c.Windows[i] > 0
		if cmp.Or(headDims[hasWindow], sizes.HeadDim) != sizes.HeadDim {
			return config.Unsupported("a head size that differs between layers of one type", "")
		}
		headDims[hasWindow] = sizes.HeadDim
	}
	first := g.layers[0]
	c.FeedForward, c.KVHeads, c.HeadDim = first.FeedForward, first.KVHeads, first.HeadDim
	c.Rope.HeadDim, c.WindowRope.HeadDim = headDims[false], headDims[true]
	return nil
}
