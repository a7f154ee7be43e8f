package llm_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

func onEachRecurrentToy(t *testing.T, test func(t *testing.T, path string)) {
	for _, name := range []string{"qwen3.5", "lfm2"} {
		t.Run(name, func(t *testing.T) { test(t, filepath.Join(toyCases, name)) })
	}
}

func TestTheNextTurnReusesRecurrentState(t *testing.T) {
	onEachRecurrentToy(t, func(t *testing.T, path string) {
		m, opt := openPath(t, path, llm.Options{}), llm.GenerateOptions{MaxTokens: 10, IgnoreEOS: true, TopLogprobs: 5}
		ask := func(what string, cached int, parts ...[]int32) []int32 {
			t.Helper()
			prompt, before := slices.Concat(parts...), m.Stats()
			result := collect(t, m.GenerateTokens(t.Context(), prompt, opt))
			if got := result.Usage.CachedTokens; got != cached || m.Stats().CachedTokens-before.CachedTokens != int64(got) {
				t.Errorf("%s reused %d tokens, want %d", what, got, cached)
			}
			wantAsIfAlone(t, m, prompt, result.Tokens)
			return ids(result.Tokens)
		}
		system, question := toyTokens(1, 70), toyTokens(2, 80)
		answer := ask("the first turn", 0, system, question)
		ask("a turn that extends the answer", 159, system, question, answer, toyTokens(3, 10))
		ask("a repeat", 150, system, question)
		ask("a turn that rewrites the end of the prompt", 128, system, question[:76], toyTokens(4, 30))
		ask("a second chat", 0, system, toyTokens(5, 80))
		ask("a third chat", 64, system, toyTokens(6, 80))
	})
}

func TestRecurrentRequestsShareATightBudget(t *testing.T) {
	onEachRecurrentToy(t, func(t *testing.T, path string) {
		roomy := openPath(t, path, llm.Options{})
		info := roomy.Info()
		device := must(weft.Open(weft.Options{Backend: fastBackend()}))
		halfPage := int64(4 * weft.PageSize * info.KVHeads * info.HeadDim)
		context := (info.CacheBytes(384) - info.CacheBytes(0)) / halfPage * device.PageBytes(info.KVHeads, info.HeadDim)
		if err := device.Close(); err != nil {
			t.Fatal(err)
		}
		m := openPath(t, path, llm.Options{Context: 384, MaxBatch: 4, CacheBytes: context + 5*info.CacheBytes(0)})

		request := llm.Request{Choices: 2, Options: llm.GenerateOptions{MaxTokens: 80, IgnoreEOS: true, TopLogprobs: 5, Temperature: 1, Seed: new(int64(1))}}
		for i, length := range []int{1, 60, 64, 130, 300} {
			request.Prompts = append(request.Prompts, llm.Prompt{Tokens: toyTokens(i%2, length)})
		}
		answers := make([][]llm.Token, 2*len(request.Prompts))
		for piece, err := range m.Run(t.Context(), request) {
			answers[piece.Choice] = append(answers[piece.Choice], must(piece, err).Tokens...)
		}
		for i, answer := range answers {
			wantAsIfAlone(t, roomy, request.Prompts[i/2].Tokens, answer)
		}
		if s := m.Stats(); s.Preemptions == 0 || m.Info().MaxBatch < 2 {
			t.Errorf("a batch of %d gave %+v", m.Info().MaxBatch, s)
		}
		waitIdle(t, m)
	})
}

// Logits goes in pieces, and each must find the state that the one before left.
func TestScoringReadsARecurrentTextOnce(t *testing.T) {
	onEachRecurrentToy(t, func(t *testing.T, path string) {
		m, tokens := openPath(t, path, llm.Options{}), toyTokens(1, 400)
		inPieces := logits(t, m, tokens, 10)
		if s := m.Stats(); s.PromptTokens-s.CachedTokens != 400 {
			t.Errorf("400 tokens took %+v", s)
		}
		if got := worstError(inPieces[389:], logits(t, m, tokens, 399)); !(got < rowTolerance(m)) {
			t.Errorf("the last logits differ by %g", got)
		}
	})
}

func TestALeftAnswerLeavesASoundSnapshot(t *testing.T) {
	onEachRecurrentToy(t, func(t *testing.T, path string) {
		m, prompt := openPath(t, path, llm.Options{}), toyTokens(1, 20)
		opt := llm.GenerateOptions{MaxTokens: 300, IgnoreEOS: true, NoPrefixCache: true}
		whole := slices.Concat(prompt, ids(collect(t, m.GenerateTokens(t.Context(), prompt, opt)).Tokens))
		opt.NoPrefixCache = false
		for range m.GenerateTokens(t.Context(), prompt, opt) {
			break
		}
		waitIdle(t, m)
		result := collect(t, m.GenerateTokens(t.Context(), whole, llm.GenerateOptions{MaxTokens: 3, IgnoreEOS: true, TopLogprobs: 5}))
		if result.Usage.CachedTokens < len(prompt) {
			t.Errorf("%d tokens were reused", result.Usage.CachedTokens)
		}
		wantAsIfAlone(t, m, whole, result.Tokens)
	})
}
