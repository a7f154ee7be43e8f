// Package tinymodel builds small models with random weights, for tests and examples.
package tinymodel

import (
	"encoding/json"
	"fmt"
	"testing/fstest"

	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// The sizes of the model. Token i is byte i; then come the special tokens, and ids with no token.
const (
	Hidden, FeedForward, Layers = 32, 48, 2
	Heads, KVHeads              = 4, 2
	Vocabulary, Context         = 260, 512

	StartOfTurn, EndOfTurn = 256, 257
)

const template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// Chat returns a Hugging Face folder with a byte tokenizer and a ChatML template. The model is the
// same every time, and writes printable ASCII without end unless a logit bias makes it do otherwise.
func Chat() fstest.MapFS {
	return fstest.MapFS{
		"config.json":           JSON(Config()),
		"model.safetensors":     {Data: modeltest.Safetensors(Tensors()...)},
		"tokenizer.json":        JSON(byteTokenizer()),
		"tokenizer_config.json": JSON(map[string]any{"eos_token": "<|im_end|>", "chat_template": template}),
	}
}

// JSON returns a file that holds v.
func JSON(v any) *fstest.MapFile {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return &fstest.MapFile{Data: data}
}

// Config returns the contents of Chat's config.json.
func Config() map[string]any {
	return map[string]any{
		"model_type": "llama", "hidden_size": Hidden, "intermediate_size": FeedForward, "num_hidden_layers": Layers,
		"num_attention_heads": Heads, "num_key_value_heads": KVHeads, "vocab_size": Vocabulary,
		"max_position_embeddings": Context, "rms_norm_eps": 1e-5, "eos_token_id": EndOfTurn,
	}
}

// Tensors returns Chat's weights.
func Tensors() []safetensors.Tensor {
	w := newWeights()
	// Channel 0 is large in every embedding, and the output uses it to rule out all but printable ASCII.
	w.add("model.embed_tokens.weight", func(i int) float64 {
		if i%Hidden == 0 {
			return 6
		}
		return w.random.NormFloat64()
	}, Vocabulary, Hidden)
	w.add("lm_head.weight", func(i int) float64 {
		if id := i / Hidden; i%Hidden != 0 {
			return 0.4 * w.random.NormFloat64()
		} else if id < ' ' || id > '~' {
			return -10
		}
		return 0
	}, Vocabulary, Hidden)
	w.norm("model.norm")
	for i := range Layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		w.norm(layer + "input_layernorm")
		w.norm(layer + "post_attention_layernorm")
		w.matrix(layer+"self_attn.q_proj", Hidden, Hidden)
		w.matrix(layer+"self_attn.k_proj", Hidden/Heads*KVHeads, Hidden)
		w.matrix(layer+"self_attn.v_proj", Hidden/Heads*KVHeads, Hidden)
		w.matrix(layer+"self_attn.o_proj", Hidden, Hidden)
		w.matrix(layer+"mlp.gate_proj", FeedForward, Hidden)
		w.matrix(layer+"mlp.up_proj", FeedForward, Hidden)
		w.matrix(layer+"mlp.down_proj", Hidden, FeedForward)
	}
	return w.tensors
}

// byteTokenizer returns a tokenizer.json with no merges. A byte-level vocabulary spells the bytes
// that are not visible in Latin-1 as the characters from U+0100 on.
func byteTokenizer() map[string]any {
	vocab, next := map[string]int{}, rune(0x100)
	for b := range 256 {
		spelling := rune(b)
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			spelling, next = next, next+1
		}
		vocab[string(spelling)] = b
	}
	byteLevel := map[string]any{"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}
	return map[string]any{
		"model":         map[string]any{"type": "BPE", "vocab": vocab, "merges": []string{}},
		"pre_tokenizer": byteLevel,
		"decoder":       byteLevel,
		"added_tokens": []map[string]any{
			{"id": StartOfTurn, "content": "<|im_start|>", "special": true},
			{"id": EndOfTurn, "content": "<|im_end|>", "special": true},
		},
	}
}
