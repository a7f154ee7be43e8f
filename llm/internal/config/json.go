package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/jsonfile"
)

// JSON reads a config.json. It keeps the first error, and gives harmless values from then on.
type JSON struct {
	reader
	ModelType string

	data, textConfig []byte
	eos              idList // of the whole file, which overrules that of text_config
}

// Keys are the keys that most families share. A family fills in the defaults that transformers gives them, and the file
// is decoded over those. The element type is not read: the tensors' own headers decide it.
type Keys struct {
	Layers      int      `json:"num_hidden_layers"`
	Hidden      int      `json:"hidden_size"`
	FeedForward int      `json:"intermediate_size"`
	Heads       int      `json:"num_attention_heads"`
	KVHeads     int      `json:"num_key_value_heads"`
	HeadDim     int      `json:"head_dim"`
	Vocab       int      `json:"vocab_size"`
	Context     int      `json:"max_position_embeddings"`
	Eps         float32  `json:"rms_norm_eps"`
	Activation  string   `json:"hidden_act"`
	Tied        bool     `json:"tie_word_embeddings"`
	EOS         idList   `json:"eos_token_id"`
	Window      *int     `json:"sliding_window"` // here alone, null differs from the default
	LayerTypes  []string `json:"layer_types"`

	Theta           float64   `json:"rope_theta"`
	RopeScaling     *ropeKeys `json:"rope_scaling"`
	RopeParameters  *ropeKeys `json:"rope_parameters"`
	OriginalContext float64   `json:"original_max_position_embeddings"`
	// WindowTheta, if a family sets it, gives the layers with a window an unscaled rotary embedding of their own.
	WindowTheta *float64 `json:"-"`
	// PartialRotary is the share of a head that is rotated. It is refused unless the family sets RotatesPart: in the
	// other families transformers either ignores it or fails.
	PartialRotary float64 `json:"partial_rotary_factor"`
	RotatesPart   bool    `json:"-"`

	// Features that are refused.
	MLPBias          bool    `json:"mlp_bias"`
	LogitCap         float64 `json:"final_logit_softcapping"`
	AttentionCap     float64 `json:"attn_logit_softcapping"`
	SeesFutureTokens any     `json:"use_bidirectional_attention"` // a flag, or the tokens that do: "all" or "vision"
}

// ropeKeys is rope_scaling or rope_parameters: one embedding, or one for each type of layer.
type ropeKeys struct {
	Rope
	LongFactors
	OldKind       string    `json:"type"`
	PartialRotary float64   `json:"partial_rotary_factor"`
	Full          *ropeKeys `json:"full_attention"`
	Sliding       *ropeKeys `json:"sliding_attention"`
}

// SetRopeIfAbsent gives the keys a rotary embedding, if the file has described none.
func (k *Keys) SetRopeIfAbsent(r Rope) {
	if k.RopeScaling == nil && k.RopeParameters == nil {
		k.RopeParameters = &ropeKeys{Rope: r}
	}
}

// idList is a token id or a list of them.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// StopIDs reads the ids that end a turn from the text of a generation_config.json.
func StopIDs(data []byte) ([]int32, error) {
	var f struct {
		EOS idList `json:"eos_token_id"`
	}
	err := jsonfile.Decode(data, &f)
	return f.EOS, err
}

// NewJSON starts to read the text of a config.json.
func NewJSON(data []byte) (*JSON, error) {
	var outer struct {
		ModelType string          `json:"model_type"`
		Text      json.RawMessage `json:"text_config"`
		EOS       idList          `json:"eos_token_id"`
	}
	if err := jsonfile.Decode(data, &outer); err != nil {
		return nil, err
	}
	if outer.ModelType == "" {
		return nil, errors.New("it has no model_type, so it does not describe a transformers model")
	}
	return &JSON{ModelType: outer.ModelType, data: data, textConfig: outer.Text, eos: outer.EOS}, nil
}

// EnterTextConfig has Decode read text_config, if the file has one. A model with a vision tower nests its settings there.
func (f *JSON) EnterTextConfig() {
	if f.textConfig != nil {
		f.data = f.textConfig
	}
}

// Decode reads the file into each of some structs. A key that is absent or null leaves its field as it was.
func (f *JSON) Decode(structs ...any) {
	for _, into := range structs {
		f.Fail(jsonfile.Decode(f.data, into))
	}
}

// Decoder turns decoded keys into settings, in which no layer has a window yet.
func (f *JSON) Decoder(k *Keys) Decoder {
	c := Decoder{
		Layers: k.Layers, Hidden: k.Hidden, FeedForward: k.FeedForward,
		Heads: k.Heads, KVHeads: k.KVHeads, HeadDim: k.HeadDim,
		Vocab: k.Vocab, Context: k.Context, Eps: k.Eps, Tied: k.Tied, EOS: k.EOS,
	}
	if f.eos != nil {
		c.EOS = f.eos
	}
	f.Fail(c.checkSizes())
	f.Fail(k.checkFeatures())
	c.Activation = f.activation(k.Activation)
	c.Rope, c.WindowRope = f.ropes(k, c.HeadDim)
	if f.err != nil {
		return Decoder{}
	}
	c.Windows = make([]int, c.Layers)
	return c
}

