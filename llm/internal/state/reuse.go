package state

import (
	"slices"

	"github.com/weft/weft"
)

// Reuse is what a new sequence takes over from earlier ones.
type Reuse struct {
	Computed int // positions that need not be computed
	// Final is set if this very prompt was seen before. Repeating a prompt therefore recomputes nothing, and gives the same
	// bits as the first time, although the kernels that suit a few rows round differently from those that suit many.
	Final *Final
}

// Final is what the layers made of a prompt's last token.
type Final struct {
	Values []float32 // nil until the step that computes them is done
}

// Margin is how many blocks a Claim must leave available, in each full group and in each window group.
type Margin struct{ Full, Window int }

func (m Margin) of(group Group) int {
	if group.Window > 0 {
		return m.Window
	}
	return m.Full
}

// start is the longest known prefix from which a sequence can go on.
type start struct {
	blocks   []*prefix
	last     *prefix // if set, one more block or an ending
	computed int     // the length of them all
	branch   int     // how far the sequence's blocks are known, whether or not they can be used
}

// Known returns about how many leading positions of tokens a Claim would reuse at present.
func (s *Store) Known(t *Table, tokens []int32) int {
	if t.Private {
		return 0
	}
	chain := s.findChain(t.scope(), tokens)
	if s.layout.Slots > 0 {
		return s.findSnapshot(t.scope(), chain, tokens, len(tokens)).computed
	}
	return len(s.usablePart(chain)) * weft.PageSize
}

// Claim gives an empty table its slot and the pages that Grow would give it for tokens, provided that this leaves a
// margin. It reuses what it can of the first limit positions; a whole prompt, if limit covers it.
func (s *Store) Claim(t *Table, tokens []int32, limit int, margin Margin) (reuse Reuse, ok bool) {
	from := s.findStart(t, tokens, limit)
	blocks, mustCopy := from.blocks, from.last != nil && from.last.isBeingWritten()
	if mustCopy {
		margin = Margin{Full: margin.Full + 1, Window: margin.Window + 1} // the originals are held too, for a moment
	} else if from.last != nil {
		blocks = append(blocks, from.last)
	}
	if !s.hasRoomFor(blocks, from.computed, len(tokens), margin) {
		return Reuse{}, false
	}
	t.claimed, t.branch, t.promptEnd = true, from.branch, len(tokens)
	s.takeOver(t, blocks, from.computed)
	if mustCopy {
		s.copyEnding(t, from, len(tokens))
	}
	if s.layout.Slots > 0 {
		var state *snapshot
		if from.last != nil {
			state = from.last.snapshot
		}
		s.claimSlot(t, state)
		s.planSnapshots(t, from.computed, limit)
	}
	reuse.Computed = from.computed
	if from.computed == len(tokens) {
		reuse.Final = from.last.final
	}
	return reuse, s.Grow(t, len(tokens))
}

// findStart looks for the first limit positions of tokens. Its blocks are working space.
func (s *Store) findStart(t *Table, tokens []int32, limit int) (found start) {
	if t.Private {
		return start{}
	}
	// The last token is computed for its logits, unless the whole prompt is found.
	chain := s.findChain(t.scope(), tokens[:min(limit, len(tokens)-1)])
	if s.layout.Slots > 0 {
		found = s.findSnapshot(t.scope(), chain, tokens, limit)
	} else if ending := s.findEnding(t.scope(), chain, tokens); ending != nil && limit == len(tokens) {
		found = start{blocks: chain, last: ending, computed: len(tokens)}
	} else {
		found.blocks = s.usablePart(chain)
		found.computed = len(found.blocks) * weft.PageSize
	}
	found.branch = len(chain) * weft.PageSize
	return found
}

// copyEnding gives a table for a sequence of that length pages of its own for the block in which its start ends.
func (s *Store) copyEnding(t *Table, from start, length int) {
	for g, original := range from.last.pages {
		s.poolOf(g).share(original) // or an idle one could be recycled as the target of another's copy
	}
	s.Grow(t, length)
	for g, original := range from.last.pages {
		own := t.Pages[g][len(from.blocks)]
		s.copies.Pages = append(s.copies.Pages, PageCopy{Pool: s.layout.Groups[g].Pool, To: own, From: original.number})
		s.poolOf(g).release(original)
	}
}

