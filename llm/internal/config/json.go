package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/jsonfile"
)

// file is config.json. The element type is not read: the tensors' own headers decide it.
type file struct {
	Layers      int     `json:"num_hidden_layers"`
	Hidden      int     `json:"hidden_size"`
	FeedForward int     `json:"intermediate_size"`
	Heads       int     `json:"num_attention_heads"`
	KVHeads     int     `json:"num_key_value_heads"`
	HeadDim     int     `json:"head_dim"`
	Vocab       int     `json:"vocab_size"`
	Context     int     `json:"max_position_embeddings"`
	Eps         float32 `json:"rms_norm_eps"`
	Tied        bool    `json:"tie_word_embeddings"`
	EOS         idList  `json:"eos_token_id"`

	Activation      string  `json:"hidden_act"`
	GemmaActivation string  `json:"hidden_activation"`
	QueryScalar     float64 `json:"query_pre_attn_scalar"`

	Window          *int     `json:"sliding_window"` // here alone, null differs from the default
	UseWindow       bool     `json:"use_sliding_window"`
	FirstWindowed   int      `json:"max_window_layers"`
	WindowPattern   int      `json:"sliding_window_pattern"`
	LayerTypes      []string `json:"layer_types"`
	Theta           float64  `json:"rope_theta"`
	WindowTheta     float64  `json:"rope_local_base_freq"`
	RopeScaling     *rope    `json:"rope_scaling"`
	RopeParameters  *rope    `json:"rope_parameters"`
	OriginalContext float64  `json:"original_max_position_embeddings"`

	// Features that are refused.
	PartialRotary    float64 `json:"partial_rotary_factor"`
	MLPBias          bool    `json:"mlp_bias"`
	LogitCap         float64 `json:"final_logit_softcapping"`
	AttentionCap     float64 `json:"attn_logit_softcapping"`
	SeesFutureTokens bool    `json:"use_bidirectional_attention"`
}

// rope is rope_scaling or rope_parameters: one embedding, or one for each type of layer.
type rope struct {
	Rope
	OldKind       string  `json:"type"`
	PartialRotary float64 `json:"partial_rotary_factor"`
	Full          *rope   `json:"full_attention"`
	Sliding       *rope   `json:"sliding_attention"`
}

// idList is a token id or a list of them.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// defaults returns the values that transformers gives to the fields that a file leaves out.
// Gemma's published files leave out many.
func defaults(modelType string) (architecture string, f file, ok bool) {
	f = file{Eps: 1e-6, Theta: 1e4, Activation: "silu", Context: 32768, Window: new(4096), FirstWindowed: 28}
	switch modelType {
	case Llama:
		f.Context, f.Vocab = 2048, 32000
	case Mistral:
		f.Context, f.Vocab, f.KVHeads = 131072, 32000, 8
	case Qwen2:
		f.Vocab = 151936
	case Qwen3:
		f.Vocab, f.HeadDim = 151936, 128
	case Gemma3, "gemma3_text":
		return Gemma3, file{
			Layers: 26, Hidden: 2304, FeedForward: 9216, Heads: 8, KVHeads: 4, HeadDim: 256, Vocab: 262208,
			Context: 131072, Eps: 1e-6, Tied: true, GemmaActivation: "gelu_pytorch_tanh", QueryScalar: 256,
			Window: new(4096), WindowPattern: 6, Theta: 1e6, WindowTheta: 1e4,
		}, true
	default:
		return "", f, false
	}
	return modelType, f, true
}

// FromJSON reads the text of a config.json.
func FromJSON(data []byte) (*Config, error) {
	var outer struct {
		ModelType    string          `json:"model_type"`
		Text         json.RawMessage `json:"text_config"`
		EOS          idList          `json:"eos_token_id"`
		Quantization *quantization   `json:"quantization_config"`
	}
	if err := jsonfile.Decode(data, &outer); err != nil {
		return nil, err
	}
	if outer.ModelType == "" {
		return nil, errors.New("it has no model_type, so it does not describe a transformers model")
	}
	architecture, f, ok := defaults(outer.ModelType)
	if !ok {
		return nil, Unsupported(fmt.Sprintf("architecture %q", outer.ModelType), "llama, mistral, qwen2, qwen3, gemma3, gemma3_text")
	}
	if outer.ModelType == Gemma3 && outer.Text != nil {
		data = outer.Text
	}
	if err := jsonfile.Decode(data, &f); err != nil {
		return nil, err
	}
	c, err := f.config(architecture)
	if err != nil {
		return nil, err
	}
	if outer.EOS != nil {
		c.EOS = outer.EOS
	}
	if c.AWQGroup, err = outer.Quantization.awqGroup(); err != nil {
		return nil, err
	}
	return c, c.finish()
}

// StopIDs reads the ids that end a turn from the text of a generation_config.json.
func StopIDs(data []byte) ([]int32, error) {
	var f struct {
		EOS idList `json:"eos_token_id"`
	}
	err := jsonfile.Decode(data, &f)
	return f.EOS, err
}

