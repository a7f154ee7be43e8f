package family

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/tools/modeltest"
)

// marks spells a pattern, with a letter for each layer that it picks.
func marks(pattern config.Pattern, layers int) (text string) {
	for layer := range layers {
		text += map[bool]string{true: "r", false: "-"}[pattern(layer)]
	}
	return text
}

// describeOwn is describe, with the settings that are a family's own.
func describeOwn(s *Settings, err error) string {
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprintf("%s; inner %d, rotates %d", describe(s, nil), s.FeedForward, s.Rope.Dims)
	switch f := s.family.(type) {
	case *qwen35:
		text += fmt.Sprintf(", %v %s", f.delta, marks(f.hasDelta, 8))
	case *qwen35MoE:
		text += fmt.Sprintf(", %v %s, experts %v", f.delta, marks(f.hasDelta, 8), f.experts)
	case *lfm2:
		text += fmt.Sprintf(", %d taps %s", f.taps, marks(f.hasConv, s.Layers))
	case *mistral3:
		text += fmt.Sprintf(", scale %v, growth %v", s.Rope.Scale(), f.growth)
	}
	return text
}

func TestPublishedQwenConfigs(t *testing.T) {
	const (
		dense = "qwen3_5 64×5120, 24/4 heads of 256, 262144 positions, default rope at 1e+07, tied false, window 0, EOS [248044]; " +
			"inner 17408, rotates 64, {16 48 128 128 4} rrr-rrr-"
		sparse = "qwen3_5_moe 40×2048, 16/2 heads of 256, 262144 positions, default rope at 1e+07, tied false, window 0, EOS [248044]; " +
			"inner 512, rotates 64, {16 32 128 128 4} rrr-rrr-, experts {256 8 512}"
	)
	for name, want := range map[string]string{
		"Qwen3.5-27B": dense, "Qwen3.6-27B-NVFP4": dense, "Qwen3.5-35B-A3B": sparse, "Qwen3.6-35B-A3B-NVFP4": sparse,
		"Qwen3-VL-8B-Instruct": "qwen3_vl 36×4096, 32/8 heads of 128, 262144 positions, default rope at 5e+06, tied false, window 0, " +
			"EOS [151645]; inner 12288, rotates 128",
	} {
		data, err := os.ReadFile(filepath.Join(modeltest.Getenv(t, "WEFT_TESTDATA"), "current", "configs", name, "config.json"))
		if err != nil {
			t.Fatal(err)
		}
		if got := describeOwn(fromJSON(data)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

// transformers writes none of these keys, and leaves none of the others out, so the fixtures cannot show them.
func TestOlderKeysAndDefaultsOfHybrids(t *testing.T) {
	for text, want := range map[string]string{
		`{"model_type": "lfm2", "num_hidden_layers": 4, "block_ff_dim": 6656, "full_attn_idxs": [2], "tie_embedding": false}`: "lfm2 4×2560, " +
			"32/8 heads of 80, 128000 positions, default rope at 1e+06, tied false, window 0, EOS []; inner 4608, rotates 80, 3 taps rr-r",
		`{"model_type": "qwen3_5", "tie_word_embeddings": true, "text_config": {"full_attention_interval": 3, "tie_word_embeddings": false}}`: "qwen3_5 " +
			"32×4096, 16/4 heads of 256, 32768 positions, default rope at 10000, tied true, window 0, EOS []; inner 12288, rotates 64, {16 32 128 128 4} rr-rr-rr",
		`{"model_type": "ministral3"}`: "mistral3 34×4096, 32/8 heads of 128, 262144 positions, yarn rope at 1e+06, tied false, window 0, EOS []; " +
			"inner 14336, rotates 128, scale 1, growth 0.1",
		`{"model_type": "mistral3", "text_config": {}}`: "mistral3 32×4096, 32/8 heads of 128, 131072 positions, default rope at 10000, " +
			"tied true, window 4096, EOS []; inner 14336, rotates 128, scale 1, growth 0",
	} {
		if got := describeOwn(fromJSON([]byte(text))); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
}
