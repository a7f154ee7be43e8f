package state

import (
	"slices"
	"sort"
)

// Costs relates the length of a context to the memory of its cache.
//
// Giving pages back pays only once a context is longer than the windows; before that, the unused parts of pages make it
// the dearer way. So there are two layouts, and every answer is for the cheaper.
type Costs struct {
	keepingAll, givingBack Layout
	recurrent              bool
}

// NewCosts works out a network's costs on a device.
func NewCosts(needs Needs, pageBytes PageBytesFunc) Costs {
	unwindowed := slices.Clone(needs.Caches)
	for i := range unwindowed {
		unwindowed[i].Window = 0
	}
	return Costs{
		keepingAll: newLayout(unwindowed, pageBytes),
		givingBack: newLayout(needs.Caches, pageBytes),
		recurrent:  len(needs.Slots) > 0,
	}
}

// BlockBytes returns what weft.PageSize positions take in every layer.
func (c Costs) BlockBytes() int64 { return c.keepingAll.BlockBytes() }

// Bytes returns the cache that one sequence needs to reach that length, with room for steps of that many rows.
func (c Costs) Bytes(length, rows int) int64 {
	return min(c.keepingAll.bytesFor(length, rows), c.givingBack.bytesFor(length, rows))
}

// Context returns the greatest length, up to limit, that one sequence can reach within a budget.
func (c Costs) Context(budget int64, limit int) int {
	return sort.Search(limit, func(length int) bool { return c.Bytes(length+1, 1) > budget })
}

// Layout divides a budget, which must hold the context, among the pools. Each gets what one sequence needs to fill the
// context, and then a share of the rest such as short sequences would take. batch is the most sequences at once.
func (c Costs) Layout(budget int64, context, batch int) Layout {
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
	if c.recurrent {
		layout.Slots = batch
	}
	return layout
}
