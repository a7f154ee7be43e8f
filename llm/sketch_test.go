package llm_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// sketch is a model of about a kilobyte, as a folder or as a GGUF file, in a form that is easy to edit.
type sketch struct {
	sketchFamily
	isGGUF  bool
	backend string

	layers, hidden, inner, kvHeads, headsPerKV, headDim, vocab int

	keys    map[string]any // of config.json, or of the GGUF file without its architecture's prefix
	ownKeys []string       // those that only this family has
	tensors []sketchTensor
	flips   []edit // of bytes in the finished file
}

type sketchTensor struct {
	name, dtype string
	shape       []int
}

type sketchFamily struct {
	modelType, architecture     string
	hasHeadNorms, hasGemmaNorms bool
	isJoined                    bool                       // Q, K and V are one matrix, and so are the gate and up
	norm                        string                     // what GGUF calls the norm before the feed-forward block, if not ffn_norm
	mixture                     func(*sketch, sketchLayer) // if set, it replaces the feed-forward block
	adapt                       func(*sketch)              // if set, it turns the keys and tensors of the above into the family's
}

var sketchFamilies = []sketchFamily{
	{modelType: "llama", architecture: "llama"},
	{modelType: "mistral", architecture: "llama"},
	{modelType: "ministral3", architecture: "mistral3", adapt: (*sketch).asMistral3},
	{modelType: "qwen2", architecture: "qwen2"},
	{modelType: "qwen3", architecture: "qwen3", hasHeadNorms: true},
	{modelType: "qwen3_vl", architecture: "qwen3vl", hasHeadNorms: true},
	{modelType: "qwen3_5_text", architecture: "qwen35", hasHeadNorms: true, adapt: (*sketch).asQwen35},
	{modelType: "lfm2", architecture: "lfm2", hasHeadNorms: true, adapt: (*sketch).asLFM2},
	{modelType: "gemma3_text", architecture: "gemma3", hasHeadNorms: true, hasGemmaNorms: true},
	{modelType: "phi3", architecture: "phi3", isJoined: true},
	{modelType: "gemma4_text", architecture: "gemma4", hasHeadNorms: true, hasGemmaNorms: true, mixture: (*sketch).gemma4Blocks},
	{modelType: "smollm3", architecture: "smollm3"},
	{modelType: "granite", architecture: "granite"},
	{modelType: "granitemoe", architecture: "granitemoe", mixture: (*sketch).graniteExperts},
	{modelType: "mixtral", architecture: "llama", mixture: separateExperts("block_sparse_moe", "w1", "w3", "w2")},
	{modelType: "qwen3_moe", architecture: "qwen3moe", hasHeadNorms: true, mixture: separateExperts("mlp", "gate_proj", "up_proj", "down_proj")},
	{modelType: "qwen3_vl_moe", architecture: "qwen3vlmoe", hasHeadNorms: true, mixture: (*sketch).transposedExperts},
	{modelType: "qwen3_5_moe_text", architecture: "qwen35moe", hasHeadNorms: true, mixture: (*sketch).qwen35Experts, adapt: (*sketch).asQwen35},
	{modelType: "lfm2_moe", architecture: "lfm2moe", hasHeadNorms: true, mixture: (*sketch).lfm2Experts, adapt: (*sketch).asLFM2},
	{modelType: "gpt_oss", architecture: "gpt-oss", mixture: (*sketch).gptOSSExperts, norm: "post_attention_norm"},
}

// edit says what to do, to which key or tensor, and with which value. Any three bytes are an edit, and zeros change nothing.
type edit struct{ kind, target, value byte }

func pick[T any](choice byte, list ...T) T { return list[int(choice)%len(list)] }

// sketchVariants counts the pairs of a format and a backend.
const sketchVariants = 4

// newSketch returns an edited model of a family.
func newSketch(family, variant byte, edits ...edit) *sketch {
	s := &sketch{
		sketchFamily: pick(family, sketchFamilies...), isGGUF: variant%2 == 1, backend: pick(variant/2, "ref", "cpu"),
		layers: 1, hidden: 4, inner: 4, kvHeads: 1, headsPerKV: 2, headDim: 2, vocab: 3,
	}
	var later []edit
	for _, e := range edits {
		group := e.kind % 4
		e.kind /= 4
		switch group {
		case 0:
		case 1: // a size is in both the keys and the tensors, so it changes before they are made
			s.resize(e)
		default:
			later = append(later, e)
		}
	}
	s.addKeys()
	s.addTensors()
	if s.adapt != nil {
		s.adapt(s)
	}
	for _, e := range later {
		pick(e.kind, s.setKey, s.setKey, s.setKey, s.setRopeKey, s.setRopeKey, s.deleteKey,
			s.retype, s.reshape, s.rename, s.addPart, s.packAsAWQ, s.flipByte)(e)
	}
	return s
}

