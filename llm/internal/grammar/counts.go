package grammar

// A count makes a new state of every place in a text. This file finds where a count is too far off to matter.

// loosen returns e without its counts above limit, so with more texts. If e has no And or Except, the two cannot be told
// apart within limit-1 bytes.
func (w *worker) loosen(e *Expr, limit int, done map[identity]*Expr) *Expr {
	if int(e.count) <= limit {
		return e
	}
	if done[e.id] != nil {
		return done[e.id]
	}
	w.spend(2 + len(e.parts))
	var loose *Expr
	switch {
	case e.kind == kindExcept:
		loose = difference(w.loosen(e.a, limit, done), e.b)
	case e.kind == kindRepeat && max(e.min, e.max) > limit:
		loose = Repeat(w.loosen(e.a, limit, done), min(e.min, limit), Unbounded)
	default:
		loose = e.rebuilt(func(child *Expr) *Expr { return w.loosen(child, limit, done) })
	}
	done[e.id] = loose
	return loose
}

// nearby returns an expression that cannot be told from e within so many bytes, and that more places are likely to share.
func (w *worker) nearby(e *Expr, bytes int) *Expr {
	switch {
	case !e.has(boolean):
		return w.loosen(e, bytes+1, map[identity]*Expr{})
	case e.kind == kindSeq && e.a.kind == kindAnd:
		return seq(w.nearby(e.a, bytes), e.b)
	case e.kind != kindAnd || len(e.parts) != 2:
		return e
	}
	// A pattern with a greatest length is the pattern alone, while there is room to finish it after any token.
	for i, length := range e.parts {
		pattern := e.parts[1-i]
		if length.kind != kindRepeat || length.min > 0 || length.max != Unbounded && length.max < bytes || pattern.has(boolean) {
			continue
		}
		needs := w.toFinish(pattern, Repeat(length.a, 0, Unbounded), map[identity]int64{})
		if needs < endless && (length.max == Unbounded || needs <= int64(length.max-bytes)) {
			return w.nearby(pattern, bytes)
		}
	}
	return e
}

// toFinish returns a number of bytes within which e can be finished from any place in it. That is at least endless unless
// all texts of e are plainly among those of star, which is something repeated any number of times.
func (w *worker) toFinish(e, star *Expr, done map[identity]int64) int64 {
	if bytes, ok := done[e.id]; ok {
		return bytes
	}
	w.spend(1)
	const longestChar = 12 // a pair of JSON's escapes
	var bytes int64
	switch {
	case (e.longest <= longestChar || e.kind == kindText) && w.unlessEmpty(difference(e, star)) == nothing:
		bytes = int64(e.longest)
	case e.kind == kindSeq:
		bytes = max(w.toFinish(e.a, star, done)+int64(e.b.shortest), w.toFinish(e.b, star, done))
	case e.kind == kindRepeat:
		bytes = w.toFinish(e.a, star, done) + int64(e.shortest)
	case e.kind == kindOr:
		for _, part := range e.parts {
			bytes = max(bytes, w.toFinish(part, star, done))
		}
	default:
		bytes = endless
	}
	done[e.id] = bytes
	return bytes
}
