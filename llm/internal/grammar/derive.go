package grammar

import (
	"cmp"
	"slices"
)

// A symbol is a byte, or firstToken plus the id of a token that Token names.
type symbol int

const firstToken symbol = 256

// A tour visits the nodes at the start of an expression, where a shared node may be reached in many ways.
type tour struct {
	*worker
	visits int
	seen   map[[2]identity]bool
}

// enter reports whether e is new to the tour, with tail after it. Short tours are cheaper without a record.
func (t *tour) enter(e, tail *Expr) bool {
	t.spend(1)
	if t.visits++; t.visits < 200 || e.kind != kindOr && (e.kind != kindSeq || !e.a.nullable) {
		return true
	}
	if t.seen == nil {
		t.seen = map[[2]identity]bool{}
	}
	key := [2]identity{e.id, tail.id}
	seen := t.seen[key]
	t.seen[key] = true
	return !seen
}

// survey sorts the bytes that may start e into classes that e cannot tell apart, and lists the tokens that may start it.
func (w *worker) survey(e *Expr) (classes []byteSet, tokens []int32) {
	s := surveyor{tour: tour{worker: w}, classes: append(make([]byteSet, 0, 4), e.first)}
	s.visit(e)
	for i := range s.classes {
		s.classes[i] = s.classes[i].without(s.singles)
	}
	for b := range s.singles.and(e.first).all() {
		s.classes = append(s.classes, byteRange(b, b))
	}
	slices.Sort(s.tokens)
	return slices.DeleteFunc(s.classes, byteSet.isEmpty), slices.Compact(s.tokens)
}

type surveyor struct {
	tour
	classes []byteSet
	singles byteSet // each of these is a class
	tokens  []int32
}

func (s *surveyor) visit(e *Expr) {
	if !s.enter(e, empty) {
		return
	}
	switch e.kind {
	case kindByte:
		for i, class := range s.classes {
			if in := class.and(e.first); in != class && !in.isEmpty() {
				s.classes[i] = in
				s.classes = append(s.classes, class.without(in))
			}
		}
	case kindText, kindMultiple:
		s.singles = s.singles.or(e.first)
	case kindToken:
		s.tokens = append(s.tokens, int32(e.min))
	case kindSeq:
		if s.visit(e.a); e.a.nullable {
			s.visit(e.b)
		}
	default:
		e.children(s.visit)
	}
}

// derive returns what may follow a symbol in e.
func (w *worker) derive(e *Expr, sym symbol) *Expr {
	d := deriver{tour: tour{worker: w}, sym: sym}
	d.visit(e, empty)
	rest := w.union(d.found, mergeDepth)
	w.keep(nodeBytes*(d.made+len(d.found)) + 8*len(rest.parts))
	return rest
}

type deriver struct {
	tour
	sym   symbol
	found []*Expr
	made  int // about how many nodes found holds that are new
}

func (d *deriver) starts(e *Expr) bool {
	if d.sym >= firstToken {
		return e.has(irregular)
	}
	return e.first.has(byte(d.sym))
}

func (d *deriver) seq(a, b *Expr) *Expr {
	d.made++
	return seq(a, b)
}

// visit finds the ways on from e, which tail follows. The symbol must fall within e.
func (d *deriver) visit(e, tail *Expr) {
	if !d.starts(e) || !d.enter(e, tail) {
		return
	}
	rest := nothing
	switch e.kind {
	case kindByte:
		rest = empty
	case kindText:
		rest = literal(e.text[1:])
	case kindToken:
		if d.sym == firstToken+symbol(e.min) {
			rest = empty
		}
	case kindMultiple:
		n := uint32(e.max)
		rest = multiple(n, uint32((uint64(uint32(e.min))*10+uint64(d.sym-'0'))%uint64(n)))
	case kindSeq:
		if d.starts(e.a) {
			d.visit(e.a, d.seq(e.b, tail))
		}
		if e.a.nullable {
			d.visit(e.b, tail)
		}
	case kindOr:
		d.spend(len(e.parts) / 16) // for those that are passed over
		for _, part := range e.parts {
			d.visit(part, tail)
		}
	case kindRepeat:
		d.visit(e.a, d.seq(e.afterOne(), tail))
	case kindRule:
		d.visit(e.a, tail)
	case kindLexeme:
		rest = Lexeme(d.step(d.state(e.a), byte(d.sym)).expr)
	case kindAnd, kindExcept:
		rest = d.unlessEmpty(d.deriveParts(e, byte(d.sym)))
	}
	if rest != nothing {
		d.found = append(d.found, d.seq(rest, tail))
	}
}

