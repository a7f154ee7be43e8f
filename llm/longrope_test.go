package llm_test

import (
	"math"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft/llm"
)

// The toy Phi-3 has an original context of 64.
const toyLongRope = "phi3-long"

func ropeOf(config map[string]any) map[string]any { return config["rope_parameters"].(map[string]any) }

// Each edit leaves the model as transformers ran it.
func TestLongRopeSettings(t *testing.T) {
	type object = map[string]any
	inOldStyle := func(kind string) func(object) {
		return func(config object) {
			rope := ropeOf(config)
			config["rope_scaling"] = object{"type": kind, "short_factor": rope["short_factor"], "long_factor": rope["long_factor"]}
			config["partial_rotary_factor"] = rope["partial_rotary_factor"]
			delete(config, "rope_parameters")
		}
	}
	// withLimit makes that the original context, and gives the other kind of sequence factors that would show.
	withLimit := func(limit int, used, other string) func(object) {
		return func(config object) {
			rope := ropeOf(config)
			rope[used], rope[other] = rope["long_factor"], slices.Repeat([]int{9}, 6)
			rope["attention_factor"] = math.Sqrt(1.5)
			config["original_max_position_embeddings"] = limit
		}
	}
	e := readExpectation(t, filepath.Join(toyCases, toyLongRope))
	for name, edit := range map[string]func(object){
		"longrope":  inOldStyle("longrope"),
		"su":        inOldStyle("su"),
		"yarn":      inOldStyle("yarn"),
		"factor":    func(config object) { ropeOf(config)["factor"], config["max_position_embeddings"] = 8, 200 },
		"all short": withLimit(len(e.Tokens), "short_factor", "long_factor"),
		"just long": withLimit(len(e.Tokens)-1, "long_factor", "short_factor"),
	} {
		t.Run(name, func(t *testing.T) { e.check(t, openFS(t, editedCase(t, toyLongRope, edit), ".", llm.Options{})) })
	}
}

func TestBadLongRopeIsRefused(t *testing.T) {
	for want, keys := range map[string]map[string]any{
		"2 factors for 6 rotated pairs": {"short_factor": []int{1, 2}},
		"0 factors":                     {"long_factor": nil},
		"the factor 0":                  {"long_factor": make([]int, 6)},
		"partial_rotary_factor is 1.5":  {"partial_rotary_factor": 1.5},
	} {
		folder := editedCase(t, toyLongRope, func(config map[string]any) { with(keys)(ropeOf(config)) })
		_, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "ref"})
		wantError(t, err, want)
	}
}

// Short and long sequences run together, and some become long on the way.
func TestEachTokenFollowsFromTheWholeSequence(t *testing.T) {
	m, tokens := openPath(t, filepath.Join(toyCases, toyLongRope), llm.Options{}), toyTokens(1, 100)
	lengths := []int{5, 58, 64, 65, 100}
	results, errs := make([]llm.Result, len(lengths)), make([]error, len(lengths))
	var all sync.WaitGroup
	for i, length := range lengths {
		opt := llm.GenerateOptions{MaxTokens: 10, IgnoreEOS: true, TopLogprobs: 10}
		all.Go(func() { results[i], errs[i] = m.GenerateTokens(t.Context(), tokens[:length], opt).Collect() })
	}
	all.Wait()
	for i, length := range lengths {
		text := slices.Clone(tokens[:length])
		for _, token := range must(results[i], errs[i]).Tokens {
			row := logits(t, m, text, len(text)-1)[0]
			for _, other := range token.Top {
				if got, want := other.Logprob-token.Logprob, float64(row[other.ID]-row[token.ID]); !(math.Abs(got-want) < 3*rowTolerance(m)) {
					t.Fatalf("after %d tokens, of which %d are the prompt, token %d is %g from the best; want %g", len(text), length, other.ID, got, want)
				}
			}
			text = append(text, token.ID)
		}
	}
}

func TestLongSequencesShareNoPrefixWithShortOnes(t *testing.T) {
	m, tokens := openPath(t, filepath.Join(toyCases, toyLongRope), llm.Options{}), toyTokens(1, 100)
	for _, c := range []struct{ length, cached int }{{64, 0}, {70, 0}, {100, 64}} {
		result := collect(t, m.GenerateTokens(t.Context(), tokens[:c.length], llm.GenerateOptions{MaxTokens: 1}))
		if result.Usage.CachedTokens != c.cached {
			t.Errorf("a prompt of %d reused %d tokens, want %d", c.length, result.Usage.CachedTokens, c.cached)
		}
	}
}
