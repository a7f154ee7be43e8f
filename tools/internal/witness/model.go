package witness

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/llm"
)

var usualModel = llm.Options{CacheBytes: 8 << 20, MaxBatch: 32}

func (t *trial) openModel(target *Target, files modelFiles) *llm.Model {
	return t.openModelWith(target, files, usualModel)
}

func (t *trial) openModelWith(target *Target, files modelFiles, opt llm.Options) (model *llm.Model) {
	t.must(target.switched(func() (err error) {
		model, err = llm.OpenFS(context.Background(), files.folder, files.name, target.modelOptions(files, opt))
		return err
	}))
	t.own(model, nil)
	return model
}

// modelOptions completes the options for a model on the target.
func (t *Target) modelOptions(files modelFiles, opt llm.Options) llm.Options {
	opt.Backend, opt.GPU, opt.Threads = t.options.Backend, t.options.GPU, t.options.Threads
	opt.NoTokenizer, opt.NoFP8Products = true, !files.fp8Products
	return opt
}

func (t *trial) logitsOf(model *llm.Model, tokens []int32) (all []float32) {
	for row, err := range model.Logits(context.Background(), tokens, 0) {
		t.must(err)
		all = append(all, row...)
	}
	return all
}

func checkModel(t *trial, files modelFiles, load requests) {
	judgeModel(t, t.openModel(t.target, files), files, load)
}

// judgeModel generates greedily from all the prompts at once. The "ref" backend then reads each
// text, and must find every token to be its own best or within rounding of it. The logits of the
// first text, which it returns, are compared as well.
func judgeModel(t *trial, model *llm.Model, files modelFiles, load requests) (first []int32) {
	reference := t.openModel(&Target{options: weft.Options{Backend: "ref"}}, files)
	vocab := model.Info().Vocabulary
	texts, rows := make([][]int32, len(load.prompts)), 0
	results, errs := make([]llm.Result, len(texts)), make([]error, len(texts))
	var all sync.WaitGroup
	for i, n := range load.prompts {
		texts[i], rows = t.indices(n, vocab), rows+n+load.tokens
		if files.prompts != nil {
			texts[i] = files.prompts[n]
		}
		opt := llm.GenerateOptions{MaxTokens: load.tokens, IgnoreEOS: true, NoPrefixCache: true}
		if load.logprobs && i == 0 {
			opt.TopLogprobs = 20
		}
		all.Go(func() { results[i], errs[i] = model.GenerateTokens(context.Background(), texts[i], opt).Collect() })
	}
	all.Wait()

	t.setCoarse(!files.fp8Products && t.target.mayMultiplyInBFloat(model.Info(), rows))
	for i, text := range texts {
		t.must(errs[i])
		generated := results[i].Tokens
		t.require(len(generated) == load.tokens, "request %d gave %d tokens; want %d", i, len(generated), load.tokens)
		for _, token := range generated {
			text = append(text, token.ID)
		}
		want := t.logitsOf(reference, text)
		for step, token := range generated {
			t.checkPick(i, step, token, run(want, load.prompts[i]+step-1, vocab))
		}
		if i == 0 {
			t.compare("logits", t.logitsOf(model, text), want, vocab)
			first = text
		}
	}
	return first
}

// mayMultiplyInBFloat reports whether a step of so many rows may round a model's activations to bfloat16.
func (t *Target) mayMultiplyInBFloat(model llm.Info, rows int) bool {
	hasSharpAttention := slices.Contains([]string{"gemma4", "phi3", "mistral3"}, model.Architecture)
	if model.Experts > 0 || model.CacheBytes(0) > 0 || hasSharpAttention { // BF16 is loaded as F16
		return t.mayExpand(rows) && !slices.Equal(model.WeightTypes, []string{"BF16"})
	}
	return t.mayExpand(rows) || t.Info.Backend == "cuda" && slices.Contains(model.WeightTypes, "BF16")
}

// checkPick judges one step of decoding by the logits that "ref" has there. They have a spread of 1,
// so the floor is also the usual error of one of them.
func (t *trial) checkPick(request, step int, token llm.Token, logits []float32) {
	best, picked := cpuref.Argmax(logits), logits[token.ID]
	t.require(best >= 0 && float64(logits[best]-picked) <= rowSlack*t.floor,
		"request %d, step %d: picked %d, whose logit on ref is %g; ref picks %d", request, step, token.ID, picked, best)
	for _, other := range token.Top {
		got, want := other.Logprob-token.Logprob, float64(logits[other.ID]-picked)
		t.require(math.Abs(got-want) <= 2*rowSlack*t.floor, // a gap has the errors of two logits
			"request %d, step %d: token %d is %g from the pick, but %g on ref", request, step, other.ID, got, want)
	}
}
