package llm_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// gemma4Blocks gives a layer of a sketch all that Gemma 4 can have after its attention.
func (s *sketch) gemma4Blocks(add sketchLayer) {
	const inputWidth = 2
	s.keys[s.spell("attention.sliding_window", "sliding_window")] = 4
	s.keys[s.spell("embedding_length_per_layer_input", "hidden_size_per_layer_input")] = inputWidth
	if !s.isGGUF {
		s.keys["global_head_dim"], s.keys["vocab_size_per_layer_input"] = s.headDim, s.vocab
		s.keys["enable_moe_block"], s.keys["num_experts"], s.keys["top_k_experts"] = true, sketchExperts, 1
	}
	table := s.spell("per_layer_token_embd.weight", "model.embed_tokens_per_layer.weight")
	if !slices.ContainsFunc(s.tensors, func(t sketchTensor) bool { return t.name == table }) {
		s.tensors = append(s.tensors,
			sketchTensor{table, "F32", []int{s.vocab, s.layers * inputWidth}},
			sketchTensor{s.spell("per_layer_model_proj.weight", "model.per_layer_model_projection.weight"), "F32", []int{s.layers * inputWidth, s.hidden}},
			sketchTensor{s.spell("per_layer_proj_norm.weight", "model.per_layer_projection_norm.weight"), "F32", []int{inputWidth}})
	}
	add("ffn_gate.weight", "mlp.gate_proj.weight", s.inner, s.hidden)
	add("ffn_up.weight", "mlp.up_proj.weight", s.inner, s.hidden)
	add("ffn_down.weight", "mlp.down_proj.weight", s.hidden, s.inner)
	add("ffn_gate_inp.weight", "router.proj.weight", sketchExperts, s.hidden)
	add("ffn_gate_inp.scale", "router.scale", s.hidden)
	add("ffn_gate_up_exps.weight", "experts.gate_up_proj", sketchExperts, 2*s.inner, s.hidden)
	add("ffn_down_exps.weight", "experts.down_proj", sketchExperts, s.hidden, s.inner)
	add("ffn_down_exps.scale", "router.per_expert_scale", sketchExperts)
	add("pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight", s.hidden)
	add("post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight", s.hidden)
	add("post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight", s.hidden)
	add("inp_gate.weight", "per_layer_input_gate.weight", inputWidth, s.hidden)
	add("proj.weight", "per_layer_projection.weight", s.hidden, inputWidth)
	add("post_norm.weight", "post_per_layer_input_norm.weight", s.hidden)
	add("layer_output_scale.weight", "layer_scalar", 1)
}

func TestGemma4AsPublished(t *testing.T) {
	t.Run("the sizes of the global layers", func(t *testing.T) {
		edit := with(map[string]any{"per_layer_config": nil, "rope_parameters": nil, "global_head_dim": 16, "num_global_key_value_heads": 1})
		checkCase(t, "gemma4", openFS(t, editedCase(t, "gemma4", edit), ".", llm.Options{}))
	})
	t.Run("a last layer that is listed with a window", func(t *testing.T) {
		edit := with(map[string]any{"layer_types": []string{"sliding_attention", "sliding_attention"}})
		checkCase(t, "gemma4", openFS(t, editedCase(t, "gemma4", edit), ".", llm.Options{}))
	})
	t.Run("keys and values of layers that borrow them", func(t *testing.T) {
		tensors := caseTensors("gemma4-shared")
		for _, tensor := range caseTensors("gemma4-shared") {
			if strings.HasPrefix(tensor.Name, "model.layers.0.self_attn.k_") || strings.HasPrefix(tensor.Name, "model.layers.0.self_attn.v_") {
				tensor.Name = strings.Replace(tensor.Name, ".0.", ".3.", 1)
				tensors = append(tensors, tensor)
			}
		}
		checkCase(t, "gemma4-shared", openFS(t, caseWithTensors("gemma4-shared", tensors), ".", llm.Options{}))
	})
}

