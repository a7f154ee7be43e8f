package chat

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/llm/internal/grammar"
)

var errOffPath = errors.New("the answer has left the form that it is held to")

// A Guide keeps one answer to the rules. It is an engine.Guide.
//
// At the answer's opening it follows every path at once, until its parser tells which was taken. A thought and free text
// are held by no grammar, and only a token that would end them badly is banned.
type Guide struct {
	reply   *Reply
	parser  *parser
	ways    []way // none while the text is free
	settled bool  // one grammar holds the rest of the answer
	err     error

	taken   int
	thought int    // tokens of reasoning
	tail    []byte // the last bytes
	scratch []uint32
}

// A way is a place on a path.
type way struct {
	to place
	*grammar.Matcher
}

// NewGuide starts guiding an answer.
func (r *Reply) NewGuide() *Guide {
	g := r.newGuide()
	g.parser.startAt(r.start)
	return g
}

func (r *Reply) newGuide() *Guide {
	g := &Guide{reply: r}
	// Where calls are forbidden and text is free, the parser must still see them coming.
	g.parser = r.newParser(r.calls != nil && (!r.rules.NoCalls || !r.constrained()), g.moved)
	return g
}

// moved follows the parser to a place.
func (g *Guide) moved(to place) {
	r := g.reply
	if g.settled {
		return
	}
	switch {
	case to == atOpening && (r.constrained() || r.headed()):
		g.ways = nil
		for _, p := range r.paths {
			if p.to != inThought || g.mayThink() {
				g.join(p, g.parser.in)
			}
		}
	case to == inCalls && r.rules.NoCalls:
		g.ways = nil
	case to == inCalls && r.holdsCalls:
		g.settleOn(inCalls, g.parser.in)
	case to == inText && r.constrained():
		g.settleOn(inText, r.started+g.parser.in)
	default:
		g.ways = nil
		return
	}
	if len(g.ways) == 0 {
		g.err = errOffPath
	}
}

func (g *Guide) mayThink() bool {
	return !g.spent() && (g.parser.thoughts == 0 || !g.reply.constrained())
}

func (g *Guide) spent() bool { return g.reply.budget != unlimited && g.thought >= g.reply.budget }

// settleOn keeps the way to a place or, if it was not being followed, joins its path with what has been written of it.
func (g *Guide) settleOn(to place, written string) {
	g.settled = true
	g.ways = slices.DeleteFunc(g.ways, func(w way) bool { return w.to != to })
	for _, p := range g.reply.paths {
		if p.to == to && len(g.ways) == 0 {
			g.join(p, written)
		}
	}
}

// join starts following a path, if what has been written of it fits.
func (g *Guide) join(p path, written string) {
	m := p.grammar.Start(g.taken == 0 && !g.reply.continues && written == "")
	written = unflagged(written)
	if marker := tag.FindString(written); marker != "" && strings.HasPrefix(written, marker) && (p.to != inText || g.reply.started == "") {
		if id, ok := g.reply.vocabulary.marker(marker); ok {
			if m.Take(id) != nil {
				return
			}
			written = written[len(marker):]
		}
	}
	if written == "" || m.TakeText(written) == nil {
		g.ways = append(g.ways, way{p.to, m})
	}
}

// Take moves past a token.
func (g *Guide) Take(id int32) error {
	if len(g.ways) > 0 {
		var refusal error
		g.ways = slices.DeleteFunc(g.ways, func(w way) bool {
			refusal = w.Take(id)
			return refusal != nil
		})
		if len(g.ways) == 0 {
			g.err = refusal
		}
	}
	if g.settled || g.err != nil {
		return g.err
	}
	g.taken++
	if g.parser.place == inThought {
		g.thought++
	}
	if g.reply.budget != unlimited {
		g.tail = append(g.tail, g.reply.vocabulary.Bytes(id)...)
		g.tail = slices.Delete(g.tail, 0, max(len(g.tail)-utf8.UTFMax, 0))
	}
	g.parser.next(id)
	g.parser.out.take()
	return g.err
}

// Allow reports whether the next token is restricted, and if so writes the mask.
func (g *Guide) Allow(mask []uint32) (restricted bool, err error) {
	if g.err != nil {
		return false, g.err
	}
	if g.settled {
		return g.ways[0].Allow(mask)
	}
	r, p := g.reply, g.parser
	if p.place == inThought && g.spent() {
		clear(mask)
		return true, g.allowClosing(mask)
	}
	banned := r.banned(p)
	switch {
	case len(g.ways) > 0:
		clear(mask)
		for _, w := range g.ways {
			err = errors.Join(err, g.merge(mask, w.Matcher, func(have, allowed uint32) uint32 { return have | allowed }))
		}
	case p.place == inThought && r.constrained():
		allowAll(mask, r.vocabulary.Size())
		err = g.merge(mask, r.ends.Start(false), func(have, ends uint32) uint32 { return have &^ ends })
	case len(banned) > 0:
		allowAll(mask, r.vocabulary.Size())
	default:
		return false, nil
	}
	for _, id := range banned {
		if int(id/32) < len(mask) {
			mask[id/32] &^= 1 << (id % 32)
		}
	}
	return true, err
}

// merge combines a mask with a matcher's.
func (g *Guide) merge(mask []uint32, m *grammar.Matcher, combine func(have, other uint32) uint32) error {
	g.scratch = slices.Grow(g.scratch[:0], len(mask))[:len(mask)]
	_, err := m.Allow(g.scratch)
	for i, other := range g.scratch {
		mask[i] = combine(mask[i], other)
	}
	return err
}

func allowAll(mask []uint32, tokens int) {
	for i := range mask {
		mask[i] = 1<<min(max(tokens-32*i, 0), 32) - 1
	}
}

// allowClosing allows only the next step in ending a thought: the rest of a character, a line end, or the marker.
func (g *Guide) allowClosing(mask []uint32) error {
	v, f := g.reply.vocabulary, g.reply.thought
	allowed := g.continuations()
	if len(allowed) == 0 {
		rest, begun := strings.CutPrefix(f.close, g.parser.in)
		if !begun {
			rest = f.close
		}
		if f.padded && rest == f.close && !strings.HasSuffix(string(g.tail), "\n") {
			rest = "\n"
		}
		if id, ok := v.first(rest); ok {
			allowed = []int32{id}
		}
	}
	for _, id := range allowed {
		if int(id/32) < len(mask) {
			mask[id/32] |= 1 << (id % 32)
		}
	}
	if !slices.ContainsFunc(mask, func(word uint32) bool { return word != 0 }) {
		return errors.New("the model has no tokens with which to end its thought")
	}
	return nil
}

// continuations returns the tokens of one byte that carry on the last character, if that is unfinished.
func (g *Guide) continuations() (ids []int32) {
	start := len(g.tail) - 1
	for start > 0 && !utf8.RuneStart(g.tail[start]) {
		start--
	}
	if start < 0 || utf8.FullRune(g.tail[start:]) {
		return nil
	}
	for b, id := range g.reply.vocabulary.byteTokens() {
		if longer := append(slices.Clone(g.tail[start:]), b); !utf8.FullRune(longer) || utf8.Valid(longer) {
			ids = append(ids, id)
		}
	}
	return ids
}
