package tokenizer

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// The settings of BERT, which other WordPiece models seldom change.
const (
	bertPrefix      = "##"
	bertLongestWord = 100
)

// wordPiece is BERT's model. It takes the longest token that a word starts
// with, and then the longest of those that continue a word. A word that cannot
// be spelt so becomes one unknown token.
type wordPiece struct {
	tokens      int    // how many are its own
	prefix      string // of the tokens that continue a word
	longestWord int    // in characters; a longer one is unknown

	trie       trie
	continuing int32 // the node of the prefix
	unknown    int32
}

func (m *wordPiece) index(v *vocab) (err error) {
	if m.unknown = v.unknown; m.unknown == none {
		return errors.New("a WordPiece vocabulary needs a token for unknown words, and this has none")
	}
	if m.trie, err = newTrie(v, m.tokens); err != nil {
		return err
	}
	m.continuing = m.trie.find(m.prefix)
	return nil
}

// wordFloor is no floor, since an unknown word may have any length.
func (m *wordPiece) wordFloor() floor { return floor{} }

func (m *wordPiece) forText(int) wordEncoder { return m }

func (m *wordPiece) appendWord(ids []int32, word string, limit int) (_ []int32, fits bool) {
	before := len(ids)
	known := len(word) <= m.longestWord || utf8.RuneCountInString(word) <= m.longestWord
	for node := trieRoot; known && word != ""; node = m.continuing {
		longest, longestID := 0, none
		for size, id := range m.trie.matches(node, word) {
			longest, longestID = size, id
		}
		ids, word, known = append(ids, longestID), word[longest:], longestID != none
	}
	if !known {
		ids = append(ids[:before], m.unknown)
	}
	return ids, len(ids) <= limit
}

// A wordJoiner decodes WordPiece's tokens. They do not say where the text had
// spaces, so each word gets one before it.
type wordJoiner struct {
	prefix  string
	cleanup bool // except those that start with one of clitics
}

func (t *Tokenizer) useJoiner(prefix string, cleanup bool) {
	t.joiner, t.prefixSpace = &wordJoiner{prefix: prefix, cleanup: cleanup}, true
}

var clitics = []string{".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}

func (j *wordJoiner) appendToken(dst []byte, token string) []byte {
	token, continues := strings.CutPrefix(token, j.prefix)
	if j.cleanup && !continues {
		continues = slices.ContainsFunc(clitics, func(c string) bool { return strings.HasPrefix(token, c) })
	}
	if !continues {
		dst = append(dst, ' ')
	}
	return append(dst, token...)
}