func (k *Keys) checkFeatures() error {
	switch {
	case k.MLPBias:
		return Unsupported("mlp_bias", "")
	case k.LogitCap != 0:
		return Unsupported("final_logit_softcapping", "")
	case k.AttentionCap != 0:
		return Unsupported("attn_logit_softcapping", "")
	case !slices.Contains([]any{nil, false, "vision"}, k.SeesFutureTokens):
		return Unsupported("use_bidirectional_attention", "")
	}
	return nil
}

func (f *JSON) activation(name string) weft.Activation {
	switch name {
	case "gelu_pytorch_tanh", "gelu_new":
		return weft.GELUTanh
	case "silu", "swish":
	default:
		f.Fail(Unsupported(fmt.Sprintf("activation %.100q", name), "silu, gelu_pytorch_tanh"))
	}
	return weft.SiLU
}

// CheckLayerTypes fails the reading unless layer_types is absent, or gives every layer one of the known types.
func (f *JSON) CheckLayerTypes(k *Keys, known ...string) {
	if k.LayerTypes != nil && len(k.LayerTypes) < k.Layers {
		f.Fail(fmt.Errorf("layer_types has %d entries for %d layers", len(k.LayerTypes), k.Layers))
	}
	for _, kind := range k.LayerTypes {
		if !slices.Contains(known, kind) {
			f.Fail(Unsupported(fmt.Sprintf("layer type %.100q", kind), strings.Join(known, ", ")))
		}
	}
}

// Windows gives sliding_window to the layers that layer_types marks or, if the file has no such list, to the usual ones.
func (f *JSON) Windows(c *Decoder, k *Keys, usual Pattern) {
	f.CheckLayerTypes(k, "full_attention", "sliding_attention")
	switch {
	case f.err != nil || k.Window == nil:
	case k.LayerTypes == nil:
		c.SetWindow(*k.Window, usual)
	default:
		c.SetWindow(*k.Window, func(layer int) bool { return k.LayerTypes[layer] == "sliding_attention" })
	}
}

// ropes returns the rotary embeddings of the layers without a window and with one.
//
// Older files have rope_theta and rope_scaling. Newer ones have rope_parameters, which holds both. A user who adds
// rope_scaling to a newer file expects it to apply, with the base that rope_parameters gives.
func (f *JSON) ropes(k *Keys, headDim int) (Rope, Rope) {
	full := cmp.Or(k.RopeScaling, k.RopeParameters, &ropeKeys{})
	sliding, slidingTheta := full, k.Theta
	if k.WindowTheta != nil {
		sliding, slidingTheta = &ropeKeys{}, *k.WindowTheta
	}
	theta := k.Theta
	if p := k.RopeParameters; p != nil {
		theta = cmp.Or(cmp.Or(p.Full, p).Theta, theta)
		sliding = cmp.Or(p.Sliding, sliding)
	}
	if byLayerType := full; byLayerType.Full != nil || byLayerType.Sliding != nil {
		full = cmp.Or(byLayerType.Full, &ropeKeys{})
		sliding = cmp.Or(byLayerType.Sliding, &ropeKeys{})
	}
	if sliding == full {
		slidingTheta = theta
	}
	fullRope, slidingRope := k.resolve(full, theta), k.resolve(sliding, slidingTheta)
	f.rotatePart(&fullRope, k, full, headDim)
	f.rotatePart(&slidingRope, k, sliding, headDim)
	return fullRope, slidingRope
}

// rotatePart applies partial_rotary_factor to the embedding that r describes.
func (f *JSON) rotatePart(rope *Rope, k *Keys, r *ropeKeys, headDim int) {
	share := cmp.Or(r.PartialRotary, cmp.Or(k.RopeParameters, r).PartialRotary, k.PartialRotary, 1)
	switch {
	case share == 1:
	case rope.Kind == ropeProportional:
		f.InRange("partial_rotary_factor", share, 0, 1)
		rope.Proportion = share
	case k.RotatesPart:
		f.InRange("partial_rotary_factor", share, 2/float64(headDim), 1)
		rope.Dims = int(float64(headDim) * share)
	default:
		f.Fail(Unsupported(fmt.Sprintf("partial_rotary_factor %v in this family", share), ""))
	}
}

// resolve fills in what r leaves to the rest of the file.
func (k *Keys) resolve(r *ropeKeys, theta float64) Rope {
	out := r.Rope
	out.Kind = cmp.Or(r.Kind, r.OldKind)
	out.Theta = cmp.Or(r.Theta, theta)
	out.OriginalContext = cmp.Or(k.OriginalContext, r.OriginalContext, float64(k.Context))
	if out.Kind == ropeProportional {
		out.Factor = cmp.Or(out.Factor, 1)
	}
	if out.Kind == ropeLong || out.Kind == "su" { // as it was called at first
		out.Kind, out.Factors = ropeLong, &r.LongFactors
	}
	if out.Kind == ropeYaRN || out.Kind == ropeLong {
		out.Factor = cmp.Or(out.Factor, float64(k.Context)/out.OriginalContext)
	}
	return out
}
