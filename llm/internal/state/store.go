package state

import (
	"slices"

	"github.com/weft/weft"
)

// Store hands out the pages and slots of a layout.
type Store struct {
	layout   Layout
	pools    []*pool
	prefixes *prefixes
	slots    slots
	copies   Copies // that have yet to be taken

	// Working space, kept so that a step allocates nothing.
	demand []int     // for each pool
	chain  []*prefix // the blocks that a new sequence has in common with earlier ones
}

// leastRetained is how many snapshots are kept however large they are, if there are the slots: enough for a few chats.
const leastRetained = 8

// NewStore makes a store in which nothing is in use. While more than retain blocks' worth of pages are idle, it recycles
// one in preference to a page that has never been written, which on a CPU takes no memory yet. Snapshots may take as
// much memory again.
func NewStore(layout Layout, retain int) *Store {
	s := &Store{
		layout:   layout,
		prefixes: &prefixes{byKey: map[key]*prefix{}, groups: len(layout.Groups)},
		demand:   make([]int, len(layout.Pools)),
	}
	for _, described := range layout.Pools {
		s.pools = append(s.pools, &pool{size: described.Pages, prefixes: s.prefixes})
	}
	for g := range layout.Groups {
		s.poolOf(g).retain += retain
	}
	retained := int64(retain) * layout.BlockBytes() / max(layout.SlotBytes, 1)
	if retain >= MaxPages {
		retained = MaxPages // even if there are no pages to measure it by
	}
	s.slots = slots{size: layout.Slots, retain: int(min(max(retained, leastRetained), MaxPages)), prefixes: s.prefixes}
	return s
}

// TakeCopies returns the copies that the calls so far rely on. They must be made before the next step, whoever is in it.
func (s *Store) TakeCopies() (copies Copies) {
	copies, s.copies = s.copies, Copies{}
	return copies
}

func (s *Store) poolOf(group int) *pool { return s.pools[s.layout.Groups[group].Pool] }

// Usage counts a store's memory in blocks. A part of a block counts as one in use or idle, and as none in the total.
type Usage struct{ Total, InUse, Idle int }

// Usage returns a snapshot.
func (s *Store) Usage() Usage {
	var total, inUse, idle int64
	for i, p := range s.pools {
		pageBytes := s.layout.Pools[i].PageBytes
		total += int64(p.size) * pageBytes
		inUse += int64(p.inUse()) * pageBytes
		idle += int64(p.idle()) * pageBytes
	}
	block := max(s.layout.BlockBytes(), 1)
	usage := Usage{Total: int(total / block)}
	usage.InUse = min(int((inUse+block-1)/block), usage.Total)
	usage.Idle = min(int((idle+block-1)/block), usage.Total-usage.InUse)
	return usage
}

// Table is what one sequence holds.
type Table struct {
	// Scope keeps sequences apart: they share pages only within one. 0 is the common scope.
	Scope uint32
	// Private turns sharing off altogether.
	Private bool
	// Long says that the sequence's keys are rotated as LongRoPE does for a long one, so that no short one can share them.
	// It may change only while the table is empty.
	Long bool
	// AnswerFrom, unless 0, is the length of the prompt, for a device that rounds a prompt's positions otherwise than an
	// answer's. The table then shares what lies past the prompt's last whole block only with those that have the same.
	AnswerFrom int

	// Pages has a page table for each group. The entries of the pages that a window group has given back are still
	// valid numbers, but must not be read.
	Pages [][]int32
	// Slot is the sequence's own, if the layout has slots. It holds another's state until position 0 is computed,
	// or a snapshot is copied to it.
	Slot int32

	claimed   bool
	hasSlot   bool
	first     []int   // for each group, the first block whose page the table still holds
	published int     // how many blocks have been offered to others
	prefix    *prefix // those blocks

	// Positions from which a later request is likely to go on, so that the windows before them are worth keeping.
	branch    int // where this sequence parts from all earlier ones, as at the end of a system prompt
	promptEnd int

	planned []int // the positions at which snapshots are yet to be taken, in order
}

func (t *Table) scope() scope { return scope{number: t.Scope, long: t.Long, answerFrom: t.AnswerFrom} }

