package llm

import (
	"cmp"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/state"
)

const (
	// A recurrent model wants slots for at least fewSnapshots beside those of its batch, and more if they are small.
	fewSnapshots, manySnapshots = 16, 512
	// turnSnapshots is how many snapshots one turn of a chat leaves.
	turnSnapshots = 3
	// roomyWindows is how many sequences get room for their windows before the context gets the rest.
	roomyWindows = 8
)

// cachePlan sizes the cache's budget, and divides it between pages and the slots of recurrent state.
type cachePlan struct {
	costs state.Costs

	leastContext, wantedContext int
	leastPages, usualPages      int64 // in bytes
	// In the pools that cannot borrow from the context (see state.Costs.Headroom): the windows of one sequence, and
	// what more they want.
	windows, headroom int64

	wantedBatch, wantedSlots int
	batchIsAsked             bool // by the caller, and not just the default
}

// newCachePlan works out what the limits ask for. The usual pages hold one full context or cacheTokens, but no more than
// a whole batch can fill.
func newCachePlan(costs state.Costs, opt Options, wanted engine.Limits, cacheTokens int) cachePlan {
	rows := wanted.StepSize().Rows
	p := cachePlan{
		costs:        costs,
		leastContext: cmp.Or(opt.Context, min(weft.PageSize, wanted.Context)), wantedContext: wanted.Context,
		windows:     costs.Headroom(wanted.Context, 1, 2),
		headroom:    costs.Headroom(wanted.Context, rows, min(wanted.Batch, roomyWindows)),
		wantedBatch: wanted.Batch, batchIsAsked: opt.MaxBatch > 0,
	}
	p.leastPages = costs.Bytes(p.leastContext, 1)
	oneContext := costs.Bytes(wanted.Context, rows)
	manyShort := int64(state.BlocksFor(cacheTokens)) * costs.BlockBytes()
	withHeadroom := costs.Bytes(wanted.Context, 1) + p.headroom
	p.usualPages = min(max(oneContext, manyShort, withHeadroom), int64(wanted.Batch)*oneContext)

	if slotBytes := costs.SlotBytes(); slotBytes > 0 {
		inAnEighth := min(cmp.Or(opt.CacheBytes, p.usualPages)/8/slotBytes, manySnapshots)
		p.wantedSlots = wanted.Batch + max(wanted.Batch, fewSnapshots, int(inAnEighth))
	}
	return p
}

// leastBytes returns the budget with which one sequence can run.
func (p cachePlan) leastBytes() int64 { return p.leastPages + p.costs.SlotBytes() }

// defaultBudget takes what is wanted within half of the room. It takes more only so that one chat runs well, or for a batch
// that the caller has asked for.
func (p cachePlan) defaultBudget(room int64) int64 {
	slots := int64(turnSnapshots)
	if p.batchIsAsked {
		slots = max(slots, int64(p.wantedBatch+1)*4/3) // the pages get a quarter
	}
	needed := p.leastBytes() + slots*p.costs.SlotBytes() + p.windows
	wanted := p.usualPages + int64(p.wantedSlots)*p.costs.SlotBytes()
	return max(min(wanted, room/2), min(needed, wanted, room), p.leastBytes())
}

// slots returns how many slots a budget pays for, and how many sequences can run at once.
func (p cachePlan) slots(budget int64) (slots, batch int) {
	slotBytes := p.costs.SlotBytes()
	if slotBytes == 0 {
		return 0, p.wantedBatch
	}
	// slotsLeaving gives the pages a share of the budget, or less if they want less.
	slotsLeaving := func(share int64) int {
		pages := max(min(share, p.usualPages), p.leastPages)
		return int(min(max((budget-pages)/slotBytes, 1), int64(p.wantedSlots)))
	}
	slots = slotsLeaving(budget / 2)
	snapshots := max(slots/4, 1)
	if p.batchIsAsked {
		slots, snapshots = max(slots, min(slotsLeaving(budget/4), p.wantedBatch+1)), 1
	}
	return slots, min(max(slots-snapshots, 1), p.wantedBatch)
}

// context returns the longest context for that many bytes of pages, once the windows have their headroom.
func (p cachePlan) context(pageBytes int64) int {
	headroom := min(p.headroom, max(pageBytes-p.windows, 0)/2)
	return max(p.costs.Context(pageBytes-headroom, p.wantedContext), p.leastContext)
}
