package witness

import (
	"context"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/toymodels"
)

var _ = register(Witness{Name: "toy-embedders", Family: FamilyModel, cases: embedderCases})

func embedderCases() (cases []testCase) {
	for _, name := range toymodels.Embedders() {
		files := modelFiles{folder: toymodels.SentenceFS(), name: name}
		cases = append(cases, testCase{name, small, func(t *trial) { checkEmbedder(t, files) }})
	}
	return cases
}

// checkEmbedder holds the vectors of one call to those of the "ref" backend. Its texts have from one token to the limit.
func checkEmbedder(t *trial, files modelFiles) {
	model := t.openModel(t.target, files)
	reference := t.openModel(&Target{options: weft.Options{Backend: "ref"}}, files)
	info := model.Info()
	var texts [][]int32
	for _, length := range []int{3, info.Context, 1, info.Context / 2} {
		texts = append(texts, t.indices(length, info.Vocabulary))
	}
	embed := func(m *llm.Model) []float32 {
		result, err := m.EmbedTokens(context.Background(), texts, llm.EmbedOptions{})
		t.must(err)
		return slices.Concat(result.Vectors...)
	}
	t.compare("vectors", embed(model), embed(reference), info.Dimensions)
}
