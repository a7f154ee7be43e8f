package llm_test

import (
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
)

// editedText returns a toy case with keys set in the settings of its text model, which may be nested.
func editedText(t *testing.T, name string, keys map[string]any) fstest.MapFS {
	t.Helper()
	return editedCase(t, name, func(config map[string]any) {
		if text, ok := config["text_config"].(map[string]any); ok {
			config = text
		}
		with(keys)(config)
	})
}

// Sequences that share their steps keep their recurrent states apart, and match what they would give alone.
func TestHybridsInABatch(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, name := range []string{"qwen3.5", "qwen3.5-moe", "lfm2", "lfm2-moe", "mistral3"} {
			folder := filepath.Join(toyCases, name)
			e, m := readExpectation(t, folder), openPath(t, folder, llm.Options{Backend: backend})
			var callers sync.WaitGroup
			callers.Go(func() { t.Run(name, func(t *testing.T) { e.check(t, m) }) })
			for _, length := range []int{1, 60, 64, 125} {
				callers.Go(func() { t.Run(name, func(t *testing.T) { checkDecode(t, m, e.prompt(length)) }) })
			}
			callers.Wait()
		}
	})
}

func TestHybridCasesDependOnTheirFeatures(t *testing.T) {
	type object = map[string]any
	yarn := func(allDim, growth float64) object {
		return object{"rope_parameters": object{"rope_type": "yarn", "factor": 8, "rope_theta": 1e4,
			"original_max_position_embeddings": 64, "mscale": 1, "mscale_all_dim": allDim, "llama_4_scaling_beta": growth}}
	}
	for _, c := range []struct {
		name string
		keys object
	}{
		{"qwen3.5", object{"rope_parameters": object{"rope_theta": 1e4, "partial_rotary_factor": 0.5}}},
		{"qwen3.5-moe", object{"num_experts_per_tok": 1}},
		{"lfm2", object{"norm_eps": 0.1}},
		{"lfm2-moe", object{"norm_topk_prob": false}},
		{"lfm2-moe", object{"routed_scaling_factor": 0.5}},
		{"mistral3", yarn(1, 0)},
		{"mistral3", yarn(0, 0.3)},
	} {
		e, m := readExpectation(t, filepath.Join(toyCases, c.name)), openFS(t, editedText(t, c.name, c.keys), ".", llm.Options{})
		if _, worst := e.errorsOf(t, m); worst < tolerance("cpu") {
			t.Errorf("%s with %v is within %g of transformers", c.name, c.keys, worst)
		}
	}
}

func TestHybridSettingsThatAreRefused(t *testing.T) {
	type object = map[string]any
	checkRefusals(t, []refusal{
		{editedText(t, "qwen3.5", object{"output_gate_type": "sigmoid"}), `activation "sigmoid" in a delta net`},
		{editedText(t, "qwen3.5", object{"hidden_act": "gelu_new"}), `activation "gelu_new" in a delta net`},
		{editedText(t, "qwen3.5", object{"layer_types": []string{"mamba", "full_attention"}}), `layer type "mamba"`},
		{editedText(t, "lfm2-moe", object{"use_expert_bias": false}), "expert_bias"},
		{editedText(t, "mistral3", object{"model_type": "mistral4"}), `architecture "mistral4" inside "mistral3"`},
		{caseGGUFWith("lfm2-moe", object{"expert_gating_func": 1}), "expert_gating_func 1"},
	})
	for want, folder := range map[string]fstest.MapFS{
		"4 value heads cannot share 3 key heads": editedText(t, "qwen3.5", object{"linear_num_key_heads": 3}),
		"size of a key head is 512":              editedText(t, "qwen3.5", object{"linear_key_head_dim": 512}),
		"number of value heads is 0":             caseGGUFWith("qwen3.5", object{"ssm.time_step_rank": 0}),
		"length of the convolution is 9":         editedText(t, "lfm2", object{"conv_L_cache": 9}),
		"that the block_ keys give":              editedText(t, "lfm2", object{"block_multiple_of": 0}),
	} {
		_, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "ref"})
		wantError(t, err, want)
	}
}

func TestWeightsRotatedByAHadamardTransformAreRefused(t *testing.T) {
	g := caseGGUF("qwen3.5")
	g.Metadata["prism.hadamard.version"] = 1
	_, err := llm.OpenFS(t.Context(), folderOf(map[string][]byte{"x.gguf": g.Bytes()}), ".", llm.Options{Backend: "ref"})
	if wantError(t, err, "Hadamard"); !errors.Is(err, llm.ErrUnsupported) {
		t.Errorf("got %v, want ErrUnsupported", err)
	}
}
