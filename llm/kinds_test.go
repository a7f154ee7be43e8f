package llm_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// placeholders returns a tensor of one value for each of the names, which are separated by spaces.
func placeholders(names string) (tensors []safetensors.Tensor) {
	for name := range strings.FieldsSeq(names) {
		tensors = append(tensors, safetensors.Tensor{Name: name, Type: safetensors.F32, Shape: []int{1}, Data: make([]byte, 4)})
	}
	return tensors
}

// tiedCaseWith returns the toy Llama 3, which has no output matrix of its own, with further tensors.
func tiedCaseWith(names string) fstest.MapFS {
	return caseWithTensors("llama3", slices.Concat(caseTensors("llama3"), placeholders(names)))
}

// onlyTensors returns a Llama's config.json beside tensors that are not a Llama's.
func onlyTensors(names string) fstest.MapFS { return caseWithTensors("llama3", placeholders(names)) }

func withFile(folder fstest.MapFS, name, text string) fstest.MapFS {
	folder[name] = &fstest.MapFile{Data: []byte(text)}
	return folder
}

type refusal struct {
	folder fstest.MapFS
	want   string
}

func checkRefusals(t *testing.T, refusals []refusal) {
	t.Helper()
	for _, c := range refusals {
		t.Run(c.want, func(t *testing.T) {
			_, err := llm.OpenFS(t.Context(), c.folder, ".", llm.Options{Backend: "ref"})
			if wantError(t, err, c.want); !errors.Is(err, llm.ErrUnsupported) {
				t.Errorf("got %v, want ErrUnsupported", err)
			}
		})
	}
}

func TestFoldersThatAreNoLanguageModel(t *testing.T) {
	// These need no weights to be refused.
	config := func(text string) fstest.MapFS { return withFile(fstest.MapFS{}, "config.json", text) }
	class := func(name string) fstest.MapFS {
		return config(`{"model_type": "llama", "architectures": ["` + name + `"]}`)
	}
	const lora = `{"peft_type": "LORA", "base_model_name_or_path": "Qwen/Qwen3-8B"}`
	llamaConfig := string(caseFile("llama3", "config.json"))
	checkRefusals(t, []refusal{
		{class("LlamaForSequenceClassification"), "sequence classifier, such as a reward model"},
		{class("Qwen2ForProcessRewardModel"), "it is a reward model"},
		{class("Qwen3ForTokenClassification"), "token classifier"},
		{class("MistralForQuestionAnswering"), "question-answering"},
		{class("LlamaForCausalLMEagle3"), "EAGLE draft head"},
		{class("EagleLlamaForCausalLM"), "EAGLE draft head"},
		{class("DeepseekV3ForCausalLMNextN"), "(MTP) draft head"},
		{class("DFlashDraftModel"), "draft head"},
		{config(`{"model_type": "llama", "draft_vocab_size": 32000}`), "EAGLE draft head"},
		{config(`{"speculators_model_type": "eagle3"}`), "EAGLE draft head"},
		{config(`{"model_type": "mlp_speculator"}`), "draft head"},
		{config(`{"model_type": "medusa"}`), "Medusa draft head"},
		{config(`{"medusa_num_heads": 2}`), "Medusa draft head"},
		{config(`{"model_type": "qwen3_5_mtp"}`), "(MTP) draft head"},

		{withFile(fstest.MapFS{}, "adapter_config.json", lora), `LoRA adapter (it has adapter_config.json, for the base model "Qwen/Qwen3-8B")`},
		{withFile(fstest.MapFS{}, "adapter_config.json", `{"peft_type": "IA3"}`), `PEFT adapter of type "IA3"`},
		{withFile(withFile(config(llamaConfig), "adapter_config.json", lora), "adapter_model.bin", "PK"), "LoRA adapter"},

		{tiedCaseWith("score.weight"), "such as a reward model"},
		{tiedCaseWith("fc.weight"), "EAGLE draft head"},
		{onlyTensors("qa_outputs.weight"), "question-answering"},
		{onlyTensors("embed_tokens.weight fc.weight layers.0.mlp.up_proj.weight"), "EAGLE draft head"},
		{onlyTensors("0.0.linear.weight 0.1.weight"), "Medusa draft head"},
		{onlyTensors("mtp.fc.weight mtp.norm.weight"), "(MTP) draft head"},
		{onlyTensors("model.layers.61.eh_proj.weight"), "(MTP) draft head"},
		{onlyTensors("v_head.summary.weight"), "it is a reward model"},
		{onlyTensors("base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"), "LoRA adapter"},
	})
}