// pageAt returns the page of a block that the table holds.
func (s *Store) pageAt(t *Table, group, block int) *page {
	return s.poolOf(group).pages[t.Pages[group][block]]
}

// Grow gives a claimed table the pages that it keeps for a sequence of that length, or reports that it cannot. A full
// group gets them all. A window group gets a window's worth, which always covers the next position to compute.
func (s *Store) Grow(t *Table, length int) bool {
	return s.extend(t, func(g int) int { return s.blocksToKeep(g, t.first[g], length) })
}

// blocksToKeep returns how long a group's page table should be, if it holds the blocks from first on.
func (s *Store) blocksToKeep(group, first, length int) int {
	return min(BlocksFor(length), first+s.layout.Groups[group].pagesFor(length, 1))
}

// Stretch lends a table the further pages that one step needs to compute the positions from start up to end. It returns
// how far the step can go with the pages that there are, and without passing the place of a snapshot.
func (s *Store) Stretch(t *Table, start, end int) int {
	if len(t.planned) > 0 {
		end = min(end, t.planned[0])
	}
	for block := start / weft.PageSize; block < BlocksFor(end); block++ {
		if !s.extend(t, func(int) int { return block + 1 }) {
			return max(start, block*weft.PageSize)
		}
	}
	return end
}

// extend makes each group's page table at least as long as blocks says, or changes nothing and reports false.
func (s *Store) extend(t *Table, blocks func(group int) int) bool {
	clear(s.demand)
	for g, group := range s.layout.Groups {
		s.demand[group.Pool] += max(blocks(g)-len(t.Pages[g]), 0)
	}
	if !s.canMeetDemand() {
		return false
	}
	for g := range t.Pages {
		for wanted := blocks(g); len(t.Pages[g]) < wanted; {
			t.Pages[g] = append(t.Pages[g], s.poolOf(g).allocate(g).number)
		}
	}
	return true
}

func (s *Store) canMeetDemand() bool {
	for i, p := range s.pools {
		if s.demand[i] > p.available() {
			return false
		}
	}
	return true
}

// Advance notes that a table now holds the keys and values of computed. It offers the full blocks to other sequences,
// and gives back the pages that have left their windows.
func (s *Store) Advance(t *Table, computed []int32) {
	s.publish(t, computed)
	s.takePlanned(t, computed)
	for g, group := range s.layout.Groups {
		for ; t.first[g] < group.firstBlock(len(computed)); t.first[g]++ {
			pg := s.pageAt(t, g, t.first[g])
			if t.likelyToNeed(group, t.first[g]) {
				pg.valued = true
			}
			s.poolOf(g).release(pg)
		}
	}
}

// likelyToNeed reports whether a block lies in the window before one of the table's likely positions.
func (t *Table) likelyToNeed(group Group, block int) bool {
	// The next turn of a chat may part from this prompt a little before its end, and is reused by whole blocks.
	nearEnd := (t.promptEnd/weft.PageSize - 1) * weft.PageSize
	beforeBranch := group.firstBlock(t.branch) <= block && block < BlocksFor(t.branch)
	beforeEnd := group.firstBlock(nearEnd) <= block && block < BlocksFor(t.promptEnd)
	return beforeBranch || beforeEnd
}

// Release empties a table. Its later blocks will be recycled before its earlier ones, without which they are of no use.
func (s *Store) Release(t *Table) {
	if !t.claimed {
		return
	}
	blocks := 0
	for _, pages := range t.Pages {
		blocks = max(blocks, len(pages))
	}
	for block := blocks - 1; block >= 0; block-- {
		for g, pages := range slices.Backward(t.Pages) {
			if t.first[g] <= block && block < len(pages) {
				pg := s.pageAt(t, g, block)
				pg.valued = true
				s.poolOf(g).release(pg)
			}
		}
	}
	if t.hasSlot {
		s.slots.free = append(s.slots.free, t.Slot)
	}
	s.prefixes.letGo(t.prefix)
	*t = Table{Scope: t.Scope, Private: t.Private, Long: t.Long, AnswerFrom: t.AnswerFrom}
}
