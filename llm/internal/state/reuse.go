package state

import (
	"slices"

	"github.com/weft/weft"
)

// Reuse is what a new sequence takes over from earlier ones.
type Reuse struct {
	Computed int // positions that need not be computed
	// Final is set if this very prompt was seen before, and is what Remember was given then. Repeating a prompt therefore
	// recomputes nothing, and gives the same bits as the first time, although the kernels that suit a few rows round
	// differently from those that suit many.
	Final []float32
	// Copies come with Final. They must be made before any further step, in the order of the claims.
	Copies []PageCopy
}

// PageCopy gives a sequence its own copy of an unfilled page in which another is writing its answer.
type PageCopy struct {
	Pool     int
	To, From int32
}

// Shares reports whether a table's work is offered to others, and theirs to it. A recurrent layer's state cannot be
// rewound to the end of a prefix, so a layout with slots shares nothing.
func (s *Store) Shares(t *Table) bool { return !t.Private && s.layout.Slots == 0 }

// Known returns about how many leading positions of tokens a Claim would reuse at present.
func (s *Store) Known(t *Table, tokens []int32) int {
	if !s.Shares(t) {
		return 0
	}
	return len(s.usablePart(s.findChain(t.Scope, tokens))) * weft.PageSize
}

// Claim gives an empty table its slot and the pages that Grow would give it for tokens, provided that this leaves spare
// blocks available. It reuses what it can of the first limit positions; a whole prompt, if limit covers it.
func (s *Store) Claim(t *Table, tokens []int32, limit, spare int) (reuse Reuse, ok bool) {
	var blocks []*prefix
	var toCopy *prefix
	branch := 0
	if s.Shares(t) {
		// The last token is computed for its logits, unless the whole prompt is found below.
		chain := s.findChain(t.Scope, tokens[:min(limit, len(tokens)-1)])
		branch = len(chain) * weft.PageSize
		blocks = s.usablePart(chain)
		reuse.Computed = len(blocks) * weft.PageSize
		if ending := s.findEnding(t.Scope, chain, tokens); ending != nil && limit == len(tokens) {
			reuse = Reuse{Computed: len(tokens), Final: ending.final}
			if ending.isBeingWritten() {
				blocks, toCopy = chain, ending
				spare++ // the originals are held too, for a moment
			} else {
				blocks = append(chain, ending) //nolint:gocritic // chain is working space
			}
		}
	}
	if !s.hasRoomFor(blocks, reuse.Computed, len(tokens), spare) {
		return Reuse{}, false
	}
	t.claimed, t.branch, t.promptEnd = true, branch, len(tokens)
	if s.layout.Slots > 0 {
		last := len(s.freeSlots) - 1
		t.Slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
	}
	s.takeOver(t, blocks, reuse.Computed)
	if toCopy != nil {
		reuse.Copies = s.copyEnding(t, toCopy, len(tokens))
	}
	return reuse, s.Grow(t, len(tokens))
}

// copyEnding gives a table pages of its own for the last block of a prompt, and lists the copies that fill them.
func (s *Store) copyEnding(t *Table, ending *prefix, length int) (copies []PageCopy) {
	for g, original := range ending.pages {
		s.poolOf(g).share(original) // or an idle one could be recycled as the target of another's copy
	}
	s.Grow(t, length)
	for g, original := range ending.pages {
		own := t.Pages[g][BlocksFor(length)-1]
		copies = append(copies, PageCopy{Pool: s.layout.Groups[g].Pool, To: own, From: original.number})
		s.poolOf(g).release(original)
	}
	return copies
}

// findChain returns a prefix for each of the leading blocks of tokens that has been computed before. Their pages may be gone.
func (s *Store) findChain(scope uint32, tokens []int32) []*prefix {
	clear(s.chain)
	s.chain = s.chain[:0]
	var parent *prefix
	for ; len(tokens) >= weft.PageSize; tokens = tokens[weft.PageSize:] {
		parent = s.prefixes.byKey[blockKey(scope, parent, tokens[:weft.PageSize])]
		if parent == nil {
			break
		}
		s.chain = append(s.chain, parent)
	}
	return s.chain
}

// usablePart returns the longest start of a chain that has every page that the position after it reads.
func (s *Store) usablePart(chain []*prefix) []*prefix {
	usable := len(chain)
	for block, p := range slices.Backward(chain) {
		if s.lacksPage(p, block, usable*weft.PageSize) {
			usable = block // every position between would read this block too
		}
	}
	return chain[:usable]
}

