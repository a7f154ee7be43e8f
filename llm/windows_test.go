package llm_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

// The toy Gemma has five layers with a window of 24, and one without.
var toyGemma = filepath.Join(toyCases, "gemma3")

func toyTokens(seed, n int) []int32 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, n)
	for i := range list {
		list[i] = random.Int32N(50)
	}
	return list
}

func TestALongGemmaContextRunsInAQuarterOfTheMemory(t *testing.T) {
	const length = 1536
	roomy := openPath(t, toyGemma, llm.Options{Context: length})
	info := roomy.Info()
	if got, want := info.CacheBytes(length), info.CacheBytesPerToken*(length+5*24)/6; got != want {
		t.Errorf("CacheBytes is %d, want %d", got, want)
	}
	device := must(weft.Open(weft.Options{Backend: fastBackend()}))
	everyPage := int64(info.Layers) * device.PageBytes(info.KVHeads, info.HeadDim) * length / weft.PageSize
	if err := device.Close(); err != nil {
		t.Fatal(err)
	}
	tight := openPath(t, toyGemma, llm.Options{Context: length, CacheBytes: everyPage / 4})

	tokens := toyTokens(1, length)
	const from = length - 400
	if got := worstError(logits(t, tight, tokens, from), logits(t, roomy, tokens, from)); !(got < rowTolerance(tight)) {
		t.Errorf("the logits differ by %g", got)
	}
	// Logits goes in pieces, and each must find the windows of the one before.
	if s := tight.Stats(); s.PromptTokens-s.CachedTokens != length {
		t.Errorf("%d tokens took %+v", length, s)
	}
	waitIdle(t, tight)
}

func TestWindowsLeavePrefixesReusable(t *testing.T) {
	m := openPath(t, toyGemma, llm.Options{})
	system, opt := toyTokens(1, 256), llm.GenerateOptions{MaxTokens: 70, IgnoreEOS: true}
	ask := func(what string, cached int, parts ...[]int32) []int32 {
		t.Helper()
		result := collect(t, m.GenerateTokens(t.Context(), slices.Concat(parts...), opt))
		if result.Usage.CachedTokens != cached {
			t.Errorf("%s reused %d tokens, want %d", what, result.Usage.CachedTokens, cached)
		}
		return ids(result.Tokens)
	}
	question := toyTokens(2, 64)
	answer := ask("the first turn", 0, system, question)
	if again := ask("its repeat", 320, system, question); !slices.Equal(again, answer) {
		t.Errorf("the repeat gave %v, want %v", again, answer)
	}
	ask("the second turn", 384, system, question, answer, toyTokens(3, 10))
	ask("another chat", 256, system, toyTokens(4, 100))
}
