package grammar

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
)

// An Expr is a set of texts. It is immutable, apart from a Rule's one Define, and may be shared among expressions.
//
// An expression is regular if it holds no Rule and no Token.
type Expr struct {
	id     identity
	kind   kind
	traits traits

	// What is known of the texts. For an expression that holds a Rule, these are right only once it is compiled.
	nullable          bool    // the empty text is one
	count             int32   // the largest count of any Repeat within
	shortest, longest int32   // bounds on their bytes, up to endless; exact unless it has the trait boolean
	first             byteSet // holds every byte that starts one

	a, b     *Expr
	parts    []*Expr
	text     string
	min, max int
}

type kind uint8

const (
	kindNothing  kind = iota
	kindEmpty         // the empty text
	kindByte          // one byte of first
	kindText          // text, which may begin or end within a character
	kindToken         // the token min
	kindMultiple      // digits that bring the remainder min to 0, modulo max; both are uint32s
	kindSeq           // a, then b
	kindOr            // any of parts
	kindRepeat        // a, from min to max times
	kindAnd           // all of parts
	kindExcept        // a but not b
	kindLexeme        // a
	kindRule          // a
)

// Traits say what an expression holds, at any depth.
type traits uint8

const (
	irregular traits = 1 << iota // a Rule or a Token
	boolean                      // an And or an Except, so that only a search can tell if it matches anything
	marks                        // a Lexeme
	loops                        // something that repeats
)

// endless stands for any length or count that is too large to matter.
const endless = math.MaxInt32

var (
	nothing = sealed(Expr{kind: kindNothing})
	empty   = sealed(Expr{kind: kindEmpty, nullable: true})
	digits  = byteRange('0', '9')
)

func (e *Expr) has(t traits) bool { return e.traits&t != 0 }

func (e *Expr) isLexeme() bool { return e.kind == kindLexeme }

func (e *Expr) unmarked() *Expr {
	if e.isLexeme() {
		return e.a
	}
	return e
}

// An identity is a 128-bit hash of an expression's structure, under seeds that each process draws for itself. Expressions
// are compared by it, so equal ones need no table to find each other.
type identity struct{ hi, lo uint64 }

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hash[T comparable](v T) identity {
	return identity{maphash.Comparable(seeds[0], v), maphash.Comparable(seeds[1], v)}
}

func (i identity) compare(j identity) int {
	if i.hi != j.hi {
		return cmp.Compare(i.hi, j.hi)
	}
	return cmp.Compare(i.lo, j.lo)
}

// sealed gives a new node its identity, and the traits and counts of its children.
func sealed(e Expr) *Expr {
	switch e.kind {
	case kindByte:
		e.id = hash([5]uint64{uint64(kindByte), e.first[0], e.first[1], e.first[2], e.first[3]})
	case kindText:
		e.id = hash(e.text)
	}
	fields := [7]uint64{uint64(e.kind), uint64(e.min), uint64(e.max)}
	for i, child := range [2]*Expr{e.a, e.b} {
		if child != nil {
			fields[3+2*i], fields[4+2*i] = child.id.hi, child.id.lo
			e.traits, e.count = e.traits|child.traits, max(e.count, child.count)
		}
	}
	for _, part := range e.parts {
		e.id = hash([2]identity{e.id, part.id})
		e.traits, e.count = e.traits|part.traits, max(e.count, part.count)
	}
	if e.a == nil {
		fields[3], fields[4] = e.id.hi, e.id.lo
	}
	e.id = hash(fields)
	return &e
}

func capped(n int64) int32 { return int32(min(n, endless)) }

func oneByte(set byteSet) *Expr {
	if set.isEmpty() {
		return nothing
	}
	return sealed(Expr{kind: kindByte, first: set, shortest: 1, longest: 1})
}

func literal(s string) *Expr {
	if s == "" {
		return empty
	}
	e := Expr{kind: kindText, text: s, shortest: int32(len(s)), longest: int32(len(s))}
	e.first.add(s[0])
	return sealed(e)
}

func multiple(n, remainder uint32) *Expr {
	e := Expr{kind: kindMultiple, min: int(remainder), max: int(n), traits: loops, nullable: remainder == 0, first: digits, longest: endless}
	// Some k digits will do once the next multiple of n is less than 10^k away.
	for r, span := uint64(remainder), uint64(1); (uint64(n)-r)%uint64(n) >= span; r, span = r*10%uint64(n), span*10 {
		e.shortest++
	}
	return sealed(e)
}

