package grammar

import (
	"errors"
	"slices"
)

// A mask is the tokens that a state allows, as the union of sets that other states may share.
type mask []*fit

func (m mask) write(bits []uint32) {
	written := 0
	for _, f := range m {
		if written == 0 {
			written = copy(bits, f.bits)
		} else {
			orBits(bits, f.bits)
		}
	}
	clear(bits[written:])
	for _, f := range m {
		setBits(bits, f.ids)
	}
}

var errCannotSpell = errors.New("the model's vocabulary has no token for what the grammar needs next")

// maskOf returns the mask at a place. opening says that the decoder will drop a leading space.
func (c *store) maskOf(rest *Expr, opening bool) (mask, error) {
	s := c.automaton.current().find(rest)
	if s != nil && opening {
		s = s.opening.Load()
	}
	if s != nil {
		if m := s.mask.Load(); m != nil {
			return *m, nil
		}
	}
	return c.findMask(rest, opening)
}

func (c *store) findMask(rest *Expr, opening bool) (m mask, err error) {
	defer catch(&err)
	w := walker{c.automaton.worker(maxSteps), c.vocabulary, scratches.Get().(*scratch)}
	w.path = slices.Grow(w.path[:0], w.longest+1)[:w.longest+1]
	defer func() {
		clear(w.path) // or the pool would keep an old table alive
		scratches.Put(w.scratch)
	}()

	s := w.state(rest)
	if opening {
		opened := w.state(w.beforeDroppedSpace(s))
		s.opening.Store(opened)
		s = opened
	}
	m = slices.DeleteFunc(w.mask(s), func(f *fit) bool { return f.bits == nil && len(f.ids) == 0 })
	if len(m) == 0 && !s.final {
		return nil, errCannotSpell
	}
	kept := m
	s.mask.Store(&kept)
	return m, nil
}

// beforeDroppedSpace returns what tokens must spell for their text to fit s, once a leading space is taken off it.
func (w *worker) beforeDroppedSpace(s *state) *Expr {
	ways := []*Expr{seq(literal(" "), s.expr)}
	classes, _ := w.survey(s.expr)
	for _, class := range classes {
		ways = append(ways, seq(oneByte(class.without(byteRange(' ', ' '))), w.step(s, class.lowest()).expr))
	}
	for _, id := range s.tokens {
		ways = append(ways, Token(id))
	}
	if s.final {
		ways = append(ways, empty)
	}
	w.keep(2 * nodeBytes * len(ways))
	return choice(ways)
}

// mask works out the tokens that s allows. Walking the vocabulary from s would do, but states are many: a string has one for
// each place where it can stand. So each way on from s is cut into a head, such as the rest of the string, and a tail.
// What fits within a head is shared by all its places, and only the tokens that leave it are walked with the tail.
func (w *walker) mask(s *state) (m mask) {
	c := cutter{tour: tour{worker: w.worker}}
	if c.visit(s.expr, empty); len(c.wide) == 0 || c.tooMany() {
		c.wide, c.narrow = nil, []*Expr{s.expr}
	}

	var tails []*state // of the first fits in m
	var last mask
	for _, v := range c.wide {
		head := w.nearby(v.head, w.longest)
		if v.tail == empty {
			last = append(last, w.fit(head, false))
		} else if f := w.fit(head, true); f == noClearEnd {
			last = append(last, w.fit(seq(v.head, v.tail), false))
		} else {
			m, tails = append(m, f), append(tails, w.state(v.tail))
		}
	}
	if len(c.narrow) > 0 {
		last = append(last, w.fit(choice(c.narrow), false))
	}
	w.keep(nodeBytes * c.made)

	w.ids = append(w.ids[:0], s.tokens...)
	if s.final {
		w.ids = append(w.ids, w.ends...)
	}
	for i, tail := range tails {
		for _, exit := range m[i].exits {
			w.walk(tail, exit+1, w.nodes[exit].end, 0, false)
		}
	}
	return append(append(m, last...), w.finish(&fit{}))
}

// A cutter finds the ways on from a state.
type cutter struct {
	tour
	wide   []way   // those whose heads many tokens may fit within
	narrow []*Expr // the others, uncut
	made   int     // about how many nodes they hold that are new
}

// tooMany reports whether one walk for all the ways would be cheaper.
func (c *cutter) tooMany() bool { return len(c.wide) > 32 }

func (c *cutter) seq(a, b *Expr) *Expr {
	c.made++
	return seq(a, b)
}

// visit finds the ways that start within e, which tail follows.
func (c *cutter) visit(e, tail *Expr) {
	if !c.enter(e, tail) || e.first.isEmpty() || c.tooMany() {
		return
	}
	const manyBytes = 32
	switch structured := e.has(marks | irregular); {
	case !e.nullable && !e.has(loops|irregular) && e.first.size() < manyBytes && (e.isLexeme() || !structured):
		c.narrow = append(c.narrow, c.seq(e, tail))
	case e.kind == kindSeq:
		if c.visit(e.a, c.seq(e.b, tail)); e.a.nullable {
			c.visit(e.b, tail)
		}
	case e.kind == kindOr, e.kind == kindRule:
		e.children(func(child *Expr) { c.visit(child, tail) })
	case e.kind == kindRepeat && (structured || e.max == 1):
		c.visit(e.a, c.seq(e.afterOne(), tail))
	case e.kind == kindByte:
		c.narrow = append(c.narrow, c.seq(e, tail))
	default:
		head := e.unmarked()
		if i := slices.IndexFunc(c.wide, func(v way) bool { return v.head.id == head.id }); i >= 0 {
			c.wide[i].tail = Or(c.wide[i].tail, tail)
		} else {
			c.wide = append(c.wide, way{head: head, tail: tail})
		}
	}
}
