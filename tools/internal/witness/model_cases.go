package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

// These families bring the kernels a head size or a feature of their own, so each has a witness with
// real head sizes and quantised weights, in both kinds of file. model_toys.go covers every family.
var (
	_ = register(Witness{Name: "llama", Family: FamilyModel, cases: llamaCases})
	_ = register(Witness{Name: "mistral", Family: FamilyModel, cases: mistralCases})
	_ = register(Witness{Name: "qwen2", Family: FamilyModel, cases: qwen2Cases})
	_ = register(Witness{Name: "qwen3", Family: FamilyModel, cases: qwen3Cases})
	_ = register(Witness{Name: "gemma3", Family: FamilyModel, cases: gemma3Cases})
)

func llamaCases() []testCase   { return modelCases(llamaRuns) }
func mistralCases() []testCase { return modelCases(mistralRuns) }
func qwen2Cases() []testCase   { return modelCases(qwen2Runs) }
func qwen3Cases() []testCase   { return modelCases(qwen3Runs) }
func gemma3Cases() []testCase  { return modelCases(gemma3Runs) }

// modelRun is a random model and what is asked of it.
type modelRun struct {
	tier  tier
	model randomModel
	load  requests
}

func (r modelRun) String() string {
	return fmt.Sprintf("%s/%v/layers=%d,requests=%d,prompt=%d,tokens=%d",
		r.model.shape.name, r.model.storage, r.model.layers, len(r.load.prompts), r.load.prompts[0], r.load.tokens)
}

// requests is a batch of greedy requests.
type requests struct {
	prompts  []int // the length of each
	tokens   int   // to generate for each
	logprobs bool  // the first request also asks for its likeliest tokens at each step
}

func modelCases(runs []modelRun) (cases []testCase) {
	for _, r := range runs {
		body := func(t *trial) { checkModel(t, t.encodeModel(r.model, t.drawModel(r.model)), r.load) }
		cases = append(cases, testCase{name: r.String(), tier: r.tier, body: body})
	}
	return cases
}

// Every run has a text that outgrows its window.
var (
	llamaFamily   = modelFamily{modelType: "llama", ggufName: "llama"}
	mistralFamily = modelFamily{modelType: "mistral", ggufName: "llama", window: 11}
	qwen2Family   = modelFamily{modelType: "qwen2", ggufName: "qwen2", biases: true}
	qwen3Family   = modelFamily{modelType: "qwen3", ggufName: "qwen3", headNorms: true, tied: true}
	gemma3Family  = modelFamily{
		modelType: "gemma3_text", ggufName: "gemma3", headNorms: true, tied: true, branchNorms: true, window: 11, globalEvery: 2,
	}
)

// The shapes have the head sizes of published models, and share key heads as they do. The narrow
// ones are for the emulator.
var (
	narrow64  = llama{name: "narrow64", hidden: 128, ffn: 128, heads: 7, kvHeads: 1, headDim: 64, vocab: 100}
	narrow128 = llama{name: "narrow128", hidden: 128, ffn: 128, heads: 2, kvHeads: 1, headDim: 128, vocab: 100}
	narrow256 = llama{name: "narrow256", hidden: 128, ffn: 128, heads: 2, kvHeads: 1, headDim: 256, vocab: 100}
	wider128  = llama{name: "wider", hidden: 512, ffn: 1280, heads: 4, kvHeads: 1, headDim: 128, vocab: 1001}
	wider64   = llama{name: "wider64", hidden: 896, ffn: 640, heads: 14, kvHeads: 2, headDim: 64, vocab: 1001}
	wider256  = llama{name: "wider256", hidden: 512, ffn: 1280, heads: 4, kvHeads: 1, headDim: 256, vocab: 1001}
)

var (
	onePrompt    = requests{prompts: []int{14}, tokens: 2}
	twoPrompts   = requests{prompts: []int{14, 2}, tokens: 3, logprobs: true}
	longPrompt   = requests{prompts: []int{300}, tokens: 16, logprobs: true}
	shortPrompts = requests{prompts: slices.Repeat([]int{9, 2, 4}, 7), tokens: 12}
)

var llamaRuns = []modelRun{
	{quick, randomModel{llamaFamily, tiny, 2, inGGUF(weft.Q4_K)}, requests{prompts: []int{11}, tokens: 4}},
	{small, randomModel{llamaFamily, tiny, 3, inGGUF(weft.Q4_K)}, requests{prompts: []int{60, 5, 23}, tokens: 8}},
	{small, randomModel{llamaFamily, narrow128, 2, inSafetensors(of(weft.BF16))}, twoPrompts},
	{large, randomModel{llamaFamily, wider128, 2, inFP8}, longPrompt},
	{large, randomModel{llamaFamily, wider128, 4, inGGUF(weft.Q4_K)}, requests{prompts: []int{300}, tokens: 40}},
	{large, randomModel{llamaFamily, wider128, 2, inGGUF(weft.Q4_K)}, shortPrompts},
}

var mistralRuns = []modelRun{
	{quick, randomModel{mistralFamily, narrow128, 2, inGGUF(weft.Q4_0)}, onePrompt},
	{small, randomModel{mistralFamily, narrow128, 2, inSafetensors(of(weft.F16))}, twoPrompts},
	{large, randomModel{mistralFamily.withWindow(100), wider128, 2, inSafetensors(awq(128))}, longPrompt},
	{large, randomModel{mistralFamily, wider128, 2, inGGUF(weft.Q5_K)}, shortPrompts},
	{large, randomModel{mistralFamily, wider128, 2, inSafetensors(of(weft.BF16))}, twoPrompts},
}

var qwen2Runs = []modelRun{
	{quick, randomModel{qwen2Family, narrow64, 2, inGGUF(weft.Q5_0)}, onePrompt},
	{small, randomModel{qwen2Family, narrow64, 2, inSafetensors(awq(64))}, twoPrompts},
	{large, randomModel{qwen2Family, wider64, 2, inGGUF(weft.Q8_0)}, longPrompt},
	{large, randomModel{qwen2Family, wider64, 2, inSafetensors(awq(128))}, shortPrompts},
	{large, randomModel{qwen2Family, wider64, 2, inSafetensors(of(weft.BF16))}, twoPrompts},
}

var qwen3Runs = []modelRun{
	{quick, randomModel{qwen3Family, narrow128, 2, inGGUF(weft.Q8_0)}, onePrompt},
	{small, randomModel{qwen3Family, narrow128, 2, inSafetensors(of(weft.BF16))}, twoPrompts},
	{large, randomModel{qwen3Family, wider128, 2, inSafetensors(of(weft.BF16))}, longPrompt},
	{large, randomModel{qwen3Family, wider128, 2, inGGUF(weft.Q4_K)}, shortPrompts},
}

var gemma3Runs = []modelRun{
	{quick, randomModel{gemma3Family, narrow256, 2, inGGUF(weft.Q4_0)}, onePrompt},
	{small, randomModel{gemma3Family, narrow256, 2, inSafetensors(of(weft.BF16))}, twoPrompts},
	{large, randomModel{gemma3Family.withWindow(100), wider256, 2, inGGUF(weft.Q4_K)}, longPrompt},
	{large, randomModel{gemma3Family, wider256, 2, inSafetensors(of(weft.BF16))}, shortPrompts},
}