// findChain returns a prefix for each of the leading blocks of tokens that has been computed before. Their pages may be gone.
func (s *Store) findChain(in scope, tokens []int32) []*prefix {
	clear(s.chain)
	s.chain = s.chain[:0]
	var parent *prefix
	for ; len(tokens) >= weft.PageSize; tokens = tokens[weft.PageSize:] {
		parent = s.prefixes.byKey[blockKey(in.upTo((len(s.chain)+1)*weft.PageSize), parent, tokens[:weft.PageSize])]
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
func (s *Store) findEnding(in scope, chain []*prefix, prompt []int32) *prefix {
	if len(chain) != BlocksFor(len(prompt))-1 {
		return nil
	}
	ending := s.prefixes.byKey[endingKey(in.upTo(len(prompt)), lastOf(chain), prompt[len(chain)*weft.PageSize:])]
	if ending == nil || !s.hasPages(chain, ending, len(prompt)) {
		return nil
	}
	return ending
}

// hasPages reports whether a prefix of that length has every page that the position after it reads. chain holds at least
// the blocks before its last.
func (s *Store) hasPages(chain []*prefix, last *prefix, length int) bool {
	before := BlocksFor(length) - 1
	for block, p := range chain[:before] {
		if s.lacksPage(p, block, length) {
			return false
		}
	}
	return !s.lacksPage(last, before, length)
}

// isBeingWritten reports whether an ending's block is unfilled, and a running sequence has its answer there.
func (p *prefix) isBeingWritten() bool {
	return p.key.length < weft.PageSize && slices.ContainsFunc(p.pages, func(pg *page) bool { return pg.users > 0 })
}

// hasRoomFor reports whether a sequence of that length can start from blocks, and leave a margin.
func (s *Store) hasRoomFor(blocks []*prefix, computed, length int, margin Margin) bool {
	clear(s.demand)
	for g, group := range s.layout.Groups {
		first := group.firstBlock(computed)
		fresh := max(s.blocksToKeep(g, first, length)-len(blocks), 0)
		s.demand[group.Pool] += fresh + margin.of(group)
		for _, p := range blocks[first:] {
			if p.pages[g].users == 0 { // an idle page counts as available until it is taken
				s.demand[group.Pool]++
			}
		}
	}
	return s.canMeetDemand() && (s.layout.Slots == 0 || s.slots.available() > 0)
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
			if p.key.length < weft.PageSize { // the new answer overwrites the old one
				s.prefixes.unlistBlock(pg)
				s.prefixes.unlistEndingsPast(pg, p.key.length)
			}
		}
		t.Pages = append(t.Pages, pages)
		t.first = append(t.first, first)
	}
}

// publish offers other sequences the full blocks of computed, the tokens that the table holds.
func (s *Store) publish(t *Table, computed []int32) {
	if t.Private {
		return
	}
	for ; t.published < len(computed)/weft.PageSize; t.published++ {
		tokens := computed[t.published*weft.PageSize:][:weft.PageSize]
		longer := s.prefixes.hold(blockKey(t.scope().upTo((t.published+1)*weft.PageSize), t.prefix, tokens))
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
				s.prefixes.unlistEnding(p, listed)
			} else {
				s.prefixes.unlistBlock(listed)
			}
			s.poolOf(g).freeIfUnlisted(listed)
		}
		s.prefixes.list(p, s.pageAt(t, g, block))
	}
}

// Remember notes that a table holds exactly prompt, and returns its Final for the caller to fill in, or nil if the table is
// private. awaited says that other choices of the prompt are to come. It must come before the Advance over the whole prompt.
func (s *Store) Remember(t *Table, prompt []int32, awaited bool) *Final {
	if t.Private {
		return nil
	}
	ending := s.holdEnding(t, prompt)
	defer s.prefixes.letGo(ending)
	if ending.final == nil {
		ending.final = new(Final)
	}
	if t.hasSlot {
		snap := snapshot{prefix: ending, position: len(prompt), worth: minor} // the one near the end serves almost as well
		if awaited {
			snap.worth, snap.wanted = usual, true
		}
		s.copyState(t, snap)
	}
	return ending.final
}

// holdEnding lists a table's pages under the ending of computed, whose last block it has not published.
func (s *Store) holdEnding(t *Table, computed []int32) *prefix {
	last := BlocksFor(len(computed)) - 1
	s.publish(t, computed[:last*weft.PageSize])
	ending := s.prefixes.hold(endingKey(t.scope().upTo(len(computed)), t.prefix, computed[last*weft.PageSize:]))
	s.offer(t, last, ending)
	return ending
}
