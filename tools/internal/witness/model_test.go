package witness

import (
	"context"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/toymodels"
)

// modelRuns has the runs of each witness of random models.
var modelRuns = map[string][]modelRun{
	"llama": llamaRuns, "mistral": mistralRuns, "qwen2": qwen2Runs, "qwen3": qwen3Runs, "gemma3": gemma3Runs,
}

// advertisedFamilies returns the families that package llm lists when it refuses another.
func advertisedFamilies(t *testing.T) []string {
	folder := fstest.MapFS{"config.json": {Data: []byte(`{"model_type": "none"}`)}, "model.safetensors": {}}
	_, err := llm.OpenFS(context.Background(), folder, ".", llm.Options{Backend: "ref"})
	if err == nil || !strings.Contains(err.Error(), "(supported: ") {
		t.Fatalf("got %v; want a refusal that lists the families", err)
	}
	_, list, _ := strings.Cut(err.Error(), "(supported: ")
	return strings.Split(strings.TrimSuffix(list, ")"), ", ")
}

func TestEveryModelFamilyHasAWitness(t *testing.T) {
	var witnessed []string
	add := func(files fs.FS, names []string) {
		for _, name := range names {
			model, err := llm.OpenFS(t.Context(), files, name, llm.Options{Backend: "ref", CacheBytes: 16 << 20})
			if err != nil {
				t.Fatal(err)
			}
			witnessed = append(witnessed, model.Info().Architecture)
			if err := model.Close(); err != nil {
				t.Fatal(err)
			}
		}
	}
	folders, _ := toymodels.Models()
	add(toymodels.FS(), folders)
	add(toymodels.SentenceFS(), toymodels.Embedders())
	for _, modelType := range advertisedFamilies(t) {
		if !slices.Contains(witnessed, modelType) {
			t.Errorf("llm runs %s models, but no toy model is one: add a case to tools/fixtures/cases", modelType)
		}
	}
}

// A witness says something of a family only if the family's features reach the logits. A key that
// llm does not read, or a window as long as the text, would leave them out on both backends alike.
func TestRandomModelsDependOnTheirFeatures(t *testing.T) {
	target := targets(t, "ref")[0]
	for name, runs := range modelRuns {
		for _, r := range runs {
			if r.tier > small || r.model.family == llamaFamily {
				continue
			}
			t.Run(name+"/"+r.model.storage.String(), func(t *testing.T) {
				tr := newTrial(target, nil, name, "features")
				modules, text := tr.drawModel(r.model), tr.indices(r.load.prompts[0], r.model.shape.vocab)
				logits := func(m randomModel, modules []module) []float32 {
					model := tr.openModel(target, tr.encodeModel(m, modules))
					defer func() { tr.must(model.Close()) }()
					return tr.logitsOf(model, text)
				}
				want := logits(r.model, modules)
				if spread := math.Sqrt(scoreRow(want, want, 0).want / float64(len(want))); spread < 0.7 || spread > 1.4 {
					t.Errorf("the logits have a spread of %.2g; checkPick takes it to be 1", spread)
				}
				for feature, edit := range removableFeatures(r.model.family) {
					m, edited := r.model, slices.Clone(modules)
					edit(&m.family, edited)
					if change := scoreRow(logits(m, edited), want, 0).relative(); change < 2*floors[name].CUDABF16 {
						t.Errorf("leaving out %s moves the logits by only %.2g", feature, change)
					}
				}
			})
		}
	}
}

// removableFeatures returns, for each feature of f, an edit that takes it out of a model.
func removableFeatures(f modelFamily) map[string]func(*modelFamily, []module) {
	edits := map[string]func(*modelFamily, []module){}
	flatten := func(suffix string) func(*modelFamily, []module) {
		return func(_ *modelFamily, modules []module) {
			for i, mod := range modules {
				if strings.HasSuffix(mod.ggufName, suffix) {
					modules[i].norm = slices.Repeat([]float32{1}, len(mod.norm))
				}
			}
		}
	}
	if f.window > 0 {
		edits["the window"] = func(f *modelFamily, _ []module) { f.window = modelContext }
	}
	if f.globalEvery > 0 {
		edits["the global layers"] = func(f *modelFamily, _ []module) { f.globalEvery = 0 }
	}
	if f.biases {
		edits["the biases"] = func(_ *modelFamily, modules []module) {
			for i := range modules {
				modules[i].bias = nil
			}
		}
	}
	if f.headNorms {
		edits["the weights of Q's norm"], edits["the weights of K's norm"] = flatten("attn_q_norm"), flatten("attn_k_norm")
	}
	if f.branchNorms {
		edits["the weights of the last norm of a layer"] = flatten("post_ffw_norm")
	}
	return edits
}
