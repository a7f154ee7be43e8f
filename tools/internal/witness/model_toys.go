package witness

import (
	"slices"

	"github.com/weft/weft/tools/toymodels"
)

// Every family has a fixture among the toy models, so this witness covers a new family with no change here.
var _ = register(Witness{Name: "toy-models", Family: FamilyModel, cases: toyCases})

func toyCases() (cases []testCase) {
	add := func(name, size string, tier tier, load requests) {
		files := modelFiles{folder: toymodels.FS(), name: name}
		cases = append(cases, testCase{name: name + "/" + size, tier: tier, body: func(t *trial) { checkModel(t, files, load) }})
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
