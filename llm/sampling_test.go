package llm_test

import (
	"maps"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

func openSuggesting(t *testing.T, generationConfig string) *llm.Model {
	t.Helper()
	files := tinymodel.Chat()
	files["generation_config.json"] = &fstest.MapFile{Data: []byte(generationConfig)}
	return openFS(t, files, ".", llm.Options{})
}

func TestSamplingIsReadFromAFolder(t *testing.T) {
	for text, want := range map[string]llm.Sampling{
		`{}`:                  {},
		`{"do_sample": true}`: {Temperature: 1, TopK: 50},
		`{"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0.1, "repetition_penalty": 1.0}`: {Temperature: 0.6, TopK: 20, TopP: 0.95, MinP: 0.1},
		`{"do_sample": false, "temperature": 0.6, "top_p": 0.9, "repetition_penalty": 1.1}`:                            {RepeatPenalty: 1.1},
		`{"temperature": 0.15, "top_k": null}`: {Temperature: 0.15},
		`{"do_sample": true, "temperature": 0.5, "top_k": -1, "top_p": "high", "min_p": NaN, "repetition_penalty": Infinity}`: {Temperature: 0.5},
		`{"do_sample": "yes", "temperature": [1]}`: {},
	} {
		if got := openSuggesting(t, text).Info().Sampling; got != want {
			t.Errorf("%s gave %+v, want %+v", text, got, want)
		}
	}
}

func TestSamplingIsReadFromAGGUFFile(t *testing.T) {
	for want, keys := range map[llm.Sampling]map[string]any{
		{}:                                      {"general.sampling.temp": "warm", "general.sampling.top_p": float32(7)},
		{Temperature: 0.7, RepeatPenalty: 1.05}: {"general.sampling.temp": float32(0.7), "general.sampling.penalty_repeat": float32(1.05)},
		{Temperature: 1, TopK: 64, TopP: 0.95}:  {"general.sampling.top_k": int32(64), "general.sampling.top_p": float32(0.95)},
	} {
		file := caseGGUF("llama3")
		maps.Copy(file.Metadata, keys)
		if got := openFS(t, fstest.MapFS{"m.gguf": {Data: file.Bytes()}}, "m.gguf", llm.Options{}).Info().Sampling; got != want {
			t.Errorf("%v gave %+v, want %+v", keys, got, want)
		}
	}
}

func TestSuggestedSamplingFillsWhatIsLeftAtZero(t *testing.T) {
	m := openSuggesting(t, `{"do_sample": true, "temperature": 3, "top_k": 2, "repetition_penalty": 1.3}`)
	text := func(opt llm.GenerateOptions) string {
		opt.MaxTokens, opt.Seed = 30, new(int64(1))
		return collect(t, m.Generate(t.Context(), "a", opt)).Text
	}
	got, want := text(llm.GenerateOptions{SuggestedSampling: true, TopK: 9}), text(llm.GenerateOptions{Temperature: 3, TopK: 9, RepeatPenalty: 1.3})
	if got != want || got == text(llm.GenerateOptions{TopK: 9}) {
		t.Errorf("got %q, want %q, and only on request", got, want)
	}
}