func (s *sketch) resize(e edit) {
	if e.kind%4 == 0 { // wide enough for blocks of 32
		s.hidden, s.inner, s.headDim = 32, 32, 16
		return
	}
	*pick(e.target, &s.layers, &s.hidden, &s.inner, &s.kvHeads, &s.headsPerKV, &s.headDim, &s.vocab) = pick(e.value, 1, 2, 3, 4, 8)
}

func (s *sketch) addKeys() {
	s.keys = map[string]any{}
	add := func(inGGUF, inJSON string, value any) { s.keys[s.spell(inGGUF, inJSON)] = value }
	add("block_count", "num_hidden_layers", s.layers)
	add("embedding_length", "hidden_size", s.hidden)
	add("feed_forward_length", "intermediate_size", s.inner)
	add("attention.head_count", "num_attention_heads", s.kvHeads*s.headsPerKV)
	add("attention.head_count_kv", "num_key_value_heads", s.kvHeads)
	add("attention.key_length", "head_dim", s.headDim)
	add("vocab_size", "vocab_size", s.vocab)
	add("context_length", "max_position_embeddings", 16)
	add("general.architecture", "model_type", s.spell(s.architecture, s.modelType))
}

func (s *sketch) spell(inGGUF, inFolder string) string {
	if s.isGGUF {
		return inGGUF
	}
	return inFolder
}

func (s *sketch) addTensors() {
	add := func(inGGUF, inFolder string, shape ...int) {
		s.tensors = append(s.tensors, sketchTensor{s.spell(inGGUF, inFolder) + ".weight", "F32", shape})
	}
	add("token_embd", "model.embed_tokens", s.vocab, s.hidden)
	add("output_norm", "model.norm", s.hidden)
	add("output", "lm_head", s.vocab, s.hidden)
	keyWidth := s.kvHeads * s.headDim
	for i := range s.layers {
		inLayer := func(inGGUF, inFolder string, shape ...int) {
			add(fmt.Sprintf("blk.%d.%s", i, inGGUF), fmt.Sprintf("model.layers.%d.%s", i, inFolder), shape...)
		}
		inLayer("attn_norm", "input_layernorm", s.hidden)
		if s.isJoined {
			inLayer("attn_qkv", "self_attn.qkv_proj", (s.headsPerKV+2)*keyWidth, s.hidden)
		} else {
			inLayer("attn_q", "self_attn.q_proj", s.headsPerKV*keyWidth, s.hidden)
			inLayer("attn_k", "self_attn.k_proj", keyWidth, s.hidden)
			inLayer("attn_v", "self_attn.v_proj", keyWidth, s.hidden)
		}
		inLayer("attn_output", "self_attn.o_proj", s.hidden, s.headsPerKV*keyWidth)
		switch {
		case s.mixture != nil:
			s.addMixture(i)
		case s.isJoined:
			inLayer("ffn_up", "mlp.gate_up_proj", 2*s.inner, s.hidden)
			inLayer("ffn_down", "mlp.down_proj", s.hidden, s.inner)
		default:
			inLayer("ffn_gate", "mlp.gate_proj", s.inner, s.hidden)
			inLayer("ffn_up", "mlp.up_proj", s.inner, s.hidden)
			inLayer("ffn_down", "mlp.down_proj", s.hidden, s.inner)
		}
		if s.hasHeadNorms {
			inLayer("attn_q_norm", "self_attn.q_norm", s.headDim)
			inLayer("attn_k_norm", "self_attn.k_norm", s.headDim)
		}
		if s.hasGemmaNorms {
			inLayer("post_attention_norm", "post_attention_layernorm", s.hidden)
			inLayer("ffn_norm", "pre_feedforward_layernorm", s.hidden)
			inLayer("post_ffw_norm", "post_feedforward_layernorm", s.hidden)
		} else {
			inLayer(cmp.Or(s.norm, "ffn_norm"), "post_attention_layernorm", s.hidden)
		}
	}
}

