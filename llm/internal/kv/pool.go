// Package kv hands out the pages of the key/value cache and remembers which prefix each one holds.
// It deals in page numbers alone, and is used by one goroutine.
package kv

import (
	"slices"

	"github.com/weft/weft"
)

// PagesFor returns how many pages hold that many positions.
func PagesFor(positions int) int { return (positions + weft.PageSize - 1) / weft.PageSize }

// key names the contents of a page exactly: a hash could collide, and hand one caller the text of another.
type key struct {
	parent uint64 // the serial number of the prefix before the page
	length int
	tokens [weft.PageSize]int32
}

func newKey(parent uint64, tokens []int32) key {
	k := key{parent: parent, length: len(tokens)}
	copy(k.tokens[:], tokens)
	return k
}

type page struct {
	users int

	// A full page can be found by any sequence that starts the same way.
	prefix key
	serial uint64 // 0 unless the page is in Pool.prefixes; never used twice

	// The page in which a prompt ended can be found by the same prompt again.
	ending key
	state  []float32 // empty unless the page is in Pool.endings

	older, newer int32 // its neighbours among the idle pages
}

// Pool is the set of pages. Each is in use, idle (unused, but still findable) or free.
type Pool struct {
	pages    []page // those used so far, after the head of the circular list of idle pages
	size     int
	retain   int
	free     []int32
	idle     int
	prefixes map[key]int32
	endings  map[key]int32
	serials  uint64
}

// head is the page number of the idle list's sentinel.
const head = -1

// NewPool makes a pool of size pages. While more than retain pages are idle, it recycles one in
// preference to a page that has never been written, which on a CPU takes no memory yet.
func NewPool(size, retain int) *Pool {
	return &Pool{
		pages: []page{{older: head, newer: head}}, size: size, retain: retain,
		prefixes: map[key]int32{}, endings: map[key]int32{},
	}
}

func (p *Pool) at(n int32) *page { return &p.pages[n+1] }

func (p *Pool) unwritten() int { return p.size - (len(p.pages) - 1) }

// Available returns how many pages are not in use.
func (p *Pool) Available() int { return p.unwritten() + len(p.free) + p.idle }

// InUse returns how many pages the tables hold.
func (p *Pool) InUse() int { return p.size - p.Available() }

// Idle returns how many pages are kept only for their contents.
func (p *Pool) Idle() int { return p.idle }

// allocate takes a page, of which one must be available.
func (p *Pool) allocate() (n int32) {
	switch {
	case len(p.free) > 0:
		n, p.free = p.free[len(p.free)-1], p.free[:len(p.free)-1]
	case p.unwritten() > 0 && p.idle <= p.retain:
		n, p.pages = int32(len(p.pages)-1), append(p.pages, page{})
	default:
		n = p.at(head).newer
		p.unlink(n)
		p.forgetPrefix(n)
		p.forgetEnding(n)
	}
	p.at(n).users = 1
	return n
}

// share adds a user to a page that is in use or idle.
func (p *Pool) share(n int32) {
	if p.at(n).users++; p.at(n).users == 1 {
		p.unlink(n)
	}
}

func (p *Pool) release(n int32) {
	g := p.at(n)
	switch g.users--; {
	case g.users > 0:
	case g.serial == 0 && len(g.state) == 0:
		p.free = append(p.free, n)
	default:
		g.older, g.newer = p.at(head).older, head
		p.at(g.older).newer, p.at(head).older = n, n
		p.idle++
	}
}

func (p *Pool) unlink(n int32) {
	g := p.at(n)
	p.at(g.older).newer, p.at(g.newer).older = g.newer, g.older
	p.idle--
}

func (p *Pool) forgetPrefix(n int32) {
	if g := p.at(n); g.serial != 0 {
		delete(p.prefixes, g.prefix)
		g.serial = 0
	}
}

func (p *Pool) forgetEnding(n int32) {
	if g := p.at(n); len(g.state) > 0 {
		delete(p.endings, g.ending)
		g.state = g.state[:0]
	}
}

// Table is the pages of one sequence.
type Table struct {
	Pages []int32
	// Scope keeps sequences apart: they share pages only within one. 0 is the common scope.
	Scope uint32
	// Private turns sharing off altogether.
	Private bool

	published int    // how many of Pages have been offered to others
	serial    uint64 // of the prefix that they hold
}

