package llm_test

import (
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

func TestAnFP8CacheChangesTheLogitsSlightly(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		tokens := letters(1, 100)
		usual, fp8 := openTiny(t, llm.Options{Backend: backend}), openTiny(t, llm.Options{Backend: backend, FP8Cache: true})
		if got := worstError(logits(t, fp8, tokens, 0), logits(t, usual, tokens, 0)); !(got > 5e-3 && got < 0.1) {
			t.Errorf("the logits differ by %g, want a few percent", got)
		}
	})
}

func TestAnFP8CacheIsBudgetedByItsOwnPages(t *testing.T) {
	const budget = 1 << 20
	m := openTiny(t, llm.Options{Backend: fastBackend(), CacheBytes: budget, FP8Cache: true})
	info := m.Info()
	if want := int64(info.Layers * info.KVHeads * 2 * (info.HeadDim + 2)); !info.FP8Cache || info.CacheBytesPerToken != want {
		t.Errorf("FP8Cache is %v and CacheBytesPerToken %d, want %d", info.FP8Cache, info.CacheBytesPerToken, want)
	}
	device := must(weft.Open(weft.Options{Backend: fastBackend()}))
	pageBytes := device.CacheBytes(weft.CacheShape{Pages: info.Layers, KVHeads: info.KVHeads, HeadDim: info.HeadDim, FP8: true})
	if err := device.Close(); err != nil {
		t.Fatal(err)
	}
	if got, want := int64(m.Stats().Pages), budget/pageBytes; got != want {
		t.Errorf("the cache has %d pages, want %d", got, want)
	}
}
