package grammar

import (
	"slices"
	"sync"
)

// A fit is the tokens that fit within an expression: those whose text begins one of its texts.
type fit struct {
	bits []uint32 // if they are many
	ids  []int32  // if they are few
	// exits are the trie's nodes at which the expression may end while tokens go on. Only a head has them.
	exits []int32
}

// maxExits is the most exits that are worth keeping. A head with more, such as free text, has no clear end.
const maxExits = 4096

// noClearEnd stands for the fit of such a head.
var noClearEnd = &fit{}

// A walker runs states over the vocabulary's tries.
type walker struct {
	*worker
	*vocabulary
	*scratch
}

type scratch struct {
	path       []*state // by depth in the trie
	ids, exits []int32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// fit returns the tokens that fit within e. As a head, e has more after it.
func (w *walker) fit(e *Expr, head bool) *fit {
	s := w.state(e)
	kept := &s.whole
	if head {
		kept = &s.head
	}
	f := kept.Load()
	if f == nil {
		f = w.findFit(s, head)
		kept.Store(f)
	}
	return f
}

func (w *walker) findFit(s *state, head bool) *fit {
	f := &fit{}
	w.ids, w.exits = w.ids[:0], w.exits[:0]
	runs := make([]run, len(w.groups))
	for i := range w.groups {
		g := &w.groups[i]
		if g.first.and(s.expr.first).isEmpty() {
			continue
		}
		if wider := slices.IndexFunc(g.within, func(j int) bool { return runs[j].settled() }); wider >= 0 {
			runs[i] = runs[g.within[wider]]
		} else if g.alphabet != nil {
			runs[i] = w.run(s, g.alphabet, head)
		}
		if runs[i].length > 0 {
			if f.bits == nil {
				f.bits = make([]uint32, w.words)
			}
			g.allow(f.bits, runs[i].length)
		}
		if !runs[i].exact {
			w.walk(s, g.from, g.to, uint8(runs[i].length), head)
		}
		if len(w.exits) > maxExits {
			return noClearEnd
		}
	}
	f.exits = slices.Clone(w.exits)
	return w.finish(f)
}

// finish adds the tokens that the walks found to f.
func (w *walker) finish(f *fit) *fit {
	if f.bits == nil && len(w.ids) > w.words/2 {
		f.bits = make([]uint32, w.words)
	}
	if f.bits != nil {
		setBits(f.bits, w.ids)
	} else {
		f.ids = slices.Clone(w.ids)
	}
	const fitBytes = 80
	w.keep(fitBytes + 4*(len(f.bits)+len(f.ids)+len(f.exits)))
	w.spend(len(f.bits) / trieNodesInStep)
	return f
}

// walk adds to ids the tokens among nodes[from:to], which are whole subtrees, that fit from s on. It may leave out those
// of up to skip characters. For a head it adds to exits too.
func (w *walker) walk(s *state, from, to int32, skip uint8, head bool) {
	nodes, path, ids := w.nodes[:to], w.path, w.ids
	path[nodes[from].depth] = s
	visited := 0
	for i := from; i < to; visited++ {
		n := &nodes[i]
		s := path[n.depth]
		class := s.class[n.b]
		if class == 0 || n.longest <= skip {
			i = n.end
			continue
		}
		next := s.next[class].Load()
		if next == nil {
			next = w.step(s, n.b)
		}
		if next == dead {
			i = n.end
			continue
		}
		if n.token >= 0 {
			ids = append(ids, n.token)
		}
		if next.final && head && n.end > i+1 {
			if w.exits = append(w.exits, i); len(w.exits) > maxExits {
				break
			}
		}
		path[n.depth+1] = next
		i++
	}
	w.ids = ids
	w.spend(visited / trieNodesInStep)
}

// allow sets the bits of the group's tokens that have at most so many characters.
func (g *group) allow(bits []uint32, length int) {
	n := len(g.byLength)
	if length <= deepest {
		n = g.upTo[length]
	}
	if n < len(g.byLength)/2 {
		setBits(bits, g.byLength[:n])
		return
	}
	orBits(bits, g.bits)
	for _, id := range g.byLength[n:] {
		bits[id/32] &^= 1 << (id % 32)
	}
}

func setBits(bits []uint32, ids []int32) {
	for _, id := range ids {
		bits[uint32(id)/32] |= 1 << (uint32(id) % 32)
	}
}

func orBits(bits, more []uint32) {
	bits = bits[:len(more)]
	for i, word := range more {
		bits[i] |= word
	}
}
