package state

import (
	"slices"
	"testing"

	"github.com/weft/weft"
)

var small, large = Shape{KVHeads: 1, HeadDim: 8}, Shape{KVHeads: 2, HeadDim: 16}

func pageBytes(kvHeads, headDim int) int64 { return int64(4 * weft.PageSize * kvHeads * headDim) }

func layers(shape Shape, windows ...int) (needs []CacheNeed) {
	for _, window := range windows {
		needs = append(needs, CacheNeed{Shape: shape, Window: window})
	}
	return needs
}

// gemma has a window in five layers of every six.
func gemma(count, window int) Needs {
	pattern := []int{window, window, window, window, window, 0}
	return Needs{Caches: layers(small, slices.Repeat(pattern, count)[:count]...)}
}

func newStore(needs Needs, blocks, context, retain int) *Store {
	costs := NewCosts(needs, pageBytes)
	return NewStore(costs.Layout(int64(blocks)*costs.BlockBytes(), context, 1), retain)
}

// pass computes a prompt in steps of 256 rows, and releases it. It returns its first group's pages, and what it reused.
func pass(t *testing.T, store *Store, tokens []int32, private bool) (pages []int32, reused int) {
	t.Helper()
	table := Table{Private: private}
	reuse, ok := store.Claim(&table, tokens, len(tokens)-1, Margin{})
	for computed := reuse.Computed; ok && computed < len(tokens); {
		ok = store.Grow(&table, len(tokens))
		computed = store.Stretch(&table, computed, min(computed+256, len(tokens)))
		store.Advance(&table, tokens[:computed])
	}
	if !ok {
		t.Fatalf("no room for %d tokens", len(tokens))
	}
	pages = slices.Clone(table.Pages[0])
	store.Release(&table)
	return pages, reuse.Computed
}

func repeated(token, n int) []int32 { return slices.Repeat([]int32{int32(token)}, n) }

func TestALongGemmaContextCostsAboutASixth(t *testing.T) {
	for _, model := range []struct{ layers, window, context int }{
		{18, 512, 32768}, {26, 512, 32768}, {34, 1024, 131072}, {48, 1024, 131072}, {62, 1024, 131072},
	} {
		costs := NewCosts(gemma(model.layers, model.window), pageBytes)
		keepingAll := costs.BlockBytes() * int64(BlocksFor(model.context))
		budget := costs.Bytes(model.context, 1)
		if share := float64(budget) / float64(keepingAll); share > 0.185 {
			t.Errorf("%+v: the context costs %.3f of keeping every page", model, share)
		}
		layout := costs.Layout(budget, model.context, 1)
		if len(layout.Groups) > 13 || costs.Context(budget, 1<<20) != model.context {
			t.Errorf("%+v: %d groups, and a context of %d", model, len(layout.Groups), costs.Context(budget, 1<<20))
		}
		pass(t, NewStore(layout, 0), repeated(1, model.context), false)
	}
}

// A budget that was enough when every layer kept every page still is.
func TestWindowsNeverCostMore(t *testing.T) {
	for count := 1; count < 70; count++ {
		costs := NewCosts(gemma(count, 512), pageBytes)
		for blocks := 1; blocks < 20; blocks++ {
			budget := int64(blocks) * costs.BlockBytes()
			context := costs.Context(budget, 1<<20)
			var allocated int64
			for _, pool := range costs.Layout(budget, context, 1).Pools {
				allocated += int64(pool.Pages) * pool.PageBytes
			}
			if context < blocks*weft.PageSize || allocated > budget {
				t.Fatalf("%d layers in %d blocks: a context of %d, in %d of %d bytes", count, blocks, context, allocated, budget)
			}
		}
	}
}

func TestWindowsKeepWhatTheNextRequestWants(t *testing.T) {
	store := newStore(gemma(6, 128), 200, 8192, 128)
	system, chat := repeated(1, 1024), repeated(2, 2048)
	reuses := func(what string, want int, parts ...[]int32) {
		t.Helper()
		if _, got := pass(t, store, slices.Concat(parts...), false); got != want {
			t.Errorf("%s reused %d positions, want %d", what, got, want)
		}
	}
	reuses("the first turn", 0, system, chat)
	reuses("another long prompt", 0, repeated(3, 6000))
	reuses("the second turn", 3072, system, chat, repeated(4, 100))
	// Nobody knew that the system prompt ends there, so its windows are gone. From now on they are kept.
	reuses("a second chat", 0, system, repeated(5, 2048))
	reuses("a third chat", 1024, system, repeated(6, 2048))
}

func TestFewPagesAreEverWritten(t *testing.T) {
	for _, c := range []struct {
		private bool
		highest int32
	}{{true, 2}, {false, 10 + 3}} {
		store := newStore(Needs{Caches: layers(small, 0)}, 1000, 512, 10)
		for token := range 100 {
			if pages, _ := pass(t, store, repeated(token, 2*weft.PageSize+1), c.private); slices.Max(pages) > c.highest {
				t.Fatalf("sequence %d got the pages %v", token, pages)
			}
		}
	}
}

func TestTheLeastRecentlyUsedTailGoesFirst(t *testing.T) {
	store := newStore(Needs{Caches: layers(small, 0)}, 6, 256, 6)
	for i, c := range []struct{ token, reused int }{{1, 0}, {2, 0}, {1, 128}, {3, 0}, {1, 128}, {2, 64}} {
		if _, reused := pass(t, store, repeated(c.token, 2*weft.PageSize+1), false); reused != c.reused {
			t.Errorf("pass %d reused %d positions, want %d", i, reused, c.reused)
		}
	}
}
