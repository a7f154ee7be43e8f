package witness

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"

	"github.com/weft/weft/tools/toymodels"
)

// Every family has a fixture among the toy models, so this witness covers a new family with no change here.
var _ = register(Witness{Name: "toy-models", Family: FamilyModel, cases: toyCases})

func toyCases() (cases []testCase) {
	add := func(name, size string, tier tier, load requests) {
		cases = append(cases, testCase{name: name + "/" + size, tier: tier, body: func(t *trial) { checkModel(t, t.toyFiles(name), load) }})
	}
	folders, ggufs := toymodels.Models()
	for _, name := range folders {
		add(name, "short", small, onePrompt)
	}
	// The longest text leaves a whole page behind every window.
	for _, name := range slices.Concat(folders, ggufs) {
		add(name, "long", large, requests{prompts: []int{150, 70, 3}, tokens: 24})
	}
	return cases
}

// toyFiles returns a toy model. A mixture of experts comes with prompts whose greedy answers meet no near tie in routing,
// which rounding could overturn: see TINY_ANSWERS in tools/fixtures/architectures.py for their lengths.
func (t *trial) toyFiles(name string) modelFiles {
	folder, _, _ := strings.Cut(name, "/")
	text, err := fs.ReadFile(toymodels.FS(), folder+"/expected.json")
	t.must(err)
	var expected struct{ Prompts map[int][]int32 }
	t.must(json.Unmarshal(text, &expected))
	return modelFiles{folder: toymodels.FS(), name: name, prompts: expected.Prompts}
}