// afterOne returns what is left of a Repeat after one round.
func (e *Expr) afterOne() *Expr {
	switch {
	case e.max != Unbounded:
		return Repeat(e.a, e.min-1, e.max-1)
	case e.min > 0:
		return Repeat(e.a, e.min-1, Unbounded)
	}
	return e
}

// deriveParts moves each part of an And or an Except past a byte. The result may match nothing without being nothing.
func (w *worker) deriveParts(e *Expr, b byte) *Expr {
	w.spend(2 + len(e.parts))
	return e.rebuilt(func(part *Expr) *Expr { return w.step(w.state(part), b).expr })
}

// A way is one alternative, cut after its first element.
type way struct{ head, tail, whole *Expr }

func (w *worker) cut(e *Expr) way {
	w.spend(1)
	if e.kind != kindSeq {
		return way{e, empty, e}
	}
	for e.a.kind == kindSeq {
		w.spend(1)
		w.keep(2 * nodeBytes)
		e = seq(e.a.a, seq(e.a.b, e.b))
	}
	return way{e.a, e.b, e}
}

// mergeDepth is how many leading elements union compares. Later ones are compared as they near the front.
const mergeDepth = 6

// union is any of the alternatives, with those that begin alike made one: a·x | a·y becomes a·(x|y). A tail is a parser's
// stack, so this shares the stacks of an ambiguous grammar, whose number would otherwise double with each level of nesting.
func (w *worker) union(alternatives []*Expr, depth int) *Expr {
	if len(alternatives) == 1 && alternatives[0].kind != kindOr {
		return alternatives[0]
	}
	ways := make([]way, 0, len(alternatives))
	for _, e := range alternatives {
		if e.kind != kindOr {
			ways = append(ways, w.cut(e))
			continue
		}
		for _, part := range e.parts {
			ways = append(ways, w.cut(part))
		}
	}
	ways = joinCounts(ways)
	slices.SortFunc(ways, func(a, b way) int { return cmp.Or(a.head.id.compare(b.head.id), a.tail.id.compare(b.tail.id)) })
	ways = slices.CompactFunc(ways, func(a, b way) bool { return a.whole.id == b.whole.id })

	var parts []*Expr
	for len(ways) > 0 {
		n := 1
		for depth > 0 && n < len(ways) && ways[n].head.id == ways[0].head.id {
			n++
		}
		merged := ways[0].whole
		if n > 1 {
			tails := make([]*Expr, n)
			for i := range tails {
				tails[i] = ways[i].tail
			}
			merged = seq(ways[0].head, w.union(tails, depth-1))
			w.keep(2*nodeBytes + 8*n)
		}
		parts, ways = append(parts, merged), ways[n:]
	}
	return choice(parts)
}

// joinCounts makes one way of those that differ only in their head's counts: a{0,5}·x | a{2,9}·x becomes a{0,9}·x.
func joinCounts(ways []way) []way {
	var counted []way
	for _, v := range ways {
		if v.head.kind == kindRepeat {
			counted = append(counted, v)
		}
	}
	if len(counted) < 2 {
		return ways
	}
	slices.SortFunc(counted, func(a, b way) int {
		return cmp.Or(a.head.a.id.compare(b.head.a.id), a.tail.id.compare(b.tail.id), cmp.Compare(a.head.min, b.head.min))
	})
	ways = append(slices.DeleteFunc(ways, func(v way) bool { return v.head.kind == kindRepeat }), counted[0])
	for _, v := range counted[1:] {
		last := &ways[len(ways)-1]
		low, high := last.head, v.head
		switch {
		case low.a.id != high.a.id, last.tail.id != v.tail.id, low.max != Unbounded && low.max < high.min-1:
			ways = append(ways, v)
		case low.max != Unbounded && (high.max == Unbounded || high.max > low.max):
			last.head = repeat(low.a, low.min, high.max)
			last.whole = seq(last.head, last.tail)
		}
	}
	return ways
}
