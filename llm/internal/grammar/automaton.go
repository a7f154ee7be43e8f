package grammar

import (
	"sync"
	"sync/atomic"
)

// A state is an expression with what has been worked out about it. Every part of the expression matches something, so no
// state but dead is a dead end.
//
// The pointers are filled in on first use, with no lock: goroutines that race store equal results.
type state struct {
	expr   *Expr
	final  bool                    // expr.nullable, close at hand
	class  [256]uint8              // bytes of one class lead to the same state; class 0 leads to dead
	next   []atomic.Pointer[state] // by class
	tokens []int32                 // those that Token allows here

	mask    atomic.Pointer[mask]  // for a matcher that is here
	opening atomic.Pointer[state] // what to take the mask of, if the decoder will drop a space
	whole   atomic.Pointer[fit]   // for expr as all that is left of a text
	head    atomic.Pointer[fit]   // for expr with more to follow
}

var dead = &state{expr: nothing}

// A table holds the states that have been met. All of it can be worked out again, so a full one is simply replaced.
type table struct {
	bytes atomic.Int64

	mu     sync.RWMutex
	states map[identity]*state
	viable map[identity]bool // whether an And or an Except matches anything
}

func newTable() *table {
	return &table{states: map[identity]*state{nothing.id: dead}, viable: map[identity]bool{}}
}

func (t *table) find(e *Expr) *state {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.states[e.id]
}

// An automaton is the table in use. Matchers hold expressions, not states, so they never keep an old table alive.
type automaton struct {
	table atomic.Pointer[table]
	limit int64 // in bytes
}

func newAutomaton() *automaton {
	a := &automaton{limit: maxTableBytes}
	a.table.Store(newTable())
	return a
}

func (a *automaton) current() *table {
	t := a.table.Load()
	if t.bytes.Load() > a.limit {
		a.table.CompareAndSwap(t, newTable())
		return a.table.Load()
	}
	return t
}

// A worker does one job on one table, within a number of steps.
type worker struct {
	table        *table
	steps, limit int
}

func (a *automaton) worker(limit int) *worker { return &worker{table: a.current(), limit: limit} }

func (w *worker) spend(steps int) {
	if w.steps += steps; w.steps > w.limit {
		refuse("the grammar is %w: it needs more than %d steps of work at once", ErrLimit, w.limit)
	}
}

func (w *worker) keep(bytes int) { w.table.bytes.Add(int64(bytes)) }

// state returns the state of an expression that has been compiled or derived.
func (w *worker) state(e *Expr) *state {
	if s := w.table.find(e); s != nil {
		return s
	}
	w.spend(stepsPerState)
	classes, tokens := w.survey(e)
	s := &state{expr: e, final: e.nullable, tokens: tokens, next: make([]atomic.Pointer[state], 1+len(classes))}
	for i, class := range classes {
		for b := range class.all() {
			s.class[b] = uint8(1 + i) // UTF-8 has fewer than 255 bytes
		}
	}

	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if earlier := w.table.states[e.id]; earlier != nil {
		return earlier
	}
	w.table.states[e.id] = s
	const stateBytes = 400
	w.keep(stateBytes + 8*len(s.next) + 4*len(tokens))
	return s
}

// step returns the state after a byte.
func (w *worker) step(s *state, b byte) *state {
	class := s.class[b]
	if class == 0 {
		return dead
	}
	next := s.next[class].Load()
	if next == nil {
		next = w.state(w.derive(s.expr, symbol(b)))
		s.next[class].Store(next)
	}
	return next
}

// after returns what may follow a text in e.
func (a *automaton) after(e *Expr, text string) (rest *Expr, err error) {
	defer catch(&err)
	w := a.worker(maxSteps + stepsPerByte*min(len(text), 1<<24))
	s := w.state(e)
	for i := 0; i < len(text) && s != dead; i++ {
		if t := a.current(); t != w.table {
			w.table = t
			s = w.state(s.expr)
		}
		s = w.step(s, text[i])
	}
	return s.expr, nil
}