func TestGGUFFilesThatAreNoLanguageModel(t *testing.T) {
	type object = map[string]any
	file := func(g modeltest.GGUF) fstest.MapFS { return folderOf(map[string][]byte{"x.gguf": g.Bytes()}) }
	keys := func(metadata object) fstest.MapFS { return file(modeltest.GGUF{Metadata: metadata}) }
	reranker := caseGGUF("qwen3")
	reranker.Tensors = append(reranker.Tensors, gguf.Tensor{Name: "cls.output.weight", Shape: []int{1}, Data: make([]byte, 4)})
	checkRefusals(t, []refusal{
		{keys(object{"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}), "LoRA adapter"},
		{keys(object{"general.type": "imatrix"}), "importance matrix (imatrix)"},
		{keys(object{"general.architecture": "clip"}), "projector (mmproj)"},
		{keys(object{"general.type": "mmproj"}), "projector (mmproj)"},
		{keys(object{"general.architecture": "controlvector"}), "control vector"},
		{keys(object{"general.architecture": "eagle3"}), "EAGLE draft head"},
		{keys(object{"general.architecture": "gemma4-assistant"}), "draft head"},
		{keys(object{"general.architecture": "qwen35", "qwen35.nextn_predict_layers": 1}), "(MTP) draft head"},
		{file(reranker), "reranker"},
	})
}

func TestQuantizationFormatsAreRefusedByName(t *testing.T) {
	declared := func(text string) fstest.MapFS {
		return editedCase(t, "llama3", with(map[string]any{"quantization_config": json.RawMessage(text)}))
	}
	compressed := func(format, weights string) fstest.MapFS {
		return declared(`{"quant_method": "compressed-tensors", "format": "` + format + `", "config_groups": {"a": {"weights": {` + weights + `}}}}`)
	}
	const up = "model.layers.0.mlp.up_proj."
	oldMLX := editedCase(t, "llama3", with(map[string]any{"quantization": map[string]any{"group_size": 64, "bits": 4}}))
	oldMLX["model.safetensors"] = tiedCaseWith(up + "scales")["model.safetensors"]
	checkRefusals(t, []refusal{
		{declared(`{"group_size": 64, "bits": 4}`), "MLX quantization"},
		{declared(`{"group_size": 32, "bits": 4, "mode": "mxfp4"}`), `MLX "mxfp4"`},
		{declared(`{"config_groups": {}, "quant_algo": "MXFP8", "producer": {"name": "modelopt"}}`), `ModelOpt "MXFP8"`},
		{declared(`{"quant_method": "modelopt", "quantized_layers": {"lm_head": {"quant_algo": "NVFP4_AWQ"}}}`), `ModelOpt "NVFP4_AWQ"`},
		{declared(`{"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 32}`), "NVFP4 with groups of 32"},
		{declared(`{"quant_method": "fp8", "fmt": "e5m2"}`), `"e5m2"`},
		{declared(`{"quant_method": "gptq", "group_size": 16}`), "GPTQ with groups of 16"},
		{declared(`{"quant_method": "gptq", "checkpoint_format": "marlin"}`), `"marlin"`},
		{declared(`{"quant_method": "gptq", "is_marlin_format": true}`), "Marlin"},
		{declared(`{"quant_method": "gptq", "pack_dtype": "int16"}`), `"int16"`},
		{declared(`{"quant_method": "gptq", "adapter": {"rank": 64}}`), "adapter"},
		{declared(`{"quant_method": "gptq", "dynamic": {"-:.*gate": {}, "+:.*down_proj": {"bits": 8}}}`), "GPTQ with 8 bits"},
		{compressed("int-quantized", `"type": "int", "num_bits": 8`), "int8 weights"},
		{compressed("pack-quantized", `"type": "int", "num_bits": 3`), "int3 weights"},
		{compressed("marlin-24", `"type": "int", "num_bits": 4`), `"marlin-24"`},
		{compressed("mxfp4-pack-quantized", `"type": "float", "num_bits": 4, "group_size": 32`), "mxfp4"},
		{compressed("float-quantized", `"type": "float", "num_bits": 8, "symmetric": false`), "float8 weights"},
		{declared(`{"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}}`), "sparsity"},
		{declared(`{"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"u": {"apply": [{"location": "input"}]}}}}`),
			"online transforms"},
		{declared(`{"load_in_8bit": true}`), "bitsandbytes"},
		{declared(`{"quant_method": "bitsandbytes", "load_in_4bit": true}`), "bitsandbytes"},
		{declared(`{"bits": 3, "desc_act": false}`), "GPTQ with 3 bits"},
		{declared(`{"quant_method": "exl2", "bits": 4.25, "version": 2}`), `"exl2"`},
		{declared(`{"width": 3, "codebook": "e8"}`), `no quant_method, and the keys "codebook, width"`},

		{oldMLX, "MLX quantization"},
		{withFile(tiedCaseWith(up+"input_scale"), "hf_quant_config.json", `{"quantization": {"quant_algo": "W8A16"}}`), `ModelOpt "W8A16"`},
		{tiedCaseWith(up + "weight_scale_inv mtp.fc.weight"), "weight_scale_inv"}, // a whole model, although it has a draft head too
		{tiedCaseWith(up + "weight.absmax"), "bitsandbytes"},
	})
}

func TestAWholeModelOpensWhateverLiesBesideIt(t *testing.T) {
	for name, folder := range map[string]fstest.MapFS{
		"further heads":                  tiedCaseWith("medusa_head.0.0.linear.weight mtp.fc.weight v_head.summary.weight"),
		"Medusa's settings":              editedCase(t, "llama3", with(map[string]any{"medusa_num_heads": 5})),
		"the adapter that was merged":    withFile(withFile(tiedCaseWith(""), "adapter_config.json", "{}"), "adapter_model.safetensors", ""),
		"settings of a former quantiser": withFile(tiedCaseWith(""), "hf_quant_config.json", "{}"),
	} {
		t.Run(name, func(t *testing.T) { checkCase(t, "llama3", openFS(t, folder, ".", llm.Options{})) })
	}
}

func TestADraftHeadDoesNotHideAMissingTensor(t *testing.T) {
	const missing = "model.layers.1.mlp.up_proj.weight"
	tensors := slices.DeleteFunc(caseTensors("llama3"), func(t safetensors.Tensor) bool { return t.Name == missing })
	_, err := llm.OpenFS(t.Context(), caseWithTensors("llama3", append(tensors, placeholders("mtp.fc.weight")...)), ".", llm.Options{Backend: "ref"})
	wantError(t, err, missing+" is missing")
}

func TestPublishedConfigsAreRefusedForWhatTheyAre(t *testing.T) {
	for name, want := range map[string]string{
		"ome-skywork_reward_llama":  "reward model",
		"specforge-qwen3-8b-eagle3": "EAGLE draft head",
	} {
		_, err := llm.Inspect(t.Context(), publicFile(t, filepath.Join("current", "configs", name)), llm.Options{})
		wantError(t, err, want)
	}
}