func (f *file) config(architecture string) (*Config, error) {
	c := &Config{
		Architecture: architecture, Layers: f.Layers, Hidden: f.Hidden, FeedForward: f.FeedForward,
		Heads: f.Heads, KVHeads: f.KVHeads, HeadDim: f.HeadDim, Vocab: f.Vocab, Context: f.Context,
		Eps: f.Eps, Tied: f.Tied, EOS: f.EOS,
	}
	if err := cmp.Or(c.checkSizes(), f.checkFeatures()); err != nil {
		return nil, err
	}
	activation := f.Activation
	if architecture == Gemma3 {
		if f.QueryScalar < 1 || f.QueryScalar > maxWidth {
			return nil, fmt.Errorf("query_pre_attn_scalar is %v", f.QueryScalar)
		}
		activation, c.NormOffset, c.AttentionScale = f.GemmaActivation, 1, float32(1/math.Sqrt(f.QueryScalar))
	}
	switch activation {
	case "silu", "swish":
		c.Activation = weft.SiLU
	case "gelu_pytorch_tanh", "gelu_new":
		c.Activation = weft.GELUTanh
	default:
		return nil, Unsupported(fmt.Sprintf("activation %q", activation), "silu, gelu_pytorch_tanh")
	}
	return c, cmp.Or(f.readWindows(c), f.readRopes(c))
}

func (f *file) checkFeatures() error {
	switch {
	case f.MLPBias:
		return Unsupported("mlp_bias", "")
	case f.LogitCap != 0:
		return Unsupported("final_logit_softcapping", "")
	case f.AttentionCap != 0:
		return Unsupported("attn_logit_softcapping", "")
	case f.SeesFutureTokens:
		return Unsupported("use_bidirectional_attention", "")
	}
	return nil
}

func (f *file) readWindows(c *Config) error {
	window, sliding := 0, everyLayer
	if f.Window != nil && (c.Architecture == Mistral || c.Architecture == Gemma3 || f.UseWindow) {
		window = *f.Window
	}
	switch {
	case f.LayerTypes != nil:
		if len(f.LayerTypes) < c.Layers {
			return fmt.Errorf("layer_types has %d entries for %d layers", len(f.LayerTypes), c.Layers)
		}
		for _, kind := range f.LayerTypes {
			if kind != "full_attention" && kind != "sliding_attention" {
				return Unsupported(fmt.Sprintf("layer type %q", kind), "full_attention, sliding_attention")
			}
		}
		sliding = func(layer int) bool { return f.LayerTypes[layer] == "sliding_attention" }
	case c.Architecture == Gemma3:
		sliding = allButEvery(f.WindowPattern)
	case c.Architecture != Mistral:
		sliding = func(layer int) bool { return layer >= f.FirstWindowed }
	}
	c.Windows = windows(c.Layers, window, sliding)
	return nil
}

func (f *file) readRopes(c *Config) error {
	full := cmp.Or(f.RopeScaling, f.RopeParameters, &rope{})
	sliding, slidingTheta := full, f.Theta
	if c.Architecture == Gemma3 { // its scaling is for the global layers alone
		sliding, slidingTheta = &rope{}, f.WindowTheta
	}
	theta := f.Theta
	if p := f.RopeParameters; p != nil {
		theta = cmp.Or(cmp.Or(p.Full, p).Theta, theta)
		sliding = cmp.Or(p.Sliding, sliding)
	}
	if full.Full != nil || full.Sliding != nil {
		full, sliding = cmp.Or(full.Full, &rope{}), cmp.Or(full.Sliding, &rope{})
	}
	if sliding == full {
		slidingTheta = theta
	}
	if share := cmp.Or(full.PartialRotary, sliding.PartialRotary, f.PartialRotary, 1); share != 1 {
		return Unsupported(fmt.Sprintf("partial_rotary_factor %v", share), "")
	}
	c.Rope, c.WindowRope = f.resolve(full, theta), f.resolve(sliding, slidingTheta)
	return nil
}

// resolve fills in what r leaves to the rest of the file.
func (f *file) resolve(r *rope, theta float64) Rope {
	out := r.Rope
	out.Kind, out.Theta = cmp.Or(r.Kind, r.OldKind), cmp.Or(r.Theta, theta)
	out.OriginalContext = cmp.Or(f.OriginalContext, r.OriginalContext, float64(f.Context))
	if out.Kind == ropeYaRN {
		out.Factor = cmp.Or(out.Factor, float64(f.Context)/out.OriginalContext)
	}
	return out
}

// quantization is quantization_config.
type quantization struct {
	Method    string `json:"quant_method"`
	Version   string `json:"version"`
	Format    string `json:"format"`
	Bits      int    `json:"bits"`
	Group     int    `json:"group_size"`
	ZeroPoint *bool  `json:"zero_point"`
}

func (q *quantization) awqGroup() (int, error) {
	if q == nil {
		return 0, nil
	}
	const supported = `AWQ "gemm" with 4 bits, zero points and groups of a multiple of 32; GGUF's quantised types`
	layout, group := cmp.Or(q.Version, q.Format, "gemm"), cmp.Or(q.Group, 128)
	switch {
	case !strings.EqualFold(q.Method, "awq"):
		return 0, Unsupported(fmt.Sprintf("quantization method %q", q.Method), supported)
	case !strings.EqualFold(layout, "gemm"):
		return 0, Unsupported(fmt.Sprintf("AWQ version %q", layout), supported)
	case cmp.Or(q.Bits, 4) != 4:
		return 0, Unsupported(fmt.Sprintf("AWQ with %d bits", q.Bits), supported)
	case q.ZeroPoint != nil && !*q.ZeroPoint:
		return 0, Unsupported("AWQ without zero points", supported)
	case group != -1 && (group < 0 || group%32 != 0):
		return 0, Unsupported(fmt.Sprintf("AWQ with groups of %d", group), supported)
	}
	return group, nil
}
