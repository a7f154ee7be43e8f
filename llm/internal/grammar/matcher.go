package grammar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Matcher is a place in a grammar. A copy of one goes on independently.
type Matcher struct {
	cache   *store
	rest    *Expr // what may still follow
	opening bool  // the next token that has text loses a leading space
}

// Start returns a matcher at the start of the text. opensText says that the decoder will take the space off the first
// token, if the tokenizer is one that does so.
func (g *Grammar) Start(opensText bool) *Matcher {
	return &Matcher{cache: g.cache, rest: g.root, opening: opensText && g.cache.vocabulary.dropsSpace}
}

// Allow writes the whole mask of the tokens that may come next: bit id%32 of mask[id/32]. After any of them the text can
// still be finished. The ends are among them if the text is complete. It is an engine.Guide's, and always restricts.
func (m *Matcher) Allow(mask []uint32) (restricted bool, err error) {
	if words := m.cache.vocabulary.words; len(mask) < words {
		return true, fmt.Errorf("the mask has %d words, and the vocabulary needs %d", len(mask), words)
	}
	allowed, err := m.cache.maskOf(m.rest, m.opening)
	if err != nil {
		return true, err
	}
	allowed.write(mask)
	return true, nil
}

// Take moves past a token, or fails if it is not allowed, and then stays where it was.
func (m *Matcher) Take(id int32) (err error) {
	defer catch(&err)
	v, a := m.cache.vocabulary, m.cache.automaton
	text, rest := v.text(id), nothing
	if text != "" {
		spelt := text
		if m.opening {
			spelt = strings.TrimPrefix(text, " ")
		}
		if rest, err = a.after(m.rest, spelt); err != nil {
			return err
		}
	}
	if m.rest.has(irregular) {
		if w := a.worker(maxSteps); slices.Contains(w.state(m.rest).tokens, id) {
			rest = Or(rest, w.derive(m.rest, firstToken+symbol(id)))
		}
	}
	switch {
	case rest != nothing:
		m.rest, m.opening = rest, m.opening && text == ""
	case !m.Complete() || !slices.Contains(v.ends, id):
		return fmt.Errorf("the grammar does not allow token %d (%q) here", id, text)
	}
	return nil
}

// TakeText moves past text that is given, such as the start of an answer that is continued.
func (m *Matcher) TakeText(text string) error {
	rest, err := m.cache.automaton.after(m.rest, text)
	switch {
	case err != nil:
		return err
	case rest == nothing:
		return errors.New("the given text does not fit the grammar")
	}
	m.rest, m.opening = rest, m.opening && text == ""
	return nil
}

// Complete reports whether the text so far is one of the grammar's.
func (m *Matcher) Complete() bool { return m.rest.nullable }
