package grammar

import (
	"container/heap"
	"errors"
)

var errIrregular = errors.New("the expression is not regular: it holds a rule or a token")

// prune returns a regular expression without the parts that match nothing.
func (w *worker) prune(e *Expr, done map[identity]*Expr) *Expr {
	if !e.has(boolean) {
		return e
	}
	if done[e.id] == nil {
		w.spend(stepsPerState + len(e.parts))
		done[e.id] = w.unlessEmpty(e.rebuilt(func(child *Expr) *Expr { return w.prune(child, done) }))
	}
	return done[e.id]
}

// unlessEmpty returns e, or nothing if e matches nothing. Its children must have been pruned.
func (w *worker) unlessEmpty(e *Expr) *Expr {
	viable, known := w.known(e)
	if !known {
		// A search that is bound to fail would try every value of a large count, so first try without.
		const largeCount = 64
		if loose := w.loosen(e, largeCount, map[identity]*Expr{}); loose.id == e.id || w.unlessEmpty(loose) != nothing {
			viable = w.search(e)
		}
	}
	if !viable {
		return nothing
	}
	return e
}

// known reports whether e matches anything, if that needs no search.
func (w *worker) known(e *Expr) (viable, known bool) {
	switch {
	case e.kind != kindAnd && e.kind != kindExcept:
		return e != nothing, true
	case e.nullable:
		return true, true
	case e.kind == kindExcept && !e.a.has(boolean) && (e.a.shortest < e.b.shortest || e.a.longest > e.b.longest):
		return true, true
	}
	w.table.mu.RLock()
	defer w.table.mu.RUnlock()
	viable, known = w.table.viable[e.id]
	return viable, known
}

// A lead is a derivative that a search has reached.
type lead struct {
	expr  *Expr
	from  *lead
	depth int64
}

// cost favours the leads that are close to an end, and among those the ones that were reached soonest.
func (l *lead) cost() int64 { return l.depth + 4*int64(l.expr.shortest) }

// leads is a heap.
type leads []*lead

func (h leads) Len() int           { return len(h) }
func (h leads) Less(i, j int) bool { return h[i].cost() < h[j].cost() }
func (h leads) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *leads) Push(l any)        { *h = append(*h, l.(*lead)) }

func (h *leads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// search looks for a text of an And or an Except, and records what it learns on the way.
func (w *worker) search(e *Expr) bool {
	open, seen := leads{{expr: e}}, map[identity]bool{e.id: true}
	for len(open) > 0 {
		at := heap.Pop(&open).(*lead)
		classes, _ := w.survey(at.expr)
		for _, class := range classes {
			next := w.deriveParts(at.expr, class.lowest())
			switch viable, known := w.known(next); {
			case viable:
				for ; at != nil; at = at.from {
					w.record(at.expr.id, true)
				}
				return true
			case !known && !seen[next.id]:
				seen[next.id] = true
				heap.Push(&open, &lead{next, at, at.depth + 1})
			}
		}
	}
	for id := range seen {
		w.record(id, false)
	}
	return false
}

func (w *worker) record(id identity, viable bool) {
	const entryBytes = 40
	w.keep(entryBytes)
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	w.table.viable[id] = viable
}