func TestGemma4ReadsOnlyARowOfItsSecondTable(t *testing.T) {
	const vocab, layers, width, bytesEach = 51, 5, 16, 2
	info := must(llm.Inspect(t.Context(), toyCases+"/gemma4-shared", llm.Options{}))
	if got := info.WeightBytes - info.StepBytes; got != vocab*layers*width*bytesEach {
		t.Errorf("a step leaves %d bytes unread", got)
	}
}

func TestBadGemma4(t *testing.T) {
	byLayer := func(text string) map[string]any { return map[string]any{"per_layer_config": json.RawMessage(text)} }
	for _, c := range []struct {
		want          string
		fields        map[string]any
		isUnsupported bool
	}{
		{"use_bidirectional_attention", map[string]any{"use_bidirectional_attention": "all"}, true},
		{"vocab_size_per_layer_input", map[string]any{"vocab_size_per_layer_input": 50}, true},
		{`"sliding_window" in per_layer_config`, byLayer(`{"0": {"sliding_window": 3}}`), true},
		{"between layers of one type", byLayer(`{"2": {"head_dim": 16}}`), true},
		{`names layer "5"`, byLayer(`{"5": {}}`), false},
		{"no valid head_dim", byLayer(`{"2": {"head_dim": "x"}}`), false},
		{"the limit is 512", byLayer(`{"2": {"head_dim": 514}}`), false},
		{"cannot share 3", byLayer(`{"2": {"num_key_value_heads": 3}}`), false},
		{"num_kv_shared_layers is 5", map[string]any{"num_kv_shared_layers": 5}, false},
		{"no layer of its type", map[string]any{"num_kv_shared_layers": 3}, false},
		{"sliding_window is 0", map[string]any{"sliding_window": 0}, false},
		{"cap on the logits", map[string]any{"final_logit_softcapping": -1}, false},
		{"own embedding is -1", map[string]any{"hidden_size_per_layer_input": -1}, false},
		{"number of experts", map[string]any{"enable_moe_block": true}, false},
		{"v_proj", map[string]any{"attention_k_eq_v": true}, true},
	} {
		_, err := llm.OpenFS(t.Context(), editedCase(t, "gemma4-shared", with(c.fields)), ".", llm.Options{})
		if wantError(t, err, c.want); errors.Is(err, llm.ErrUnsupported) != c.isUnsupported {
			t.Errorf("%v: matching ErrUnsupported should be %v", err, c.isUnsupported)
		}
	}
	for _, scalar := range []float32{0, float32(math.NaN())} {
		tensors := caseTensors("gemma4")
		i := slices.IndexFunc(tensors, func(t safetensors.Tensor) bool { return strings.HasSuffix(t.Name, "layer_scalar") })
		tensors[i].Type, tensors[i].Data = safetensors.F32, modeltest.Float32s(scalar)
		_, err := llm.OpenFS(t.Context(), caseWithTensors("gemma4", tensors), ".", llm.Options{})
		wantError(t, err, "the scalar of a layer")
	}
}

func TestOnlyAChatHidesChannelMarkers(t *testing.T) {
	const closing = 259
	files := tinymodel.Chat()
	files["added_tokens.json"] = tinymodel.JSON(map[string]int{"<|channel>": 258, "<channel|>": closing})
	m := openFS(t, files, ".", llm.Options{})
	opt := llm.GenerateOptions{MaxTokens: 1, LogitBias: map[int32]float64{closing: 100}}
	completion := collect(t, m.Generate(t.Context(), "a", opt))
	answer := collect(t, m.Chat(t.Context(), []llm.Message{{Role: "user", Content: "a"}}, opt))
	if completion.Text != "<channel|>" || answer.Text != "" {
		t.Errorf("the completion is %q and the answer %q", completion.Text, answer.Text)
	}
}
