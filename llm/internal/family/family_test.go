package family

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm/internal/config"
)

func TestPublishedConfigs(t *testing.T) {
	root := os.Getenv("WEFT_TESTDATA")
	if root == "" {
		t.Skip("WEFT_TESTDATA is not set")
	}
	want := map[string]string{
		"Llama-3.1-8B":               "llama 32×4096, 32/8 heads of 128, 131072 positions, llama3 rope at 500000, tied false, window 0, EOS [128001]",
		"Mistral-Nemo-Instruct-2407": "mistral 40×5120, 32/8 heads of 128, 131072 positions, default rope at 1e+06, tied false, window 0, EOS [2]",
		"Qwen2.5-1.5B-Instruct":      "qwen2 28×1536, 12/2 heads of 128, 32768 positions, default rope at 1e+06, tied true, window 0, EOS [151645]",
		"Qwen3-0.6B":                 "qwen3 28×1024, 16/8 heads of 128, 40960 positions, default rope at 1e+06, tied true, window 0, EOS [151645]",
		"Qwen3-8B":                   "qwen3 36×4096, 32/8 heads of 128, 40960 positions, default rope at 1e+06, tied false, window 0, EOS [151645]",
		"Qwen3-30B-A3B":              "qwen3_moe 48×2048, 32/4 heads of 128, 40960 positions, default rope at 1e+06, tied false, window 0, EOS [151645]",
	}
	entries, err := os.ReadDir(filepath.Join(root, "configs"))
	if err != nil || len(entries) != len(want) {
		t.Fatalf("found %d configs, want %d: %v", len(entries), len(want), err)
	}
	for name, want := range want {
		data, err := os.ReadFile(filepath.Join(root, "configs", name, "config.json"))
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(fromJSON(data)); !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func describe(c *Settings, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s %d×%d, %d/%d heads of %d, %d positions, %s rope at %v, tied %v, window %d, EOS %v", c.Family,
		c.Layers, c.Hidden, c.Heads, c.KVHeads, c.HeadDim, c.Context, c.Rope.Kind, c.Rope.Theta, c.Tied, slices.Max(c.Windows), c.EOS)
}

func TestPublishedGemma4(t *testing.T) {
	root := os.Getenv("WEFT_TESTDATA")
	if root == "" {
		t.Skip("WEFT_TESTDATA is not set")
	}
	for name, want := range map[string]string{
		"gemma-4-26B-A4B":      "{2112 8 256} {2112 2 512}, {128 8 704} experts, EOS [1]",
		"Gemma-4-31B-IT-NVFP4": "{21504 16 256} {21504 4 512}, {0 0 0} experts, EOS [1 106]",
	} {
		data, err := os.ReadFile(filepath.Join(root, "current", "configs", name, "config.json"))
		if err != nil {
			t.Fatal(err)
		}
		c, err := fromJSON(data)
		if err != nil {
			t.Fatal(err)
		}
		g := c.family.(*gemma4)
		if got := fmt.Sprintf("%v %v, %v experts, EOS %v", g.layers[4], g.layers[5], g.experts, c.EOS); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
		if freqs := c.Rope.Frequencies(); len(freqs) != 256 || slices.Index(freqs, 0) != 64 {
			t.Errorf("%s: the global layers turn by %v", name, freqs)
		}
	}
}

// The larger Gemma 3 files state only what differs from transformers' defaults.
const sparseGemma = `{"model_type": "gemma3", "eos_token_id": [1, 106], "text_config": {"model_type": "gemma3_text", "hidden_size": 2560,
	"intermediate_size": 10240, "num_hidden_layers": 12, "rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "sliding_window": 1024}}`

func TestDefaultsAreThoseOfTransformers(t *testing.T) {
	const sizes = `"hidden_size": 256, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 16`
	for text, want := range map[string]string{
		sparseGemma:                              "gemma3 12×2560, 8/4 heads of 256, 131072 positions, linear rope at 1e+06, tied true, window 1024, EOS [1 106]",
		`{"model_type": "llama", ` + sizes + `}`: "llama 2×256, 16/16 heads of 16, 2048 positions, default rope at 10000, tied false, window 0, EOS []",
		`{"model_type": "mistral", ` + sizes + `, "eos_token_id": null}`: "mistral 2×256, 16/8 heads of 16, 131072 positions, default rope at 10000, " +
			"tied false, window 4096, EOS []",
	} {
		if got := describe(fromJSON([]byte(text))); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
	c, err := fromJSON([]byte(sparseGemma))
	if err != nil || c.WindowRope.Kind != "default" || c.WindowRope.Theta != 1e4 || c.Windows[4] != 1024 || c.Windows[5] != 0 || c.Windows[11] != 0 {
		t.Errorf("got %+v and %v", c, err)
	}
}

// A config of odd values is refused or is one that the engine can size itself by.
func TestOddValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	keys := strings.Fields(`num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim vocab_size
		max_position_embeddings rms_norm_eps sliding_window sliding_window_pattern rope_theta rope_scaling rope_parameters layer_types
		query_pre_attn_scalar original_max_position_embeddings eos_token_id no_rope_layers no_rope_layer_interval residual_multiplier`)
	values := strings.Fields(`0 -1 1 2 3 64 1e9 1e18 1e300 0.5 null "x" [] [0] {} ["sliding_attention"] {"type":"yarn"} {"type":"llama3"}
		{"type":"yarn","factor":1e300} {"type":"yarn","factor":2,"beta_fast":-1} {"type":"linear","factor":1e-300} {"full_attention":null}`)
	accepted := 0
	for range 3000 {
		fields := map[string]any{
			"model_type":  Names()[random.IntN(len(families))],
			"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 8,
		}
		for range 2 {
			fields[keys[random.IntN(len(keys))]] = json.RawMessage(values[random.IntN(len(values))])
		}
		data, _ := json.Marshal(fields)
		c, err := fromJSON(data)
		if err != nil {
			continue
		}
		accepted++
		if c.Context < 1 || c.Context > config.MaxContext || len(c.Windows) != c.Layers || c.Layers > 1024 || c.Heads%c.KVHeads != 0 ||
			slices.Min(c.Windows) < 0 || !(slices.Min(c.Rope.Frequencies()) > 0) && c.Rope.Kind != "proportional" {
			t.Fatalf("%s gave %+v", data, c)
		}
	}
	if accepted < 100 {
		t.Errorf("only %d configs were accepted", accepted)
	}
	if _, err := fromJSON([]byte(`{"dim": 4096}`)); err == nil || errors.Is(err, config.ErrUnsupported) {
		t.Errorf("a file with no model_type gave %v", err)
	}
}
