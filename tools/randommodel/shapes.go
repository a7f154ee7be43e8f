package main

import (
	"maps"

	"github.com/weft/weft/gguf"
)

// The architectures, by their names in GGUF.
const (
	llama         = "llama"
	qwen3Experts  = "qwen3moe"
	qwen35        = "qwen35"
	qwen35Experts = "qwen35moe"
	gptOSS        = "gpt-oss"
	gemma4        = "gemma4"
)

// What all the models have in common.
const contextLength, normEpsilon, ropeBase = 131072, 1e-5, 500000

// What all the models of an architecture have in common.
const (
	deltaKeyHeads, deltaDim, deltaTaps = 16, 128, 4
	deltaPeriod                        = 4 // the last of so many layers has attention, and the others a delta net

	gemmaPeriod                        = 6 // the last of so many layers is global, and the others have a window
	gemmaGlobalHeads, gemmaGlobalWidth = 2, 512
)

type shape struct {
	architecture            string
	layers, hidden, vocab   int
	heads, kvHeads, headDim int
	tied                    bool
	dense                   int // the width of the feed-forward layer, or of the shared expert; 0 for none

	experts, active, expertWidth int
	deltaHeads                   int // of values
}

var shapes = map[string]shape{
	// SmolLM2, and Llama 3.2, 3.1 and 3.3.
	"llama-135m": {architecture: llama, layers: 30, hidden: 576, vocab: 49152, heads: 9, kvHeads: 3, headDim: 64, tied: true, dense: 1536},
	"llama-1b":   {architecture: llama, layers: 16, hidden: 2048, vocab: 128256, heads: 32, kvHeads: 8, headDim: 64, tied: true, dense: 8192},
	"llama-8b":   {architecture: llama, layers: 32, hidden: 4096, vocab: 128256, heads: 32, kvHeads: 8, headDim: 128, dense: 14336},
	"llama-70b":  {architecture: llama, layers: 80, hidden: 8192, vocab: 128256, heads: 64, kvHeads: 8, headDim: 128, dense: 28672},

	"qwen3-30b-a3b": {
		architecture: qwen3Experts, layers: 48, hidden: 2048, vocab: 151936, heads: 32, kvHeads: 4, headDim: 128,
		experts: 128, active: 8, expertWidth: 768,
	},
	"qwen3.5-0.8b": {
		architecture: qwen35, layers: 24, hidden: 1024, vocab: 248320, heads: 8, kvHeads: 2, headDim: 256,
		tied: true, dense: 3584, deltaHeads: 16,
	},
	"qwen3.5-27b": {
		architecture: qwen35, layers: 64, hidden: 5120, vocab: 248320, heads: 24, kvHeads: 4, headDim: 256,
		dense: 17408, deltaHeads: 48,
	},
	"qwen3.5-35b-a3b": {
		architecture: qwen35Experts, layers: 40, hidden: 2048, vocab: 248320, heads: 16, kvHeads: 2, headDim: 256,
		dense: 512, experts: 256, active: 8, expertWidth: 512, deltaHeads: 32,
	},
	"gpt-oss-20b": {
		architecture: gptOSS, layers: 24, hidden: 2880, vocab: 201088, heads: 64, kvHeads: 8, headDim: 64,
		experts: 32, active: 4, expertWidth: 2880,
	},
	"gemma4-26b-a4b": {
		architecture: gemma4, layers: 30, hidden: 2816, vocab: 262144, heads: 16, kvHeads: 8, headDim: 256,
		tied: true, dense: 2112, experts: 128, active: 8, expertWidth: 704,
	},
}

func (s shape) isDelta(layer int) bool { return s.deltaHeads > 0 && (layer+1)%deltaPeriod != 0 }

// isGlobal is true of Gemma's layers that see all positions. They have few wide heads, whose keys are their values too.
func (s shape) isGlobal(layer int) bool {
	return s.architecture == gemma4 && (layer+1)%gemmaPeriod == 0
}

// A recipe gives the types of a file's matrices.
type recipe struct {
	base gguf.Type
	fine gguf.Type // for the output, and some matrices of some layers
	// experts, if set, is the type of all routed experts.
	experts gguf.Type
	// fp8, if set, makes a safetensors folder, with the projections in that dialect.
	fp8 *dialect
}

