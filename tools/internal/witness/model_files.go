package witness

import (
	"encoding/json"
	"io/fs"
	"testing/fstest"

	"github.com/weft/weft"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

const modelContext = 512

// modelFiles is a model as llm.OpenFS takes it.
type modelFiles struct {
	folder  fs.FS
	name    string
	prompts map[int][]int32 // if set, the prompt of each length, in place of a random one

	fp8Products bool // they are used if the model declares them
}

// encodeModel writes the modules as the kind of file that m comes in.
func (t *trial) encodeModel(m randomModel, modules []module) modelFiles {
	if m.storage.gguf {
		file := modeltest.GGUF{Metadata: m.ggufMetadata(), Tensors: ggufTensors(modules)}
		return modelFiles{folder: fstest.MapFS{"random.gguf": {Data: file.Bytes()}}, name: "random.gguf"}
	}
	config, err := json.Marshal(m.transformersConfig())
	t.must(err)
	weights := modeltest.Safetensors(m.transformersTensors(modules)...)
	return modelFiles{folder: fstest.MapFS{"config.json": {Data: config}, "model.safetensors": {Data: weights}}, name: "."}
}

func (m randomModel) ggufMetadata() map[string]any {
	metadata := map[string]any{"general.architecture": m.family.ggufName}
	for key, value := range map[string]int{
		"block_count": m.layers, "context_length": modelContext,
		"embedding_length": m.shape.hidden, "feed_forward_length": m.shape.ffn,
		"attention.key_length": m.shape.headDim, "attention.head_count": m.shape.heads, "attention.head_count_kv": m.shape.kvHeads,
		"attention.sliding_window": m.family.window, "attention.sliding_window_pattern": m.family.globalEvery,
	} {
		metadata[m.family.ggufName+"."+key] = value
	}
	return metadata
}

var ggufTypes = map[weft.DType]gguf.Type{
	weft.Q8_0: gguf.Q8_0, weft.Q4_0: gguf.Q4_0, weft.Q5_0: gguf.Q5_0, weft.Q4_K: gguf.Q4_K, weft.Q5_K: gguf.Q5_K, weft.Q6_K: gguf.Q6_K,
}

func ggufTensors(modules []module) (tensors []gguf.Tensor) {
	for _, mod := range modules {
		add := func(part string, stored gguf.Type, data []byte, shape ...int) {
			tensors = append(tensors, gguf.Tensor{Name: mod.ggufName + "." + part, Type: stored, Shape: shape, Data: data})
		}
		if w := mod.matrix; w.rows > 0 {
			add("weight", ggufTypes[w.dtype], w.data, w.rows, w.cols)
		} else {
			add("weight", gguf.F32, modeltest.Float32s(mod.norm...), len(mod.norm))
		}
		if mod.bias != nil {
			add("bias", gguf.F32, modeltest.Float32s(mod.bias...), len(mod.bias))
		}
	}
	return tensors
}

func (m randomModel) transformersConfig() map[string]any {
	config := map[string]any{
		"model_type": m.family.modelType, "num_hidden_layers": m.layers, "max_position_embeddings": modelContext,
		"hidden_size": m.shape.hidden, "intermediate_size": m.shape.ffn, "vocab_size": m.shape.vocab,
		"head_dim": m.shape.headDim, "num_attention_heads": m.shape.heads, "num_key_value_heads": m.shape.kvHeads,
		"sliding_window": m.family.window, "sliding_window_pattern": m.family.globalEvery, "tie_word_embeddings": m.family.tied,
	}
	switch f := m.storage.weights; f.dtype {
	case weft.FP8_B128:
		config["quantization_config"] = map[string]any{"quant_method": "fbgemm_fp8"}
	case weft.AWQ:
		config["quantization_config"] = map[string]any{"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": f.group}
	}
	return config
}

func (m randomModel) transformersTensors(modules []module) (tensors []safetensors.Tensor) {
	for _, mod := range modules {
		add := func(part string, stored safetensors.Type, data []byte, shape ...int) {
			tensors = append(tensors, safetensors.Tensor{Name: mod.transformersName + "." + part, Type: stored, Shape: shape, Data: data})
		}
		switch w := mod.matrix; {
		case w.rows == 0:
			add("weight", safetensors.F32, modeltest.Float32s(m.storedNorm(mod.norm)...), len(mod.norm))
		case w.dtype == weft.AWQ:
			add("qweight", safetensors.I32, w.data, w.cols, w.rows/8)
			add("qzeros", safetensors.I32, w.zeros, w.cols/w.group, w.rows/8)
			add("scales", safetensors.F16, w.scales, w.cols/w.group, w.rows)
		case w.dtype == weft.FP8_B128:
			codes, scales := w.scaledRows()
			add("weight", "F8_E4M3", codes, w.rows, w.cols)
			add("weight_scale", safetensors.F32, scales, w.rows, 1)
		default:
			add("weight", safetensors.Type(w.dtype.String()), w.data, w.rows, w.cols)
		}
		if mod.bias != nil {
			add("bias", safetensors.F32, modeltest.Float32s(mod.bias...), len(mod.bias))
		}
	}
	return tensors
}

// storedNorm returns a norm's weights as transformers saves them: Gemma's are each less 1.
func (m randomModel) storedNorm(weights []float32) []float32 {
	if m.family.modelType != gemma3Family.modelType {
		return weights
	}
	stored := make([]float32, len(weights))
	for i, w := range weights {
		stored[i] = w - 1
	}
	return stored
}
