package state

import "github.com/weft/weft"

// key names a prefix exactly: a hash could collide, and hand one caller the text of another.
type key struct {
	scope    uint32
	parent   *prefix // the blocks before the last; nil if there are none
	isEnding bool
	length   int // of the last block, which only an ending may leave unfilled
	tokens   [weft.PageSize]int32
}

func blockKey(scope uint32, parent *prefix, tokens []int32) key {
	k := key{scope: scope, parent: parent, length: len(tokens)}
	copy(k.tokens[:], tokens)
	return k
}

func endingKey(scope uint32, parent *prefix, tokens []int32) key {
	k := blockKey(scope, parent, tokens)
	k.isEnding = true
	return k
}

// prefix is a run of tokens from the start of a sequence: some whole blocks or, if it is an ending, a whole prompt.
//
// It outlives its pages for as long as a longer prefix depends on it: a window group needs only the last few blocks, but
// they are found by way of all those before.
type prefix struct {
	key   key
	pages []*page   // of its last block, for each group; nil where that page has been recycled
	final []float32 // for an ending, what the layers made of its last token

	holders int // its pages, the prefixes that extend it, and the tables that have got as far as it
}

// prefixes is the tree of the prefixes that have been computed.
type prefixes struct {
	byKey  map[key]*prefix
	groups int
}

// hold finds or adds a prefix, and keeps it until letGo.
func (ps *prefixes) hold(k key) *prefix {
	found := ps.byKey[k]
	if found == nil {
		found = &prefix{key: k, pages: make([]*page, ps.groups)}
		ps.byKey[k] = found
		if k.parent != nil {
			k.parent.holders++
		}
	}
	found.holders++
	return found
}

// letGo takes a holder from a prefix, which may be nil, and forgets the prefixes that are left with none.
func (ps *prefixes) letGo(p *prefix) {
	for ; p != nil; p = p.key.parent {
		p.holders--
		if p.holders > 0 {
			return
		}
		delete(ps.byKey, p.key)
	}
}

// list makes a page the one that a prefix has for its group.
func (ps *prefixes) list(p *prefix, pg *page) {
	p.holders++
	if p.key.isEnding {
		ps.unlistEnding(pg)
		pg.ending = p
	} else {
		ps.unlistBlock(pg)
		pg.block = p
	}
	p.pages[pg.group] = pg
}

func (ps *prefixes) unlistBlock(pg *page) {
	ps.unlist(pg.block, pg)
	pg.block = nil
}

func (ps *prefixes) unlistEnding(pg *page) {
	ps.unlist(pg.ending, pg)
	pg.ending = nil
}

func (ps *prefixes) unlist(p *prefix, pg *page) {
	if p != nil {
		p.pages[pg.group] = nil
		ps.letGo(p)
	}
}
