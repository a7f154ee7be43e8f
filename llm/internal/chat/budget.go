package chat

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// unlimited is the budget of a reply whose reasoning is not counted.
const unlimited = -1

// spend counts a token that the parser is about to read.
func (g *Guide) spend(id int32) {
	if g.reply.budget == unlimited {
		return
	}
	if g.parser.place == inThought {
		g.thought++
	}
	g.tail = append(g.tail, g.reply.vocabulary.Bytes(id)...)
	g.tail = slices.Delete(g.tail, 0, max(len(g.tail)-utf8.UTFMax, 0))
}

func (g *Guide) spent() bool { return g.reply.budget != unlimited && g.thought >= g.reply.budget }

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
