package state

import (
	"slices"

	"github.com/weft/weft"
)

// scope is what sequences must have in common in order to share a prefix. See Table.
type scope struct {
	number     uint32
	long       bool
	answerFrom int
}

// upTo returns the scope of a sequence's prefix of that length. Whole blocks of a prompt are the same wherever it ends.
func (in scope) upTo(length int) scope {
	if length <= in.answerFrom && length%weft.PageSize == 0 {
		in.answerFrom = 0
	}
	return in
}

// key names a prefix exactly: a hash could collide, and hand one caller the text of another.
type key struct {
	scope    scope
	parent   *prefix // the blocks before the last; nil if there are none
	isEnding bool
	length   int // of the last block, which only an ending may leave unfilled
	tokens   [weft.PageSize]int32
}

func blockKey(in scope, parent *prefix, tokens []int32) key {
	k := key{scope: in, parent: parent, length: len(tokens)}
	copy(k.tokens[:], tokens)
	return k
}

func endingKey(in scope, parent *prefix, tokens []int32) key {
	k := blockKey(in, parent, tokens)
	k.isEnding = true
	return k
}

// prefix is a run of tokens from the start of a sequence: some whole blocks or, if it is an ending, a whole prompt or all
// that a sequence had computed when it stopped.
//
// It outlives its pages for as long as a longer prefix depends on it: a window group needs only the last few blocks, but
// they are found by way of all those before.
type prefix struct {
	key      key
	pages    []*page   // of its last block, for each group; nil where that page has been recycled
	final    *Final    // for the ending of a prompt
	snapshot *snapshot // the recurrent state after its last token, if that is kept

	holders int // its pages, its snapshot, the prefixes that extend it, and the tables that have got as far as it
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
		pg.endings = append(pg.endings, p)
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

func (ps *prefixes) unlistEnding(ending *prefix, pg *page) {
	at := slices.Index(pg.endings, ending)
	pg.endings = slices.Delete(pg.endings, at, at+1)
	ps.unlist(ending, pg)
}

// unlistEndingsPast takes a page from the endings that fill more than that many of its positions.
func (ps *prefixes) unlistEndingsPast(pg *page, length int) {
	for _, ending := range slices.Backward(pg.endings) {
		if ending.key.length > length {
			ps.unlistEnding(ending, pg)
		}
	}
}

func (ps *prefixes) unlist(p *prefix, pg *page) {
	if p != nil {
		p.pages[pg.group] = nil
		ps.letGo(p)
	}
}

// lastOf returns the longest prefix of a chain, or nil if the chain is empty.
func lastOf(chain []*prefix) *prefix {
	if len(chain) == 0 {
		return nil
	}
	return chain[len(chain)-1]
}
