package chat

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// banned returns the tokens that would finish one of the markers that a parser watches for, and break the rules with
// that or with what they go on to write.
func (r *Reply) banned(p *parser) []int32 {
	if len(p.watched) == 0 {
		return nil
	}
	type state struct {
		place   place
		pending string
	}
	key := state{p.place, p.in}
	if known, ok := r.bans.Load(key); ok {
		return known.([]int32)
	}
	var ids []int32
	for _, t := range r.finishers(p.watched, p.in) {
		// No matcher could be told of a part of a character.
		if !utf8.ValidString(unflagged(t.text)) && r.paths != nil || !r.survives(p.place, p.in+t.text) {
			ids = append(ids, t.id)
		}
	}
	r.bans.Store(key, ids)
	return ids
}

// finishers returns the tokens with which, after some pending text, there is a whole marker.
func (r *Reply) finishers(markers []string, pending string) []token {
	var tokens []token
	for id, marker := range r.specials {
		if slices.Contains(markers, marker) {
			tokens = append(tokens, token{id, marker})
		}
	}
	byLastByte := map[byte][]string{}
	for _, marker := range markers {
		// A head counts only at the very start of an answer.
		if !strings.HasPrefix(marker, specialFlag) && (!r.isCallHead(marker) || strings.HasPrefix(marker, pending)) {
			byLastByte[marker[len(marker)-1]] = append(byLastByte[marker[len(marker)-1]], marker)
		}
	}
	for last, markers := range byLastByte {
		shortest := len(slices.MinFunc(markers, func(a, b string) int { return len(a) - len(b) }))
		for _, t := range r.vocabulary.holding(last) {
			if len(pending)+len(t.text) < shortest {
				continue
			}
			if text := pending + t.text; slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(text, marker) }) {
				tokens = append(tokens, t)
			}
		}
	}
	return tokens
}

// survives reports whether a guide that stands in a place keeps to the rules through some text.
func (r *Reply) survives(from place, text string) bool {
	g := r.newGuide()
	g.begun = true
	g.parser.startAt(from)
	g.ways = nil // they are asked about the token apart from this
	g.parser.read(text)
	return g.err == nil
}
