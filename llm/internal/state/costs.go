package state

import (
	"slices"
	"sort"

	"github.com/weft/weft"
)

// Costs relates the length of a context to the memory of its cache.
//
// Giving pages back pays only once a context is longer than the windows; before that, the unused parts of pages make it
// the dearer way. So there are two layouts, and every answer is for the cheaper.
type Costs struct {
	keepingAll, givingBack Layout
	slotBytes              int64
}

// NewCosts works out a network's costs, given the size of a page.
func NewCosts(needs Needs, pageBytes PageBytesFunc) Costs {
	unwindowed := slices.Clone(needs.Caches)
	for i := range unwindowed {
		unwindowed[i].Window = 0
	}
	return Costs{
		keepingAll: newLayout(unwindowed, pageBytes),
		givingBack: newLayout(needs.Caches, pageBytes),
		slotBytes:  needs.SlotBytes(),
	}
}

// CostsOn is NewCosts for the caches of a real device, in 16 bits or in FP8.
func CostsOn(device *weft.Device, needs Needs, fp8 bool) Costs {
	c := NewCosts(needs, func(kvHeads, headDim int) int64 {
		return device.CacheBytes(weft.CacheShape{Pages: 1, KVHeads: kvHeads, HeadDim: headDim, FP8: fp8})
	})
	c.keepingAll.FP8, c.givingBack.FP8 = fp8, fp8
	return c
}

// BlockBytes returns what weft.PageSize positions take in every layer.
func (c Costs) BlockBytes() int64 { return c.keepingAll.BlockBytes() }

// SlotBytes returns the size of one slot, which is 0 unless the network is recurrent. The other costs leave slots out.
func (c Costs) SlotBytes() int64 { return c.slotBytes }

// Bytes returns the cache that one sequence needs to reach that length, with room for steps of that many rows.
func (c Costs) Bytes(length, rows int) int64 {
	return min(c.keepingAll.bytesFor(length, rows), c.givingBack.bytesFor(length, rows))
}

// Context returns the greatest length, up to limit, that one sequence can reach within a budget.
func (c Costs) Context(budget int64, limit int) int {
	return sort.Search(limit, func(length int) bool { return c.Bytes(length+1, 1) > budget })
}

// Headroom returns what the windows of that many sequences and a step of that many rows take, beyond those of one sequence,
// in the pools that cannot borrow it. A pool that has full groups too lends what a long context would take, but where
// the full layers have pages of another shape, as in Gemma 4, memory that goes to the context is lost to the windows.
func (c Costs) Headroom(context, rows, sequences int) (bytes int64) {
	l := &c.givingBack
	for _, group := range l.Groups {
		canBorrow := slices.ContainsFunc(l.Groups, func(other Group) bool { return other.Pool == group.Pool && other.Window == 0 })
		if len(l.Pools) > 1 && !canBorrow {
			pages := group.pagesFor(context, rows) + (sequences-2)*group.pagesFor(context, 1)
			bytes += int64(pages) * l.Pools[group.Pool].PageBytes
		}
	}
	return bytes
}

// Layout divides a budget, which must hold the context, among the pools. Each gets what one sequence needs to fill the
// context, and then a share of the rest such as short sequences would take. A recurrent network gets slots too.
func (c Costs) Layout(budget int64, context, slots int) Layout {
	layout := c.keepingAll
	if c.givingBack.bytesFor(context, 1) < layout.bytesFor(context, 1) {
		layout = c.givingBack
	}
	layout.Pools = slices.Clone(layout.Pools)
	rest := budget - layout.bytesFor(context, 1)
	spareBlocks := rest / max(layout.BlockBytes(), 1)
	for _, group := range layout.Groups {
		pool := &layout.Pools[group.Pool]
		pages := int64(pool.Pages+group.pagesFor(context, 1)) + spareBlocks
		pool.Pages = int(min(pages, MaxPages))
	}
	if c.slotBytes > 0 {
		layout.Slots, layout.SlotBytes = slots, c.slotBytes
	}
	return layout
}