// What the edits choose from.
var (
	jsonKeys = strings.Fields(`num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim
		vocab_size max_position_embeddings model_type architectures text_config quantization_config quantization rms_norm_eps
		hidden_act hidden_activation tie_word_embeddings eos_token_id sliding_window use_sliding_window max_window_layers
		sliding_window_pattern layer_types rope_theta rope_local_base_freq rope_scaling rope_parameters partial_rotary_factor
		original_max_position_embeddings query_pre_attn_scalar no_rope_layers no_rope_layer_interval embedding_multiplier
		residual_multiplier attention_multiplier logits_scaling num_local_experts shared_intermediate_size num_experts
		num_experts_per_tok moe_intermediate_size norm_topk_prob decoder_sparse_step mlp_only_layers swiglu_limit swiglu_alpha
		global_head_dim num_kv_shared_layers hidden_size_per_layer_input per_layer_config final_logit_softcapping`)
	jsonRopeKeys = strings.Fields(`factor rope_theta original_max_position_embeddings low_freq_factor high_freq_factor beta_fast
		beta_slow attention_factor mscale mscale_all_dim truncate full_attention sliding_attention short_factor long_factor`)
	ggufKeys = strings.Fields(`block_count embedding_length feed_forward_length context_length attention.head_count
		attention.head_count_kv attention.key_length attention.value_length attention.layer_norm_rms_epsilon attention.causal
		attention.sliding_window attention.sliding_window_pattern attention.rope_pattern attention.scale embedding_scale
		residual_scale logit_scale expert_count nextn_predict_layers general.architecture general.type general.alignment
		split.count tokenizer.ggml.eos_token_id tokenizer.ggml.model expert_used_count expert_feed_forward_length
		expert_shared_feed_forward_length
		attention.key_length_swa attention.shared_kv_layers embedding_length_per_layer_input final_logit_softcapping`)
	ggufRopeKeys = strings.Fields(`freq_base freq_base_swa dimension_count dimension_count_swa scale_linear scaling.type scaling.factor
		scaling.original_context_length scaling.attn_factor scaling.finetuned scaling.yarn_attn_factor scaling.yarn_truncate
		scaling.yarn_log_multiplier scaling.yarn_beta_fast scaling.yarn_beta_slow`)

	oddNumbers = []any{0, 1, 2, 3, 4, 7, 64, 256, 1024, -1, math.MaxInt32, int64(1 << 31), int64(1 << 40), int64(math.MaxInt64),
		int64(math.MinInt64), 0.5, 1.5, -0.5, 1e-30, 1e-44, 1e-300, 1e30, 3e38, 1e300}
	oddValues = []any{true, false, "", "silu", "gelu_new", "yarn", "gemma3", "granitemoehybrid", "two\nlines \x1b[2J", strings.Repeat("long", 500),
		[]int{}, []int{0}, []int{1, 2}, []bool{}, []bool{true, false, true, false, true, false}, []string{"sliding_attention"}, []string{"attention"}}
	oddOnlyInGGUF = []any{math.NaN(), math.Inf(1), uint64(math.MaxUint64), uint32(64), [][]int{{1}}}
	oddOnlyInJSON = []any{nil, json.RawMessage(`{}`), json.RawMessage(`{"bits": 4}`), json.RawMessage(`{"type": "linear", "factor": 2}`),
		json.RawMessage(`{"quant_method": "awq", "group_size": -1}`)}
)

// oddValue is a number for half of the choices, since most keys take one.
func (s *sketch) oddValue(choice byte) any {
	switch {
	case choice%2 == 0:
		return pick(choice/2, oddNumbers...)
	case s.isGGUF:
		return pick(choice/2, slices.Concat(oddValues, oddOnlyInGGUF)...)
	}
	return pick(choice/2, slices.Concat(oddValues, oddOnlyInJSON)...)
}

func (s *sketch) setKey(e edit) {
	shared := jsonKeys
	if s.isGGUF {
		shared = ggufKeys
	}
	s.keys[pick(e.target, slices.Concat(shared, s.ownKeys)...)] = s.oddValue(e.value)
}

// setRopeKey starts from a scaling that is valid.
func (s *sketch) setRopeKey(e edit) {
	if s.isGGUF {
		if s.keys["rope.scaling.type"] == nil {
			s.keys["rope.scaling.type"], s.keys["rope.scaling.factor"] = pick(e.target/16, "yarn", "linear"), 4
		}
		s.keys["rope."+pick(e.target, ggufRopeKeys...)] = s.oddValue(e.value)
		return
	}
	rope, ok := s.keys["rope_scaling"].(map[string]any)
	if !ok {
		rope = map[string]any{"type": pick(e.target/16, "yarn", "linear", "llama3", "longrope"), "factor": 4, "low_freq_factor": 1, "high_freq_factor": 4}
		s.keys["rope_scaling"] = rope
	}
	rope[pick(e.target, jsonRopeKeys...)] = s.oddValue(e.value)
}

