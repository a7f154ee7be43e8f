package state

import "container/list"

// page is in use while a table holds it. Otherwise it is idle if a prefix still lists it, and free if none does.
type page struct {
	number int32
	group  int // whose keys and values it holds
	users  int

	block   *prefix   // lists it as a full block, which any sequence that starts the same way can share
	endings []*prefix // list it as the page in which they end, where a sequence that goes on from there writes

	valued  bool          // a later request is likely to want it
	waiting *list.Element // its place in a queue while it is idle
}

// pool hands out the pages of one shape.
type pool struct {
	size     int
	retain   int // see NewStore
	prefixes *prefixes

	pages []*page // by number: those that have been handed out at least once
	free  []*page

	// The idle pages, oldest first. Those that only slid out of a window are recycled before the valued ones, or one
	// long prompt would push every other conversation out.
	slidOut, valued list.List
}

func (p *pool) idle() int { return p.slidOut.Len() + p.valued.Len() }

func (p *pool) inUse() int { return len(p.pages) - len(p.free) - p.idle() }

func (p *pool) available() int { return p.size - p.inUse() }

// allocate takes a page for a group. One must be available.
func (p *pool) allocate(group int) *page {
	retainsTooMuch := p.idle() > p.retain || p.slidOut.Len() > p.retain/8
	if len(p.free) == 0 && len(p.pages) < p.size && !retainsTooMuch {
		fresh := &page{number: int32(len(p.pages))}
		p.pages = append(p.pages, fresh)
		p.free = append(p.free, fresh)
	}
	if len(p.free) == 0 {
		p.evict()
	}
	last := len(p.free) - 1
	taken := p.free[last]
	p.free = p.free[:last]
	*taken = page{number: taken.number, group: group, users: 1}
	return taken
}

// evict frees the idle page that is least likely to be wanted again.
func (p *pool) evict() {
	oldest := p.slidOut.Front()
	if oldest == nil {
		oldest = p.valued.Front()
	}
	victim := oldest.Value.(*page)
	p.prefixes.unlistBlock(victim)
	p.prefixes.unlistEndingsPast(victim, 0)
	p.freeIfUnlisted(victim)
}

// share adds a user to a page that is in use or idle.
func (p *pool) share(pg *page) {
	p.leaveQueue(pg)
	pg.users++
}

// release takes a user from a page.
func (p *pool) release(pg *page) {
	pg.users--
	if pg.users == 0 {
		pg.waiting = p.queueOf(pg).PushBack(pg)
		p.freeIfUnlisted(pg)
	}
}

// freeIfUnlisted frees a page that has no users, unless a prefix lists it.
func (p *pool) freeIfUnlisted(pg *page) {
	if pg.block == nil && len(pg.endings) == 0 {
		p.leaveQueue(pg)
		p.free = append(p.free, pg)
	}
}

func (p *pool) queueOf(pg *page) *list.List {
	if pg.valued {
		return &p.valued
	}
	return &p.slidOut
}

func (p *pool) leaveQueue(pg *page) {
	if pg.waiting != nil {
		p.queueOf(pg).Remove(pg.waiting)
		pg.waiting = nil
	}
}
