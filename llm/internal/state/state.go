// Package state keeps account of what each sequence holds on a device. It deals in the numbers of pages and slots
// alone, so one account serves any number of devices, and it is used by one goroutine.
//
// The terms:
//
//	page      the keys and values of weft.PageSize positions, for the layers of one group
//	group     layers that share a page table. A full group keeps every page; a window group gives back the pages that
//	          have left its window
//	pool      the pages of one shape. Its groups draw on it alike, so the same memory serves one long sequence, which
//	          is mostly full pages, or many short ones
//	block     the nth weft.PageSize positions of a sequence, which take one page in each group
//	slot      the state of all the recurrent layers for one sequence, whatever its length
//	snapshot  a slot that keeps the state at the end of a prefix, for later sequences to go on from
package state

import "github.com/weft/weft"

// Needs is what a network's layers keep for each sequence.
type Needs struct {
	Caches []CacheNeed // one for each attention layer
	Slots  []int       // for each recurrent layer, how many float32 values it keeps
}

// CacheNeed describes the keys and values of one attention layer.
type CacheNeed struct {
	Shape
	Window int // how many positions a row sees, its own included; 0 means all
}

// Shape is the size of one position's keys, and of its values.
type Shape struct{ KVHeads, HeadDim int }

// SlotBytes returns the size of one slot.
func (n Needs) SlotBytes() (bytes int64) {
	for _, values := range n.Slots {
		bytes += 4 * int64(values)
	}
	return bytes
}

// BlocksFor returns how many blocks hold that many positions.
func BlocksFor(positions int) int { return (positions + weft.PageSize - 1) / weft.PageSize }

// Span is one sequence's share of a step: a run of positions, and where the sequence keeps its state.
type Span struct {
	Start, Rows int
	Pages       [][]int32 // a page table for each group
	Slot        int32
	Long        bool // see Table
}

// Copies are what a device has to copy before its next step, each list in its order.
type Copies struct {
	Pages []PageCopy
	Slots []SlotCopy
}

// PageCopy gives a sequence its own copy of an unfilled page in which another is writing its answer.
type PageCopy struct {
	Pool     int
	To, From int32
}

// SlotCopy takes a snapshot, or starts a sequence from one.
type SlotCopy struct{ To, From int32 }
