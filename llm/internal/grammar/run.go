package grammar

import "slices"

// A run says how far a state allows any text in some alphabet.
type run struct {
	length int  // every text of up to so many characters fits, and none passes an exit
	exact  bool // no longer one fits
}

const (
	deepest   = 24 // the longest run that is measured; few tokens have more characters
	maxSpread = 96 // the most states that are visited to measure one
)

var endlessRun = run{endless, true}

// settled reports whether a narrower alphabet would do no better.
func (r run) settled() bool { return r.exact || r.length == deepest }

// run measures a run, by following all the alphabet's characters from s, one length at a time.
func (w *worker) run(s *state, alphabet *Expr, head bool) run {
	if !alphabet.first.without(s.expr.first).isEmpty() {
		return run{}
	}
	if w.avoidsOnlyFew(s.expr, alphabet, head) {
		return endlessRun
	}
	met := append(make([]*state, 0, 32), s)
	looped := false
	var next []*state
	for length, from := 0, 0; ; length++ {
		next = next[:0]
		for _, s := range met[from:] {
			next = w.follow(s, alphabet, next)
		}
		if slices.Contains(next, dead) {
			return run{length, len(next) == 1 && !looped}
		}
		from = len(met)
		for _, s := range next {
			switch {
			case head && s.final:
				return run{length: length + 1}
			case slices.Contains(met[:from], s):
				looped = true
			default:
				met = append(met, s)
			}
		}
		switch {
		case from == len(met):
			return endlessRun
		case length+1 == deepest, len(met) > maxSpread:
			return run{length: length + 1}
		}
	}
}

// avoidsOnlyFew reports whether e allows an endless run, bar a finite set of texts, as a key that must differ from the
// named ones does. Such a set cannot cut a run short, so there is no need to follow its every text.
func (w *worker) avoidsOnlyFew(e, alphabet *Expr, head bool) bool {
	tail := empty
	if e.kind == kindSeq {
		e, tail = e.a, e.b
	}
	return e.kind == kindExcept && e.b.longest < endless &&
		w.run(w.state(e.a), alphabet, false) == endlessRun && w.run(w.state(seq(e.a, tail)), alphabet, head) == endlessRun
}

// follow adds to ends the states that s reaches by the characters of an expression that Chars made.
func (w *worker) follow(s *state, chars *Expr, ends []*state) []*state {
	w.spend(1)
	switch {
	case chars == empty, s == dead:
		if !slices.Contains(ends, s) {
			ends = append(ends, s)
		}
	case chars.kind == kindOr:
		for _, part := range chars.parts {
			ends = w.follow(s, part, ends)
		}
	default:
		rest := empty
		if chars.kind == kindSeq {
			rest = chars.b
		}
		var followed byteSet // of classes
		for b := range chars.first.all() {
			if class := s.class[b]; !followed.has(class) {
				followed.add(class)
				ends = w.follow(w.step(s, b), rest, ends)
			}
		}
	}
	return ends
}
