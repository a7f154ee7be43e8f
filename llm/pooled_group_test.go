package llm_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
)

func isDecoder(toy fstest.MapFS) bool {
	return strings.Contains(string(toy["config.json"].Data), "num_key_value_heads")
}

// toyWithFourHeads returns a sentence toy whose two heads of 16 values are read as four of 8.
func toyWithFourHeads(name string) fstest.MapFS {
	folder, keys := sentenceToy(name), `{"num_attention_heads": 4}`
	if isDecoder(folder) {
		keys = `{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}`
	}
	return withTensors(withKeys(folder, "config.json", keys), func(tensors []safetensors.Tensor) []safetensors.Tensor {
		for i := range tensors {
			switch t := &tensors[i]; {
			case strings.HasSuffix(t.Name, "q_norm.weight"), strings.HasSuffix(t.Name, "k_norm.weight"):
				t.Shape, t.Data = []int{8}, t.Data[:len(t.Data)/2]
			case strings.HasSuffix(t.Name, "relative_attention_bias.weight"): // buckets × heads
				t.Shape, t.Data = []int{t.Shape[0], 4}, slices.Concat(t.Data, t.Data)
			}
		}
		return tensors
	})
}

// pooledResults returns the vectors of a few texts, or one row with all their scores.
func pooledResults(t *testing.T, m *llm.Model) [][]float32 {
	texts := []string{"a", "the quick brown fox", "jumps over the lazy dog, and runs on to the hills"}
	if m.Info().Task == llm.TaskEmbed {
		return must(m.Embed(t.Context(), texts, llm.EmbedOptions{Truncate: true})).Vectors
	}
	scores := make([]float32, len(texts))
	for _, result := range must(m.Rerank(t.Context(), "a fox", texts, llm.RerankOptions{Truncate: true})).Results {
		scores[result.Index] = float32(result.Score)
	}
	return [][]float32{scores}
}

func checkPooledGroups(t *testing.T, folder fstest.MapFS, backend string) {
	// The ranks only add in another order. That can tip a rounding to float16, as on a GPU or in a decoder's cache.
	limit := 1e-5
	if backend == "cuda" {
		limit = sentenceTolerance(backend)
	} else if isDecoder(folder) {
		limit = 1e-3
	}
	want := pooledResults(t, openFS(t, folder, ".", llm.Options{Backend: backend}))
	for _, ranks := range []int{2, 4} {
		m := openFS(t, folder, ".", llm.Options{Backend: backend, Group: onRanks(t, backend, ranks).Group})
		got := pooledResults(t, m)
		if worst := worstError(got, want); !(worst < limit) {
			t.Errorf("on %d ranks the relative L2 error is %.2g, want under %g", ranks, worst, limit)
		}
		if again := pooledResults(t, m); !reflect.DeepEqual(again, got) {
			t.Errorf("on %d ranks a second call gave other bits", ranks)
		}
	}
}

// TestSentenceToys sees to it that every pooled family has a toy.
func TestPooledModelsInGroups(t *testing.T) {
	for _, toy := range must(os.ReadDir(sentenceToys)) {
		t.Run(toy.Name(), func(t *testing.T) {
			folder := toyWithFourHeads(toy.Name())
			onEachBackend(t, func(t *testing.T, backend string) { checkPooledGroups(t, folder, backend) })
		})
	}
}

func TestAnEncoderThatDoesNotDivide(t *testing.T) {
	_, err := llm.OpenFS(t.Context(), toyWithFourHeads("bert"), ".", onRanks(t, "cpu", 3))
	wantKind(t, err, llm.ErrUnsupported, "3 ranks", "4 attention heads", "1, 2, 4)")
}