func (s *sketch) deleteKey(e edit) {
	delete(s.keys, pick(e.target, slices.Sorted(maps.Keys(s.keys))...))
}

func (s *sketch) tensor(choice byte) *sketchTensor { return &s.tensors[int(choice)%len(s.tensors)] }

func (s *sketch) retype(e edit) {
	s.tensor(e.target).dtype = pick(e.value, "F16", "BF16", "I32", s.spell("Q8_0", "U8"), s.spell("Q4_1", "F8_E4M3"))
}

func (s *sketch) reshape(e edit) {
	t := s.tensor(e.target)
	t.shape = pick(e.value, slices.Concat([]int{1}, t.shape), slices.Concat(t.shape, []int{1}), t.shape[len(t.shape)/2:], nil, []int{0}, []int{0, 4})
}

func (s *sketch) rename(e edit) {
	t := s.tensor(e.target)
	t.name = pick(e.value, "unused."+t.name, strings.TrimPrefix(t.name, "model."), t.name+"\n\x1b[2J", t.name+strings.Repeat("g", 900),
		"score.weight", "rope_freqs.weight", ".weight", "")
}

// addPart gives a module a further tensor, which is as long as a bias.
func (s *sketch) addPart(e edit) {
	t := *s.tensor(e.target)
	t.name = strings.TrimSuffix(t.name, "weight") + pick(e.value, "bias", "bias", "bias", "qweight", "weight_scale", "lora_A.weight", "two\nlines")
	t.shape = t.shape[:min(1, len(t.shape))]
	s.tensors = append(s.tensors, t)
}

func (s *sketch) packAsAWQ(e edit) {
	t := s.tensor(e.target)
	if s.isGGUF || len(t.shape) != 2 {
		return
	}
	s.keys["quantization_config"] = map[string]any{"quant_method": "awq", "group_size": pick(e.value, 32, -1)}
	module, rows, cols := strings.TrimSuffix(t.name, "weight"), t.shape[0], t.shape[1]
	*t = sketchTensor{module + "qweight", "I32", []int{cols, rows / 8}}
	s.tensors = append(s.tensors, sketchTensor{module + "qzeros", "I32", []int{1, rows / 8}},
		sketchTensor{module + "scales", pick(e.value/2, "F16", "BF16", "I32"), []int{1, rows}})
}

func (s *sketch) flipByte(e edit) { s.flips = append(s.flips, e) }

// files writes the sketch out.
func (s *sketch) files() fstest.MapFS {
	folder, weights := fstest.MapFS{}, &fstest.MapFile{}
	if s.isGGUF {
		folder["x.gguf"], weights.Data = weights, s.ggufBytes()
	} else {
		folder["config.json"] = tinymodel.JSON(s.keys)
		folder["model.safetensors"], weights.Data = weights, s.safetensorsBytes()
	}
	for _, e := range s.flips {
		weights.Data[(int(e.target)<<5|int(e.value>>3))%len(weights.Data)] ^= 1 << (e.value % 8)
	}
	return folder
}

// values returns a tensor's data, given the bits of a value. The byte makes a modest number of any float type.
func (t sketchTensor) values(bits float64) []byte {
	for _, size := range t.shape {
		bits *= float64(size)
	}
	return bytes.Repeat([]byte{0x3c}, int(bits/8))
}

func (s *sketch) safetensorsBytes() []byte {
	var tensors []safetensors.Tensor
	for _, t := range s.tensors {
		dtype := safetensors.Type(t.dtype)
		tensors = append(tensors, safetensors.Tensor{Name: t.name, Type: dtype, Shape: t.shape, Data: t.values(float64(dtype.Bits()))})
	}
	return modeltest.Safetensors(tensors...)
}

var ggufTypes = map[string]gguf.Type{"F32": gguf.F32, "F16": gguf.F16, "BF16": gguf.BF16, "I32": gguf.I32, "Q8_0": gguf.Q8_0, "Q4_1": gguf.Q4_1}

func (s *sketch) ggufBytes() []byte {
	g := modeltest.GGUF{Metadata: map[string]any{}}
	for key, value := range s.keys {
		if group, _, _ := strings.Cut(key, "."); !slices.Contains([]string{"general", "split", "tokenizer"}, group) {
			key = s.architecture + "." + key
		}
		g.Metadata[key] = value
	}
	for _, t := range s.tensors {
		values, size := ggufTypes[t.dtype].Block()
		g.Tensors = append(g.Tensors, gguf.Tensor{Name: t.name, Type: ggufTypes[t.dtype], Shape: t.shape, Data: t.values(float64(8*size) / float64(values))})
	}
	return g.Bytes()
}
