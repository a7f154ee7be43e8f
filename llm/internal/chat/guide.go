package chat

import (
	"errors"
	"slices"
	"strings"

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

	begun   bool   // it has taken a token
	thought int    // tokens of reasoning, if there is a budget
	tail    []byte // the last bytes, likewise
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
	m := p.grammar.Start(!g.begun && !g.reply.continues && written == "")
	written = unflagged(written)
	// A path's grammar takes its first marker as a token, where the vocabulary has one, and not as text.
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
	g.begun = true
	g.spend(id)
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
