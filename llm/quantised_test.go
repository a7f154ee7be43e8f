package llm_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

func TestQuantisedWeightsKeepTheirTypes(t *testing.T) {
	for name, want := range map[string][]string{
		"fp8-blocks":         {"BF16", "FP8"},
		"modelopt":           {"BF16", "FP8", "NVFP4"},
		"compressed-experts": {"BF16", "INT4"},
		"gptq-act-order":     {"BF16", "GPTQ"},
	} {
		info := must(llm.Inspect(t.Context(), filepath.Join(toyCases, name), llm.Options{}))
		if got := slices.Sorted(slices.Values(info.WeightTypes)); !slices.Equal(got, want) {
			t.Errorf("%s has the types %v, want %v", name, got, want)
		}
	}
}

func TestFP8ProductsAreReported(t *testing.T) {
	declaring := editedCase(t, "fp8-blocks", func(config map[string]any) {
		config["quantization_config"].(map[string]any)["activation_scheme"] = "dynamic"
	})
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, off := range []bool{false, true} {
			m := openFS(t, declaring, ".", llm.Options{Backend: backend, NoFP8Products: off})
			if info := m.Info(); !info.DeclaresFP8Products || info.UsesFP8Products != (m.Device().FP8Products && !off) {
				t.Errorf("NoFP8Products is %v: got %+v on %+v", off, info, m.Device())
			}
		}
		if info := openPath(t, filepath.Join(toyCases, "fp8-blocks"), llm.Options{Backend: backend}).Info(); info.DeclaresFP8Products || info.UsesFP8Products {
			t.Errorf("with only its weights rounded: got %+v", info)
		}
	})
}

// Rounding a weight to e4m3 costs 2.7%, and a token meets a dozen of them.
func TestTheFP8FixtureStaysNearItsSource(t *testing.T) {
	source := filepath.Join(toyCases, "qwen3")
	for _, flags := range [][]string{nil, {"--blocks"}} {
		folder := filepath.Join(t.TempDir(), "fp8")
		runFixture(t, "fp8_model.py", append(flags, source, folder)...)
		m := openPath(t, folder, llm.Options{Backend: "ref"})
		if overall, _ := readExpectation(t, source).errorsOf(t, m); !m.Info().DeclaresFP8Products || !(overall < 0.25) {
			t.Errorf("%q: the logits move by %g, in %+v", flags, overall, m.Info())
		} else {
			t.Logf("%q: the logits move by %.2g", flags, overall)
		}
	}
}

// withTensor returns a toy case's folder with a change to the first tensor whose name ends so. One with no name is left out.
func withTensor(name, ending string, edit func(*safetensors.Tensor)) fstest.MapFS {
	tensors := caseTensors(name)
	t := &tensors[slices.IndexFunc(tensors, func(t safetensors.Tensor) bool { return strings.HasSuffix(t.Name, ending) })]
	t.Data = slices.Clone(t.Data)
	edit(t)
	return caseWithTensors(name, slices.DeleteFunc(tensors, func(t safetensors.Tensor) bool { return t.Name == "" }))
}

func TestQuantisedTensorsThatWouldGiveAWrongModel(t *testing.T) {
	remove := func(t *safetensors.Tensor) { t.Name = "" }
	declared := func(name string, edit func(settings map[string]any)) fstest.MapFS {
		return editedCase(t, name, func(config map[string]any) { edit(config["quantization_config"].(map[string]any)) })
	}
	hugeScale := func(t *safetensors.Tensor) { t.Data[1] = 0x50 } // as the high byte of a bfloat16
	actOrder := func(settings map[string]any) {
		settings["config_groups"].(map[string]any)["group_0"].(map[string]any)["weights"].(map[string]any)["actorder"] = "group"
	}
	for _, c := range []struct {
		folder      fstest.MapFS
		want        string
		unsupported bool
	}{
		{withTensor("fp8-blocks", "q_proj.weight_scale_inv", remove), "q_proj.weight_scale is missing", false},
		{withTensor("fp8-blocks", "q_proj.weight", func(t *safetensors.Tensor) { t.Type = "F8_E5M2" }), "F8_E5M2", true},
		{declared("fp8-blocks", with(map[string]any{"weight_block_size": []int{64, 64}})), "does not scale a weight of", false},
		{withTensor("modelopt", "down_proj.weight_scale", func(t *safetensors.Tensor) { t.Type = safetensors.U8 }), "type U8", true},
		{withTensor("modelopt", "down_proj.input_scale", func(t *safetensors.Tensor) { t.Name += ".pre_quant_scale" }), "pre_quant_scale", true},
		{withTensor("gptq-act-order", "g_idx", remove), "g_idx is missing", false},
		{withTensor("gptq-act-order", "g_idx", func(t *safetensors.Tensor) { t.Data[0] ^= 1 }), "each group its share", false},
		{withTensor("gptq-act-order", "g_idx", func(t *safetensors.Tensor) { t.Data[3] = 0x80 }), "each group its share", false},
		{withTensor("gptq-act-order", "up_proj.bias", func(t *safetensors.Tensor) { t.Data[1] = 0x3c }), "is not zero", true},
		{declared("gptq-act-order", with(map[string]any{"group_size": 32})), "not what config.json says", false},
		{withTensor("compressed-experts", "q_proj.weight_zero_point", remove), "weight_zero_point is missing", false},
		{withTensor("compressed-experts", "q_proj.weight_scale", hugeScale), "beyond float16", false},
		{declared("compressed-experts", actOrder), "act-order", true},
		{editedCase(t, "compressed-experts", with(map[string]any{"quantization_config": nil})), "no quantization_config", false},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := llm.OpenFS(t.Context(), c.folder, ".", llm.Options{Backend: "cpu"})
			if wantError(t, err, c.want); errors.Is(err, llm.ErrUnsupported) != c.unsupported {
				t.Errorf("%v: want ErrUnsupported to be %v", err, c.unsupported)
			}
		})
	}
}

// With its settings accepted, a model that has no weights fails at the first of them.
func TestPublishedQuantisationsAreAccepted(t *testing.T) {
	for name := range strings.FieldsSeq(`Gemma-4-31B-IT-NVFP4 Llama-2-7B-GPTQ Llama-3.1-70B-Instruct-FP8
		Llama-3.1-8B-Instruct-FP8-dynamic-compressed-tensors Qwen3-30B-A3B-FP8 Qwen3-32B-FP8-Static-PerTensor
		Qwen3.6-27B-NVFP4 Qwen3.6-35B-A3B-NVFP4 gpt-oss-20b granite-3.3-8b-instruct-FP8 ome-qwen3_8b_fp8`) {
		folder := folderOf(map[string][]byte{
			"config.json":       must(os.ReadFile(publicFile(t, filepath.Join("current", "configs", name, "config.json")))),
			"model.safetensors": modeltest.Safetensors(placeholders("x")...),
		})
		_, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "ref"})
		wantError(t, err, "is missing")
	}
}
