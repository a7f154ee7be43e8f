package grammar

// An Examiner answers questions about regular expressions. They share its states and one allowance of work, past which
// they fail with ErrLimit, so that asking many is no way to take long. The zero value is ready for use.
type Examiner struct {
	worker *worker
	pruned map[identity]*Expr
}

// IsEmpty reports whether an expression matches nothing.
func (x *Examiner) IsEmpty(e *Expr) (empty bool, err error) {
	defer catch(&err)
	return x.prune(e) == nothing, nil
}

// Matches reports whether an expression matches the whole of a text.
func (x *Examiner) Matches(e *Expr, text string) (matches bool, err error) {
	defer catch(&err)
	e = x.prune(e)
	s := x.worker.state(e)
	for i := range len(text) {
		s = x.worker.step(s, text[i])
	}
	return s.final, nil
}

func (x *Examiner) prune(e *Expr) *Expr {
	if e.has(irregular) {
		panic(refusal{errIrregular})
	}
	if x.worker == nil {
		x.worker, x.pruned = newAutomaton().worker(2*maxSteps), map[identity]*Expr{}
	}
	return x.worker.prune(e, x.pruned)
}
