package llm_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// Some toys are too small for four ranks. Here they get more heads or wider experts, made of their own values in another order.

// growth multiplies a setting, and a dimension of the tensors that depend on it.
type growth struct {
	toys             []string
	times            int
	jsonKey          string
	ggufKeys         []string       // without the architecture
	dimensionsByName map[string]int // a negative one counts from the end
}

var growths = []growth{{
	toys:  strings.Fields("fp8-blocks gemma4-shared granite-moe-shared lfm2 lfm2-moe mistral3 qwen3.5 qwen3.5-moe"),
	times: 2, jsonKey: "num_attention_heads", ggufKeys: []string{"attention.head_count"},
	dimensionsByName: map[string]int{`(q_proj|attn_q)\.weight$`: 0, `(attn\.o_proj|self_attn\.out_proj|attn_output)\.weight$`: -1},
}, {
	toys:  []string{"gpt-oss-mxfp4"},
	times: 5, jsonKey: "intermediate_size", ggufKeys: []string{"feed_forward_length", "expert_feed_forward_length"},
	dimensionsByName: map[string]int{`gate_up_proj|ffn_(gate|up)_exps`: 1, `down_proj_(blocks|scales)|ffn_down_exps.weight`: 2},
}}

func growthOf(toy string) growth {
	for _, g := range growths {
		if slices.Contains(g.toys, toy) {
			return g
		}
	}
	return growth{}
}

// apply returns a tensor's new shape and data. Each copy is moved on along the outer dimensions, or along the one that grows.
func (g growth) apply(name string, shape []int, data []byte) ([]int, []byte) {
	for pattern, dimension := range g.dimensionsByName {
		if !regexp.MustCompile(pattern).MatchString(name) {
			continue
		}
		dimension = (dimension + len(shape)) % len(shape)
		outer := 1
		for _, size := range shape[:dimension] {
			outer *= size
		}
		size := len(data) / outer
		step := size
		if outer == 1 {
			step /= shape[dimension]
		}
		var grown []byte
		repeated := slices.Repeat(data, g.times+1)
		for i := range outer {
			for copied := range g.times {
				grown = append(grown, repeated[i*size+copied*step:][:size]...)
			}
		}
		shape = slices.Clone(shape)
		shape[dimension] *= g.times
		return shape, grown
	}
	return shape, data
}

func grownFolder(t *testing.T, toy string) fstest.MapFS {
	g := growthOf(toy)
	folder := editedCase(t, toy, func(config map[string]any) {
		if text, ok := config["text_config"].(map[string]any); ok {
			config = text
		}
		if config["head_dim"] == nil && g.times > 0 {
			config["head_dim"] = config["hidden_size"].(float64) / config["num_attention_heads"].(float64)
		}
		if size, ok := config[g.jsonKey].(float64); ok {
			config[g.jsonKey] = size * float64(g.times)
		}
	})
	var tensors []safetensors.Tensor
	for _, t := range caseTensors(toy) {
		t.Shape, t.Data = g.apply(t.Name, t.Shape, t.Data)
		tensors = append(tensors, t)
	}
	folder["model.safetensors"].Data = modeltest.Safetensors(tensors...)
	return folder
}

func grownGGUF(toy string) fstest.MapFS {
	g, file := growthOf(toy), caseGGUF(toy)
	prefix := file.Metadata["general.architecture"].(string) + "."
	if file.Metadata[prefix+"attention.key_length"] == nil && g.times > 0 {
		headDim := file.Metadata[prefix+"embedding_length"].(int64) / file.Metadata[prefix+"attention.head_count"].(int64)
		file.Metadata[prefix+"attention.key_length"] = headDim
	}
	for _, key := range g.ggufKeys {
		file.Metadata[prefix+key] = file.Metadata[prefix+key].(int64) * int64(g.times)
	}
	for i, t := range file.Tensors {
		file.Tensors[i].Shape, file.Tensors[i].Data = g.apply(t.Name, t.Shape, t.Data)
	}
	return fstest.MapFS{"model.gguf": {Data: file.Bytes()}}
}