// lacksPage reports whether the row at a position reads a page of a block that its prefix no longer has.
func (s *Store) lacksPage(p *prefix, block, position int) bool {
	for g, group := range s.layout.Groups {
		if p.pages[g] == nil && block >= group.firstBlock(position) {
			return true
		}
	}
	return false
}

// findEnding returns the ending of a prompt whose other blocks are chain, if an answer can go on from there.
func (s *Store) findEnding(scope uint32, chain []*prefix, prompt []int32) *prefix {
	if len(chain) != BlocksFor(len(prompt))-1 {
		return nil
	}
	var parent *prefix
	for block, p := range chain {
		if s.lacksPage(p, block, len(prompt)) {
			return nil
		}
		parent = p
	}
	ending := s.prefixes.byKey[endingKey(scope, parent, prompt[len(chain)*weft.PageSize:])]
	if ending == nil || s.lacksPage(ending, len(chain), len(prompt)) {
		return nil
	}
	return ending
}

// isBeingWritten reports whether an ending's block is unfilled, and a running sequence has its answer there.
func (p *prefix) isBeingWritten() bool {
	return p.key.length < weft.PageSize && slices.ContainsFunc(p.pages, func(pg *page) bool { return pg.users > 0 })
}

// hasRoomFor reports whether a sequence of that length can start from blocks, and leave spare blocks available.
func (s *Store) hasRoomFor(blocks []*prefix, computed, length, spare int) bool {
	clear(s.demand)
	for g, group := range s.layout.Groups {
		first := group.firstBlock(computed)
		fresh := max(s.blocksToKeep(g, first, length)-len(blocks), 0)
		s.demand[group.Pool] += fresh + spare
		for _, p := range blocks[first:] {
			if p.pages[g].users == 0 { // an idle page counts as available until it is taken
				s.demand[group.Pool]++
			}
		}
	}
	return s.canMeetDemand() && (s.layout.Slots == 0 || len(s.freeSlots) > 0)
}

// takeOver fills an empty table with those pages of blocks that the position computed reads.
func (s *Store) takeOver(t *Table, blocks []*prefix, computed int) {
	for _, p := range blocks {
		if !p.key.isEnding {
			t.prefix = p
			t.published++
		}
	}
	if t.prefix != nil {
		t.prefix.holders++
	}
	for g, group := range s.layout.Groups {
		first := group.firstBlock(computed)
		pages := make([]int32, first, len(blocks))
		for _, p := range blocks[first:] {
			pg := p.pages[g]
			s.poolOf(g).share(pg)
			pages = append(pages, pg.number)
			if p.key.length < weft.PageSize {
				s.prefixes.unlistBlock(pg) // the new answer overwrites the old one
			}
		}
		t.Pages = append(t.Pages, pages)
		t.first = append(t.first, first)
	}
}

// publish offers other sequences the full blocks of computed, the tokens that the table holds.
func (s *Store) publish(t *Table, computed []int32) {
	if !s.Shares(t) {
		return
	}
	for ; t.published < len(computed)/weft.PageSize; t.published++ {
		tokens := computed[t.published*weft.PageSize:][:weft.PageSize]
		longer := s.prefixes.hold(blockKey(t.Scope, t.prefix, tokens))
		s.prefixes.letGo(t.prefix)
		t.prefix = longer
		s.offer(t, t.published, longer)
	}
}

// offer lists the table's pages of a block under a prefix, but for those that another running sequence has listed there.
func (s *Store) offer(t *Table, block int, p *prefix) {
	for g, listed := range p.pages {
		if block < t.first[g] || listed != nil && listed.users > 0 {
			continue
		}
		if listed != nil { // an idle copy could be recycled at any time, and this one lasts as long as its sequence
			if p.key.isEnding {
				s.prefixes.unlistEnding(listed)
			} else {
				s.prefixes.unlistBlock(listed)
			}
			s.poolOf(g).freeIfUnlisted(listed)
		}
		s.prefixes.list(p, s.pageAt(t, g, block))
	}
}

// Remember notes that a table holds exactly prompt, and that final is what the layers made of its last token. It must come
// before the Advance over the whole prompt.
func (s *Store) Remember(t *Table, prompt []int32, final []float32) {
	if !s.Shares(t) {
		return
	}
	last := BlocksFor(len(prompt)) - 1
	s.publish(t, prompt[:last*weft.PageSize])
	ending := s.prefixes.hold(endingKey(t.Scope, t.prefix, prompt[last*weft.PageSize:]))
	if ending.final == nil {
		ending.final = slices.Clone(final)
	}
	s.offer(t, last, ending)
	s.prefixes.letGo(ending)
}
