package witness

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

// With llm.Options.BatchInvariant, a request gives the same bits alone and in company, with or without the prefix cache.
var _ = register(Witness{Name: "models-invariant", Family: FamilyInvariance, cases: invariantModelCases})

// company is some requests whose prompts all differ in length.
type company struct{ requests, longest, tokens int }

var (
	smallCompany = company{requests: 2, longest: 66, tokens: 2}
	largeCompany = company{requests: 48, longest: 400, tokens: 12}
)

func invariantModelCases() (cases []testCase) {
	add := func(name string, tier tier, c company, files func(*trial) modelFiles) {
		body := func(t *trial) { checkInvariantModel(t, files(t), c) }
		cases = append(cases, testCase{name: fmt.Sprintf("%s/requests=%d", name, c.requests), tier: tier, body: body})
	}
	random := func(m randomModel) func(*trial) modelFiles {
		return func(t *trial) modelFiles { return t.encodeModel(m, t.drawModel(m)) }
	}
	add("dense", small, smallCompany, random(randomModel{llamaFamily, narrow128, 1, inGGUF(weft.Q8_0)}))
	add("dense", large, largeCompany, random(randomModel{llamaFamily, wider128, 2, inGGUF(weft.Q4_K)}))
	add("windowed", large, largeCompany, random(randomModel{gemma3Family.withWindow(100), wider256, 2, inSafetensors(of(weft.BF16))}))
	for _, toy := range []string{"qwen3-moe", "gpt-oss-mxfp4", "qwen3.5-moe", "lfm2"} {
		add(toy, large, largeCompany, func(t *trial) modelFiles { return t.toyFiles(toy) })
	}
	return cases
}

// invariantTop is how many alternatives are compared at each step.
const invariantTop = 5

func checkInvariantModel(t *trial, files modelFiles, c company) {
	model := t.openModelWith(t.target, files, llm.Options{CacheBytes: 64 << 20, MaxBatch: c.requests, BatchInvariant: true})
	// The prompts are the beginnings of two texts, so that they can share pages.
	longest := min(c.longest, model.Info().Context-2*c.tokens-1)
	texts := [][]int32{t.indices(longest, model.Info().Vocabulary), t.indices(longest, model.Info().Vocabulary)}
	lengths := []int{longest, 1, 2, weft.PageSize, weft.PageSize + 1, 2*weft.PageSize + 1}
	for i := len(lengths); i < c.requests; i++ {
		lengths = append(lengths, i*(longest-1)/c.requests)
	}

	prompts, want := make([][]int32, c.requests), make([][]float32, c.requests)
	var lastAnswer []int32
	for i := range prompts {
		prompts[i] = texts[i%2][:lengths[i]]
		if i%8 == 7 { // the next turn of a chat
			prompts[i] = slices.Concat(prompts[i-1], lastAnswer, texts[0][:1])
		}
		result, err := generateSeeded(model, prompts[i], i, c.tokens, false)
		t.must(err)
		lastAnswer, want[i] = scoresOf(result)
		t.requireComputed("log-probabilities", want[i], 1+invariantTop)
	}

	for _, round := range []struct {
		name   string
		cached bool
	}{{"together", false}, {"together, with the prefix cache", true}, {"together, from the prefix cache", true}} {
		results, errs := make([]llm.Result, c.requests), make([]error, c.requests)
		var all sync.WaitGroup
		for i, prompt := range prompts {
			all.Go(func() { results[i], errs[i] = generateSeeded(model, prompt, i, c.tokens, round.cached) })
		}
		all.Wait()
		for i, result := range results {
			t.must(errs[i])
			_, got := scoresOf(result)
			name := fmt.Sprintf("request %d, with %d tokens of which %d were cached, %s", i, len(prompts[i]), result.Usage.CachedTokens, round.name)
			t.sameBits(name, as[uint32](got), as[uint32](want[i]), 1+invariantTop)
		}
	}
	t.require(model.Stats().CachedTokens > 0, "no request used the prefix cache")
}

// generateSeeded samples, so that the answers of a random model differ.
func generateSeeded(model *llm.Model, prompt []int32, seed, tokens int, cached bool) (llm.Result, error) {
	opt := llm.GenerateOptions{
		MaxTokens: tokens, IgnoreEOS: true, Temperature: 1, Seed: new(int64(seed)), TopLogprobs: invariantTop, NoPrefixCache: !cached,
	}
	return model.GenerateTokens(context.Background(), prompt, opt).Collect()
}

// scoresOf returns an answer's ids, and for each its log-probability and those of its alternatives.
func scoresOf(result llm.Result) (ids []int32, logprobs []float32) {
	for _, token := range result.Tokens {
		ids, logprobs = append(ids, token.ID), append(logprobs, float32(token.Logprob))
		for _, other := range token.Top {
			logprobs = append(logprobs, float32(other.Logprob))
		}
	}
	return ids, logprobs
}