// Claim gives an empty table enough pages for tokens, if that leaves spare others available. It
// reuses what it can of the first limit positions, and returns how many are computed already.
//
// If limit covers all the tokens and this very prompt was seen before, so does computed, and state
// is what Remember was given, valid until the table is released. Repeating a prompt therefore
// recomputes nothing, and gives the same bits as the first time although the kernels that suit a
// few rows round differently from those that suit many.
func (p *Pool) Claim(t *Table, tokens []int32, limit, spare int) (computed int, state []float32, ok bool) {
	t.serial, t.published = 1<<63|uint64(t.Scope), 0
	if !t.Private {
		p.matchPrefix(t, tokens[:min(limit, len(tokens)-1)])
	}
	computed = t.published * weft.PageSize
	if !t.Private && limit == len(tokens) {
		state = p.matchEnding(t, tokens[computed:])
	}
	needed := PagesFor(len(tokens)) - len(t.Pages) + spare
	for _, n := range t.Pages {
		if p.at(n).users == 0 {
			needed++
		}
	}
	if needed > p.Available() {
		t.Pages = t.Pages[:0]
		return 0, nil, false
	}
	for _, n := range t.Pages {
		p.share(n)
	}
	if state != nil {
		if computed = len(tokens); computed%weft.PageSize != 0 {
			p.forgetPrefix(t.Pages[t.published]) // the new answer overwrites the rest of the page
		}
	}
	return computed, state, p.Grow(t, len(tokens))
}

func (p *Pool) matchPrefix(t *Table, tokens []int32) {
	for ; len(tokens) >= weft.PageSize; tokens = tokens[weft.PageSize:] {
		n, ok := p.prefixes[newKey(t.serial, tokens[:weft.PageSize])]
		if !ok {
			return
		}
		t.Pages, t.serial = append(t.Pages, n), p.at(n).serial
		t.published++
	}
}

func (p *Pool) matchEnding(t *Table, rest []int32) []float32 {
	if len(rest) > weft.PageSize {
		return nil
	}
	n, ok := p.endings[newKey(t.serial, rest)]
	if !ok || len(rest) < weft.PageSize && p.at(n).users > 0 { // a page that will be written has one user
		return nil
	}
	t.Pages = append(t.Pages, n)
	return p.at(n).state
}

// Grow extends a table to hold that many positions, or reports that it cannot.
func (p *Pool) Grow(t *Table, positions int) bool {
	missing := PagesFor(positions) - len(t.Pages)
	if missing > p.Available() {
		return false
	}
	for range missing {
		t.Pages = append(t.Pages, p.allocate())
	}
	return true
}

// Publish offers other sequences the full pages of computed, the tokens that the table holds.
func (p *Pool) Publish(t *Table, computed []int32) {
	for ; !t.Private && t.published < len(computed)/weft.PageSize; t.published++ {
		k := newKey(t.serial, computed[t.published*weft.PageSize:][:weft.PageSize])
		n, known := p.prefixes[k]
		if !known { // else another sequence got there first, and later pages hang from its copy
			n = t.Pages[t.published]
			p.forgetPrefix(n)
			p.serials++
			p.prefixes[k], p.at(n).prefix, p.at(n).serial = n, k, p.serials
		}
		t.serial = p.at(n).serial
	}
}

// Remember notes that the table holds exactly prompt, and that state is what the layers made of
// its last token. It must come before the Publish of the whole prompt.
func (p *Pool) Remember(t *Table, prompt []int32, state []float32) {
	last := PagesFor(len(prompt)) - 1
	p.Publish(t, prompt[:last*weft.PageSize])
	k := newKey(t.serial, prompt[last*weft.PageSize:])
	if _, known := p.endings[k]; known || t.Private {
		return
	}
	n := t.Pages[last]
	p.endings[k], p.at(n).ending, p.at(n).state = n, k, append(p.at(n).state, state...)
}

// Release empties a table. Its later pages will be recycled before its earlier ones, without which
// they could not be found.
func (p *Pool) Release(t *Table) {
	for _, n := range slices.Backward(t.Pages) {
		p.release(n)
	}
	t.Pages = t.Pages[:0]
}