var recipes = map[string]recipe{
	"F32":    {base: gguf.F32, fine: gguf.F32},
	"F16":    {base: gguf.F16, fine: gguf.F16},
	"BF16":   {base: gguf.BF16, fine: gguf.BF16},
	"Q8_0":   {base: gguf.Q8_0, fine: gguf.Q8_0},
	"Q4_0":   {base: gguf.Q4_0, fine: gguf.Q4_0},
	"Q4_K_M": {base: gguf.Q4_K, fine: gguf.Q6_K},
	"MXFP4":  {base: gguf.Q8_0, fine: gguf.Q8_0, experts: gguf.MXFP4},

	"FP8":       {base: gguf.BF16, fine: gguf.BF16, fp8: scaledRows},
	"FP8_BLOCK": {base: gguf.BF16, fine: gguf.BF16, fp8: scaledBlocks},
}

type model struct {
	name string
	shape
	recipe    recipe
	tokenizer map[string]any // its metadata, if there is one
}

func (m model) metadata() map[string]any {
	metadata := map[string]any{"general.architecture": m.architecture, "general.name": m.name, "tokenizer.ggml.model": "no_vocab"}
	maps.Copy(metadata, m.tokenizer)
	for key, value := range m.settings() {
		if n, ok := value.(int); ok {
			value = uint32(n) // llama.cpp takes no other type
		}
		metadata[m.architecture+"."+key] = value
	}
	return metadata
}

// settings returns the keys that follow the architecture's name.
func (s shape) settings() map[string]any {
	keys := map[string]any{
		"block_count": s.layers, "context_length": contextLength, "vocab_size": s.vocab,
		"embedding_length": s.hidden, "feed_forward_length": s.dense,
		"attention.head_count": s.heads, "attention.head_count_kv": s.kvHeads,
		"attention.key_length": s.headDim, "attention.value_length": s.headDim, "attention.layer_norm_rms_epsilon": float32(normEpsilon),
		"rope.dimension_count": s.headDim, "rope.freq_base": float32(ropeBase),
	}
	if s.dense == 0 {
		keys["feed_forward_length"] = s.expertWidth
	}
	if s.experts > 0 {
		maps.Copy(keys, map[string]any{"expert_count": s.experts, "expert_used_count": s.active, "expert_feed_forward_length": s.expertWidth})
	}
	if s.deltaHeads > 0 {
		maps.Copy(keys, map[string]any{
			"full_attention_interval": deltaPeriod, "rope.dimension_count": 64, "rope.dimension_sections": []int32{11, 11, 10, 0},
			"ssm.conv_kernel": deltaTaps, "ssm.state_size": deltaDim, "ssm.group_count": deltaKeyHeads,
			"ssm.time_step_rank": s.deltaHeads, "ssm.inner_size": s.deltaHeads * deltaDim,
		})
	}
	switch s.architecture {
	case qwen35Experts:
		keys["expert_shared_feed_forward_length"] = s.dense
	case gptOSS:
		maps.Copy(keys, map[string]any{
			"attention.sliding_window": 128,
			"rope.scaling.type":        "yarn", "rope.scaling.factor": float32(32), "rope.scaling.original_context_length": 4096,
		})
	case gemma4:
		maps.Copy(keys, s.gemmaSettings())
	}
	return keys
}

func (s shape) gemmaSettings() map[string]any {
	windowed, kvHeads := make([]bool, s.layers), make([]int, s.layers)
	for layer := range s.layers {
		windowed[layer], kvHeads[layer] = true, s.kvHeads
		if s.isGlobal(layer) {
			windowed[layer], kvHeads[layer] = false, gemmaGlobalHeads
		}
	}
	return map[string]any{
		"attention.sliding_window": 1024, "attention.sliding_window_pattern": windowed, "attention.head_count_kv": kvHeads,
		"attention.key_length": gemmaGlobalWidth, "attention.value_length": gemmaGlobalWidth, "rope.dimension_count": gemmaGlobalWidth,
		"attention.key_length_swa": s.headDim, "attention.value_length_swa": s.headDim, "rope.dimension_count_swa": s.headDim,
		"rope.freq_base_swa": float32(10000), "embedding_length_per_layer_input": 0, "final_logit_softcapping": float32(30),
	}
}
