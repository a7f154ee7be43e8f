package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/gguf"
)

// metadata reads the keys of one architecture and keeps the first error.
type metadata struct {
	file   *gguf.File
	prefix string
	err    error
}

// optional returns the key's value, or otherwise if the file lacks it.
func optional[T any](m *metadata, get func(string) (T, error), key string, otherwise T) T {
	v, err := get(m.prefix + key)
	if errors.Is(err, gguf.ErrNoKey) {
		return otherwise
	}
	m.err = cmp.Or(m.err, err)
	return v
}

func (m *metadata) int(key string, otherwise int) int { return optional(m, m.file.Int, key, otherwise) }

func (m *metadata) float(key string, otherwise float64) float64 {
	return optional(m, m.file.Float, key, otherwise)
}

func (m *metadata) required(key string) int {
	v, err := m.file.Int(m.prefix + key)
	m.err = cmp.Or(m.err, err)
	return v
}

// FromGGUF reads the metadata of a GGUF file.
func FromGGUF(f *gguf.File) (*Config, error) {
	architecture, err := f.String("general.architecture")
	if err != nil {
		return nil, err
	}
	if architecture != Llama && architecture != Qwen2 && architecture != Qwen3 && architecture != Gemma3 {
		return nil, Unsupported(fmt.Sprintf("architecture %q", architecture), "llama, which covers Mistral, qwen2, qwen3, gemma3")
	}
	embedding, ok := f.Tensor("token_embd.weight")
	if !ok || len(embedding.Shape) != 2 {
		return nil, errors.New("it has no matrix token_embd.weight: it holds a vocabulary or an adapter, not a model")
	}
	m := &metadata{file: f, prefix: architecture + "."}
	c := &Config{
		Architecture: architecture, Vocab: embedding.Shape[0], Tied: true, Interleaved: architecture == Llama,
		Layers: m.required("block_count"), Hidden: m.required("embedding_length"),
		FeedForward: m.required("feed_forward_length"), Context: m.required("context_length"),
		Heads: m.required("attention.head_count"), KVHeads: m.int("attention.head_count_kv", 0),
		HeadDim: m.int("attention.key_length", 0), Eps: float32(m.float("attention.layer_norm_rms_epsilon", 1e-5)),
	}
	if err := cmp.Or(m.err, c.checkSizes(), m.checkFeatures(c)); err != nil {
		return nil, err
	}
	c.Rope = m.rope(c)
	c.WindowRope = c.Rope
	switch architecture {
	case Gemma3:
		m.gemma3(c)
	case Llama:
		c.Windows = windows(c.Layers, m.int("attention.sliding_window", 0), everyLayer)
	default:
		c.Windows = make([]int, c.Layers)
	}
	for _, name := range []string{"eos", "eot", "eom"} {
		if id, err := f.Int("tokenizer.ggml." + name + "_token_id"); err == nil && id >= 0 && id < c.Vocab {
			c.EOS = append(c.EOS, int32(id))
		}
	}
	if m.err != nil {
		return nil, m.err
	}
	return c, c.finish()
}

func (m *metadata) checkFeatures(c *Config) error {
	switch {
	case m.int("expert_count", 0) > 0:
		return Unsupported("a mixture of experts", "")
	case m.int("attention.value_length", c.HeadDim) != c.HeadDim:
		return Unsupported("a value head of another size than the key head", "")
	case m.float("final_logit_softcapping", 0) != 0 || m.float("attn_logit_softcapping", 0) != 0:
		return Unsupported("logit soft-capping", "")
	case !optional(m, m.file.Bool, "attention.causal", true):
		return Unsupported("attention that is not causal", "")
	}
	return nil
}

func (m *metadata) rope(c *Config) Rope {
	r := Rope{
		Kind:            optional(m, m.file.String, "rope.scaling.type", ropeLinear),
		Theta:           m.float("rope.freq_base", 1e4),
		Dims:            m.int("rope.dimension_count", 0),
		Factor:          m.float("rope.scaling.factor", m.float("rope.scale_linear", 0)),
		OriginalContext: m.float("rope.scaling.original_context_length", float64(c.Context)),
		BetaFast:        m.float("rope.scaling.yarn_beta_fast", 0),
		BetaSlow:        m.float("rope.scaling.yarn_beta_slow", 0),
	}
	if r.Kind == "none" || r.Kind == ropeLinear && r.Factor == 0 {
		r.Kind = ropeDefault
	}
	r.AttentionFactor = m.float("rope.scaling.yarn_attn_factor", r.yarnScale(1)*m.float("rope.scaling.attn_factor", 1))
	return r
}

// gemma3 fills in what the format leaves to the reader's knowledge of the family.
func (m *metadata) gemma3(c *Config) {
	c.Activation = weft.GELUTanh
	c.Rope.Theta = m.float("rope.freq_base", 1e6)
	c.WindowRope = Rope{Theta: m.float("rope.freq_base_swa", 1e4), Dims: c.Rope.Dims}

	var sliding func(int) bool
	if list, err := m.file.Bools(m.prefix + "attention.sliding_window_pattern"); err == nil && len(list) >= c.Layers {
		sliding = func(layer int) bool { return list[layer] }
	} else {
		sliding = allButEvery(m.int("attention.sliding_window_pattern", 6))
	}
	c.Windows = windows(c.Layers, m.int("attention.sliding_window", 0), sliding)

	const layersOf27B = 62 // the one size whose queries are not scaled by the head size
	if c.Layers == layersOf27B && c.Hidden >= c.Heads {
		c.AttentionScale = float32(1 / math.Sqrt(float64(c.Hidden/c.Heads)))
	}
}
