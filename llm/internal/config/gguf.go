package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/gguf"
)

// GGUF reads the metadata of one architecture, whose keys are named here without its prefix. It keeps the first error,
// and gives harmless values from then on.
type GGUF struct {
	reader
	Architecture string
	// Doubts describes each key that can mean two things, and how it was read.
	Doubts []string

	file    *gguf.File
	allowed []string
}

// NewGGUF starts to read a file's metadata.
func NewGGUF(file *gguf.File) (*GGUF, error) {
	architecture, err := file.String("general.architecture")
	return &GGUF{Architecture: architecture, file: file}, err
}

func (f *GGUF) fullKey(key string) string { return f.Architecture + "." + key }

func optional[T any](f *GGUF, get func(string) (T, error), key string, otherwise T) T {
	value, err := get(f.fullKey(key))
	if errors.Is(err, gguf.ErrNoKey) {
		return otherwise
	}
	f.Fail(err)
	return value
}

// Int returns a key's value, or otherwise if the file lacks it.
func (f *GGUF) Int(key string, otherwise int) int { return optional(f, f.file.Int, key, otherwise) }

// Float returns a key's value, or otherwise if the file lacks it.
func (f *GGUF) Float(key string, otherwise float64) float64 {
	return optional(f, f.file.Float, key, otherwise)
}

// Bool returns a key's value, or otherwise if the file lacks it.
func (f *GGUF) Bool(key string, otherwise bool) bool { return optional(f, f.file.Bool, key, otherwise) }

// HasTensor reports whether the file holds a tensor, for a setting that shows in nothing else.
func (f *GGUF) HasTensor(name string) bool {
	_, ok := f.file.Tensor(name)
	return ok
}

// TensorShape returns a tensor's dimensions, the slowest first, or nil if the file lacks it.
func (f *GGUF) TensorShape(name string) []int {
	t, _ := f.file.Tensor(name)
	return t.Shape
}

// Pattern reads a key that holds either a flag for each layer or the n of AllButEvery.
func (f *GGUF) Pattern(key string, layers, otherwise int) Pattern {
	flags, err := f.file.Bools(f.fullKey(key))
	if err != nil {
		return AllButEvery(f.Int(key, otherwise))
	}
	if len(flags) < layers {
		f.Fail(fmt.Errorf("%s has %d entries for %d layers", f.fullKey(key), len(flags), layers))
		return EveryLayer
	}
	return func(layer int) bool { return flags[layer] }
}

func (f *GGUF) required(key string) int {
	value, err := f.file.Int(f.fullKey(key))
	f.Fail(err)
	return value
}

// Allow tells Decoder that the family reads some keys itself: a feature that is otherwise refused, or a size that may
// differ from layer to layer.
func (f *GGUF) Allow(keys ...string) { f.allowed = append(f.allowed, keys...) }

func (f *GGUF) allows(key string) bool { return slices.Contains(f.allowed, key) }

// IntsByLayer returns a value for each layer, from a key that holds a list of them or one for all.
func (f *GGUF) IntsByLayer(key string, layers, otherwise int) []int {
	values, err := f.file.Ints(f.fullKey(key))
	if err == nil && len(values) < layers {
		f.Fail(fmt.Errorf("%s has %d entries for %d layers", f.fullKey(key), len(values), layers))
	}
	if err != nil || len(values) < layers {
		return slices.Repeat([]int{f.Int(key, otherwise)}, layers)
	}
	return values[:layers]
}

// size reads a key that may hold a list, with a value for each layer. If those are allowed to differ, it returns the largest.
func (f *GGUF) size(key string) int {
	values, err := f.file.Ints(f.fullKey(key))
	if err != nil || len(values) == 0 {
		return f.Int(key, 0)
	}
	if slices.Min(values) != slices.Max(values) && !f.allows(key) {
		f.Fail(Unsupported("a "+f.fullKey(key)+" that differs from layer to layer", ""))
	}
	return slices.Max(values)
}

// Decoder reads the keys that most families share. No layer has a window yet.
func (f *GGUF) Decoder() Decoder {
	embedding, ok := f.file.Tensor("token_embd.weight")
	if !ok || len(embedding.Shape) != 2 {
		f.Fail(errors.New("it has no matrix token_embd.weight: it holds a vocabulary alone, or only a part of a model"))
		return Decoder{}
	}
	c := Decoder{
		Layers:      f.required("block_count") - max(f.Int("nextn_predict_layers", 0), 0), // a draft head's come last
		Hidden:      f.required("embedding_length"),
		FeedForward: cmp.Or(f.size("feed_forward_length"), f.size("expert_feed_forward_length")),
		Context:     f.required("context_length"),
		Heads:       f.required("attention.head_count"),
		KVHeads:     f.size("attention.head_count_kv"),
		HeadDim:     f.Int("attention.key_length", 0),
		Eps:         float32(f.Float("attention.layer_norm_rms_epsilon", 1e-5)),
		Vocab:       embedding.Shape[0],
		Tied:        true,
	}
	f.Fail(c.checkSizes())
	f.Fail(f.checkFeatures(&c))
	if f.err != nil {
		return Decoder{}
	}
	c.Rope = f.rope(c.Context)
	c.WindowRope = c.Rope
	c.Windows = make([]int, c.Layers)
	for _, name := range []string{"eos", "eot", "eom"} {
		if id, err := f.file.Int("tokenizer.ggml." + name + "_token_id"); err == nil && id >= 0 && id < c.Vocab {
			c.EOS = append(c.EOS, int32(id))
		}
	}
	return c
}

func (f *GGUF) checkFeatures(c *Decoder) error {
	switch {
	case f.Int("expert_count", 0) > 0 && !f.allows("expert_count"):
		return Unsupported("a mixture of experts", "")
	case f.Int("attention.value_length", c.HeadDim) != c.HeadDim:
		return Unsupported("a value head of another size than the key head", "")
	case f.Float("final_logit_softcapping", 0) != 0 && !f.allows("final_logit_softcapping"), f.Float("attn_logit_softcapping", 0) != 0:
		return Unsupported("logit soft-capping", "")
	case !f.Bool("attention.causal", true) && !f.allows("attention.causal"):
		return Unsupported("attention that is not causal", "")
	case slices.Contains(f.file.Keys(), "prism.hadamard.version"):
		return Unsupported("a model whose weights are rotated by a Hadamard transform", "")
	}
	return nil
}
