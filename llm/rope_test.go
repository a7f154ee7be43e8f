package llm_test

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"math"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
)

// caseGGUFWith returns a folder with a toy case's GGUF file, and further keys for its architecture.
func caseGGUFWith(name string, keys map[string]any) fstest.MapFS {
	g := caseGGUF(name)
	for key, value := range keys {
		g.Metadata[g.Metadata["general.architecture"].(string)+"."+key] = value
	}
	return folderOf(map[string][]byte{"x.gguf": g.Bytes()})
}

// scalingKeys puts names under rope.scaling.
func scalingKeys(names map[string]any) map[string]any {
	keys := map[string]any{}
	for name, value := range names {
		keys["rope.scaling."+name] = value
	}
	return keys
}

// wantSameLogits holds a GGUF file to a folder, and returns the logits.
func wantSameLogits(t *testing.T, file, folder fstest.MapFS, opt llm.Options) [][]float32 {
	t.Helper()
	opt.Backend = "ref"
	got, want := toyLogits(t, file, opt), toyLogits(t, folder, opt)
	if difference := worstError(got, want); !(difference < 1e-5) {
		t.Errorf("the GGUF file's logits differ from the folder's by %g", difference)
	}
	return got
}

func toyLogits(t *testing.T, files fstest.MapFS, opt llm.Options) [][]float32 {
	t.Helper()
	tokens := make([]int32, 40)
	for i := range tokens {
		tokens[i] = int32(i * 7 % 51)
	}
	return logits(t, openFS(t, files, ".", opt), tokens, len(tokens)-4)
}

// Each case is what config.json has, and what llama.cpp's converter writes for it. The toy's factor is 8.
func TestYaRNKeysOfGGUF(t *testing.T) {
	type object = map[string]any
	usualScale := 1 + 0.1*math.Log(8)
	plain := toyLogits(t, caseGGUFWith("qwen2-yarn", nil), llm.Options{Backend: "ref"})
	for name, c := range map[string]struct {
		config, gguf     object
		matters, doubted bool
	}{
		"DeepSeek's attn_factor":      {config: object{"attn_factor": 0.8782488562869419}, gguf: object{"yarn_attn_factor": float32(0.87824886)}},
		"an attn_factor that cancels": {config: object{"attn_factor": 1 / usualScale}, gguf: object{"yarn_attn_factor": float32(1 / usualScale)}},
		"the usual attention_factor":  {config: object{"attention_factor": usualScale}, gguf: object{"yarn_attn_factor": float32(usualScale)}},
		"extrapolation_factor":        {config: object{"extrapolation_factor": 0.5}, gguf: object{"yarn_ext_factor": float32(0.5)}},
		"truncate":                    {config: object{"truncate": true}, gguf: object{"yarn_truncate": true}},

		"no truncation":              {object{"truncate": false}, object{"yarn_truncate": false}, true, false},
		"beta_fast":                  {object{"beta_fast": 1.5}, object{"yarn_beta_fast": float32(1.5)}, true, false},
		"beta_slow":                  {object{"beta_slow": 0.125}, object{"yarn_beta_slow": float32(0.125)}, true, false},
		"mscale_all_dim":             {object{"mscale": 1, "mscale_all_dim": 0.5}, object{"yarn_log_multiplier": float32(0.5)}, true, false},
		"llama.cpp's own multiplier": {object{"attention_factor": 1.25 * usualScale}, object{"attn_factor": float32(1.25)}, true, false},
		"a large attention_factor":   {object{"attention_factor": 1.5}, object{"yarn_attn_factor": float32(1.5)}, true, true},
		"a small attention_factor":   {object{"attention_factor": 0.75}, object{"yarn_attn_factor": float32(0.75)}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			folder := editedCase(t, "qwen2-yarn", func(config object) { maps.Copy(config["rope_parameters"].(object), c.config) })
			got := wantSameLogits(t, caseGGUFWith("qwen2-yarn", scalingKeys(c.gguf)), folder, llm.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			if change := worstError(got, plain); change > 1e-3 != c.matters {
				t.Errorf("the keys change the logits by %g", change)
			}
			if strings.Contains(log.String(), "yarn_attn_factor") != c.doubted {
				t.Errorf("the log is %q", log.String())
			}
		})
	}
}

// YaRN with a factor of 1 changes no frequency, so it leaves only its attention_factor.
func TestAttnFactorOfGGUFAppliesWithoutYaRN(t *testing.T) {
	folder := editedCase(t, "qwen3", func(config map[string]any) {
		maps.Copy(config["rope_parameters"].(map[string]any), map[string]any{"rope_type": "yarn", "factor": 1, "attention_factor": 1.25})
	})
	wantSameLogits(t, caseGGUFWith("qwen3", map[string]any{"rope.scaling.attn_factor": float32(1.25)}), folder, llm.Options{})
}

func TestRopePatternOfGGUF(t *testing.T) {
	file := caseGGUFWith("smollm3", map[string]any{"attention.rope_pattern": []bool{true, false, true, true, false}})
	wantSameLogits(t, file, editedCase(t, "smollm3", with(map[string]any{"no_rope_layers": []int{1, 0, 1, 1, 0}})), llm.Options{})

	_, err := llm.OpenFS(t.Context(), caseGGUFWith("smollm3", map[string]any{"attention.rope_pattern": []bool{true}}), ".", llm.Options{Backend: "ref"})
	wantError(t, err, "rope_pattern has 1 entries for 5 layers")
}

func TestOtherScalingKeysOfGGUFAreRefused(t *testing.T) {
	for want, keys := range map[string]map[string]any{
		"rope.scaling.alpha":      {"alpha": float32(1000)},
		"rope.scaling.yarn_novel": {"yarn_novel": float32(2)},
		"longrope":                {"type": "longrope"},
	} {
		_, err := llm.OpenFS(t.Context(), caseGGUFWith("qwen2-yarn", scalingKeys(keys)), ".", llm.Options{Backend: "ref"})
		if wantError(t, err, want); !errors.Is(err, llm.ErrUnsupported) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
	}
}
