package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// A shard ends once it has this much.
const shardBytes = 512 << 20

// folderArchitectures has the class and the model_type of each architecture that can be written as a folder.
var folderArchitectures = map[string]struct{ class, modelType string }{
	llama:        {"LlamaForCausalLM", "llama"},
	qwen3Experts: {"Qwen3MoeForCausalLM", "qwen3_moe"},
}

// folderNames turns the name of a GGUF tensor into that of transformers. A # stands for the number of an expert.
var folderNames = strings.NewReplacer(
	"token_embd.", "model.embed_tokens.", "output_norm.", "model.norm.", "output.", "lm_head.", "blk.", "model.layers.",
	"attn_norm.", "input_layernorm.", "ffn_norm.", "post_attention_layernorm.",
	"attn_q.", "self_attn.q_proj.", "attn_k.", "self_attn.k_proj.", "attn_v.", "self_attn.v_proj.", "attn_output.", "self_attn.o_proj.",
	"attn_q_norm.", "self_attn.q_norm.", "attn_k_norm.", "self_attn.k_norm.",
	"ffn_gate.", "mlp.gate_proj.", "ffn_up.", "mlp.up_proj.", "ffn_down.", "mlp.down_proj.", "ffn_gate_inp.", "mlp.gate.",
	"ffn_gate_exps.", "mlp.experts.#.gate_proj.", "ffn_up_exps.", "mlp.experts.#.up_proj.", "ffn_down_exps.", "mlp.experts.#.down_proj.",
)

func isProjection(t tensor) bool {
	return strings.HasSuffix(folderNames.Replace(t.Name), "_proj.weight")
}

// part is a tensor of a folder, without its data.
type part struct {
	safetensors.Tensor
	of tensor // what it is, or is a part of
}

func (p part) count() int64 { return countValues(gguf.Tensor{Shape: p.Shape}) }
func (p part) size() int64  { return p.count() * int64(p.Type.Bits()/8) }

// parts returns what a folder keeps for a tensor. A projection is codes and scales, and all else is BF16.
func (d *dialect) parts(t tensor) (parts []part) {
	add := func(name string, stored safetensors.Type, shape []int) {
		parts = append(parts, part{safetensors.Tensor{Name: name, Type: stored, Shape: shape}, t})
	}
	name := folderNames.Replace(t.Name)
	if !isProjection(t) {
		add(name, safetensors.BF16, t.Shape)
		return parts
	}
	matrices, shape := 1, t.Shape
	if t.routed {
		matrices, shape = shape[0], shape[1:]
	}
	for expert := range matrices {
		module := strings.Replace(strings.TrimSuffix(name, "weight"), "#", fmt.Sprint(expert), 1)
		add(module+"weight", e4m3, shape)
		add(module+d.scalePart, d.scaleType, d.scaleShape(shape[0], shape[1]))
	}
	return parts
}

// shards deals the parts of the tensors out to files.
func (d *dialect) shards(tensors []tensor) (shards [][]part) {
	filled := int64(shardBytes)
	for _, t := range tensors {
		if filled >= shardBytes {
			shards, filled = append(shards, nil), 0
		}
		last := &shards[len(shards)-1]
		for _, p := range d.parts(t) {
			*last, filled = append(*last, p), filled+p.size()
		}
	}
	return shards
}

func (m model) config() map[string]any {
	a := folderArchitectures[m.architecture]
	config := map[string]any{
		"architectures": []string{a.class}, "model_type": a.modelType, "torch_dtype": "bfloat16",
		"num_hidden_layers": m.layers, "hidden_size": m.hidden, "intermediate_size": cmp.Or(m.dense, m.expertWidth),
		"num_attention_heads": m.heads, "num_key_value_heads": m.kvHeads, "head_dim": m.headDim,
		"vocab_size": m.vocab, "tie_word_embeddings": m.tied, "hidden_act": "silu",
		"max_position_embeddings": contextLength, "rms_norm_eps": normEpsilon, "rope_theta": ropeBase,
		"quantization_config": json.RawMessage(m.recipe.fp8.settings),
	}
	if m.experts > 0 {
		config["num_experts"] = m.experts
		config["num_experts_per_tok"] = m.active
		config["moe_intermediate_size"] = m.expertWidth
		config["norm_topk_prob"] = true
	}
	return config
}

func (m model) saveFolder(folder string) error {
	if err := os.Mkdir(folder, 0o777); err != nil { // one that exists may hold another model's shards
		return err
	}
	tensors, source := m.tensors(), rand.New(rand.NewPCG(1, 2))
	for i := range tensors {
		tensors[i].Type = gguf.BF16
	}
	floats, err := drawPools(source, slices.DeleteFunc(slices.Clone(tensors), isProjection))
	if err != nil {
		return err
	}
	filler := shardFiller{dialect: m.recipe.fp8, floats: floats, codes: drawCodes(source, poolValues)}

	shards, shardOf := m.recipe.fp8.shards(tensors), map[string]string{}
	nameOf := func(i int) string { return fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards)) }
	for i, parts := range shards {
		for _, p := range parts {
			shardOf[p.Name] = nameOf(i)
		}
	}
	return cmp.Or(
		sideBySide(len(shards), source, func(i int, own *rand.Rand) error {
			return create(filepath.Join(folder, nameOf(i)), func(w io.Writer) error { return filler.write(w, own, shards[i]) })
		}),
		saveJSON(filepath.Join(folder, "model.safetensors.index.json"), map[string]any{"weight_map": shardOf}),
		saveJSON(filepath.Join(folder, "config.json"), m.config()),
	)
}

func saveJSON(path string, value any) error {
	return create(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// shardFiller has the random values that all the shards are pieced together from.
type shardFiller struct {
	dialect *dialect
	floats  map[poolKey][]byte
	codes   []byte
}

func (f shardFiller) write(w io.Writer, source *rand.Rand, parts []part) error {
	tensors := make([]safetensors.Tensor, len(parts))
	for i, p := range parts {
		tensors[i] = p.Tensor
	}
	_, err := w.Write(modeltest.SafetensorsHeader(tensors, func(i int) int64 { return parts[i].size() }))
	for i := 0; i < len(parts) && err == nil; i++ {
		switch p := parts[i]; {
		case p.Type == e4m3:
			err = writeRandom(w, source, p.size(), f.codes, 1)
		case isProjection(p.of):
			_, err = w.Write(f.dialect.drawScales(source, int(p.count()), p.of.spread))
		case p.of.spread > 0:
			err = writeRandom(w, source, p.size(), f.floats[poolKey{p.of.Type, p.of.spread}], p.Type.Bits()/8)
		default:
			_, err = w.Write(bytes.Repeat(appendFloat(nil, p.Type, p.of.constant), int(p.count())))
		}
	}
	return err
}