func seq(a, b *Expr) *Expr {
	switch {
	case a == nothing, b == empty:
		return a
	case b == nothing, a == empty:
		return b
	}
	e := Expr{kind: kindSeq, a: a, b: b, nullable: a.nullable && b.nullable, first: a.first}
	if a.nullable {
		e.first = e.first.or(b.first)
	}
	e.shortest, e.longest = capped(int64(a.shortest)+int64(b.shortest)), capped(int64(a.longest)+int64(b.longest))
	return sealed(e)
}

func repeat(a *Expr, least, most int) *Expr {
	e := Expr{kind: kindRepeat, a: a, min: least, max: most, nullable: least == 0, first: a.first, longest: endless}
	e.count = capped(int64(max(least, most)))
	e.shortest = capped(int64(a.shortest) * int64(capped(int64(least))))
	if most != Unbounded {
		e.longest = capped(int64(a.longest) * int64(e.count))
	}
	if most != 1 {
		e.traits = loops
	}
	return sealed(e)
}

// distinct sorts parts, in place, and drops those that repeat.
func distinct(parts []*Expr) []*Expr {
	slices.SortFunc(parts, func(a, b *Expr) int { return a.id.compare(b.id) })
	return slices.CompactFunc(parts, func(a, b *Expr) bool { return a.id == b.id })
}

// choice is any of parts, a slice that it takes over.
func choice(parts []*Expr) *Expr {
	parts = distinct(slices.DeleteFunc(parts, func(e *Expr) bool { return e == nothing }))
	switch len(parts) {
	case 0:
		return nothing
	case 1:
		return parts[0]
	}
	e := Expr{kind: kindOr, parts: parts, shortest: endless}
	for _, part := range parts {
		e.nullable, e.first = e.nullable || part.nullable, e.first.or(part.first)
		e.shortest, e.longest = min(e.shortest, part.shortest), max(e.longest, part.longest)
	}
	return sealed(e)
}

// intersection is all of parts, a slice that it takes over.
func intersection(parts []*Expr) *Expr {
	if parts = distinct(parts); len(parts) == 1 {
		return parts[0]
	}
	e := Expr{kind: kindAnd, parts: parts, traits: boolean, nullable: true, first: parts[0].first, longest: endless}
	for _, part := range parts {
		e.traits |= part.traits
		e.nullable, e.first = e.nullable && part.nullable, e.first.and(part.first)
		e.shortest, e.longest = max(e.shortest, part.shortest), min(e.longest, part.longest)
	}
	switch {
	case e.has(irregular): // kept, for compile to refuse
	case e.nullable && e.first.isEmpty():
		return empty
	case e.first.isEmpty(), e.shortest > e.longest:
		return nothing
	}
	return sealed(e)
}

func difference(a, b *Expr) *Expr {
	switch {
	case a.has(irregular), b.has(irregular): // kept, for compile to refuse
	case a.id == b.id, a == empty && b.nullable:
		return nothing
	case a.first.and(b.first).isEmpty() && (!a.nullable || !b.nullable):
		return a
	}
	e := Expr{kind: kindExcept, a: a, b: b, traits: boolean, nullable: a.nullable && !b.nullable, first: a.first}
	e.shortest, e.longest = a.shortest, a.longest
	return sealed(e)
}

// children calls visit with each expression that e is made of.
func (e *Expr) children(visit func(*Expr)) {
	for _, child := range [2]*Expr{e.a, e.b} {
		if child != nil {
			visit(child)
		}
	}
	for _, part := range e.parts {
		visit(part)
	}
}

// rebuilt returns e with change applied to each of its children. It leaves a Rule as it is.
func (e *Expr) rebuilt(change func(*Expr) *Expr) *Expr {
	parts := make([]*Expr, len(e.parts))
	for i, part := range e.parts {
		parts[i] = change(part)
	}
	switch e.kind {
	case kindSeq:
		return seq(change(e.a), change(e.b))
	case kindOr:
		return choice(parts)
	case kindRepeat:
		return Repeat(change(e.a), e.min, e.max)
	case kindAnd:
		return intersection(parts)
	case kindExcept:
		return difference(change(e.a), change(e.b))
	case kindLexeme:
		return Lexeme(change(e.a))
	}
	return e
}
