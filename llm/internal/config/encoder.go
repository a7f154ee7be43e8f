package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// MaxTokenTypes bounds the rows of an encoder's table of token types.
const MaxTokenTypes = 1024

// EncoderKeys are the keys of BERT and its kin. A family fills in their defaults, as for Keys.
type EncoderKeys struct {
	Layers      int     `json:"num_hidden_layers"`
	Hidden      int     `json:"hidden_size"`
	FeedForward int     `json:"intermediate_size"`
	Heads       int     `json:"num_attention_heads"`
	Vocab       int     `json:"vocab_size"`
	Positions   int     `json:"max_position_embeddings"`
	Types       int     `json:"type_vocab_size"`
	Eps         float32 `json:"layer_norm_eps"`
	Activation  string  `json:"hidden_act"`

	Architectures []string       `json:"architectures"`
	LabelNames    map[string]any `json:"id2label"`
	Labels        int            `json:"num_labels"`

	// Features that are refused.
	PositionKind string `json:"position_embedding_type"`
	IsDecoder    bool   `json:"is_decoder"`
}

// Encoder turns decoded keys into settings. The rows of the position table before firstPosition are not used.
func (f *JSON) Encoder(k *EncoderKeys, firstPosition int) Decoder {
	c := Decoder{
		Layers: k.Layers, Hidden: k.Hidden, FeedForward: k.FeedForward, Heads: k.Heads,
		Vocab: k.Vocab, Context: k.Positions - firstPosition, Eps: k.Eps,
	}
	if cmp.Or(k.PositionKind, "absolute") != "absolute" {
		f.Fail(Unsupported(fmt.Sprintf("position_embedding_type %.60q", k.PositionKind), "absolute"))
	}
	if k.IsDecoder {
		f.Fail(Unsupported("is_decoder", ""))
	}
	f.InRange("type_vocab_size", float64(k.Types), 1, MaxTokenTypes)
	if slices.ContainsFunc(k.Architectures, func(name string) bool { return strings.HasSuffix(name, "ForSequenceClassification") }) {
		const usualLabels = 2 // which transformers does not write down
		c.Labels = cmp.Or(len(k.LabelNames), max(k.Labels, 0), usualLabels)
	}
	f.Fail(c.checkSizes())
	f.Fail(c.finishEncoder(k.Activation))
	if f.err != nil {
		return Decoder{}
	}
	c.Windows = make([]int, c.Layers)
	return c
}

// Encoder reads the keys of BERT and its kin.
func (f *GGUF) Encoder() Decoder {
	f.Allow("attention.causal")
	c := f.Decoder()
	c.Eps = float32(f.Float("attention.layer_norm_epsilon", 1e-12))
	if f.err == nil {
		f.Fail(c.finishEncoder(optional(f, f.file.String, "hidden_activation", "")))
	}
	return c
}

var encoderActivations = map[string]weft.Activation{
	"gelu": weft.GELU, "gelu_new": weft.GELUTanh, "gelu_pytorch_tanh": weft.GELUTanh,
}

// finishEncoder sets what all encoders share, and refuses the sizes that their ops do not take.
func (c *Decoder) finishEncoder(activation string) error {
	c.Bidirectional = true
	c.Rope = Rope{Theta: 1e4} // unused, but Finish checks it
	c.WindowRope = c.Rope
	var known bool
	switch c.Activation, known = encoderActivations[cmp.Or(activation, "gelu")]; {
	case !known:
		return Unsupported(fmt.Sprintf("activation %.100q", activation), "gelu, gelu_pytorch_tanh")
	case c.Heads*c.HeadDim != c.Hidden:
		return fmt.Errorf("%d heads of size %d do not make up the hidden size of %d", c.Heads, c.HeadDim, c.Hidden)
	case c.HeadDim > op.MaxEncoderHeadDim:
		return Unsupported(fmt.Sprintf("an encoder with heads of size %d", c.HeadDim), fmt.Sprint("up to ", op.MaxEncoderHeadDim))
	case c.Hidden%4 != 0:
		return Unsupported(fmt.Sprintf("an encoder with a hidden size of %d", c.Hidden), "multiples of 4")
	case c.Context > MaxContext:
		return fmt.Errorf("there are %d positions; the limit is %d", c.Context, MaxContext)
	}
	return nil
}
