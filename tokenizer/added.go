package tokenizer

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is matched whole, before the text is split into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized bool   `json:"normalized"`  // matched after the normalizers
	SingleWord bool   `json:"single_word"` // not matched inside a word
	LStrip     bool   `json:"lstrip"`      // swallows the white space before it
	RStrip     bool   `json:"rstrip"`      // swallows the white space after it

	piece bool // from a SentencePiece model, so Content is already normalized
}

func (t *Tokenizer) add(a addedToken) error {
	if len(a.Content) > maxAddedBytes {
		return overLimit(fmt.Sprintf("bytes in added token %d", a.ID), len(a.Content), maxAddedBytes)
	}
	if len(t.added) == maxAdded {
		return overLimit("added tokens", maxAdded+1, maxAdded)
	}
	k := kindAdded
	switch {
	case a.Special:
		k = kindSpecial
	case looksLikeMarker(a.Content):
		k = kindMarker
	}
	t.added = append(t.added, a)
	return t.put(int(a.ID), a.Content, k)
}

func (t *Tokenizer) indexAdded() error {
	size := 0
	for _, a := range t.added {
		set := &t.raw
		if a.Normalized {
			set = &t.normalized
			if !a.piece {
				a.Content, _ = normalize(t.normalizers, a.Content, nil)
			}
			if a.Content != t.tokens[a.ID] {
				t.respelt[a.ID] = strings.ReplaceAll(a.Content, space, " ")
			}
		}
		if size += len(a.Content); size > maxAdded*maxGrowth {
			return overLimit("bytes of added tokens", size, maxAdded*maxGrowth)
		}
		if a.Content != "" {
			set.sorted = append(set.sorted, a)
			set.starts[a.Content[0]] = true
		}
	}
	for _, set := range []*addedSet{&t.raw, &t.normalized} {
		slices.SortStableFunc(set.sorted, func(a, b addedToken) int { return strings.Compare(a.Content, b.Content) })
	}
	t.added = nil
	return nil
}

// An addedSet finds the leftmost, longest added token. A sorted list serves as
// its trie: the tokens that share a prefix are neighbours.
type addedSet struct {
	sorted []addedToken
	starts [256]bool
}

// next returns the first match at or after from, or nil.
func (s *addedSet) next(text string, from int) (at int, token *addedToken) {
	if len(s.sorted) == 0 {
		return 0, nil
	}
	for at = from; at < len(text); at++ {
		if s.starts[text[at]] {
			if token = s.longestPrefix(text[at:]); token != nil {
				return at, token
			}
		}
	}
	return 0, nil
}

func (s *addedSet) longestPrefix(text string) (longest *addedToken) {
	list := s.sorted
	for i := 0; i < len(text) && len(list) > 0; i++ {
		c := text[i]
		list = list[sort.Search(len(list), func(j int) bool { return list[j].Content[i] >= c }):]
		list = list[:sort.Search(len(list), func(j int) bool { return list[j].Content[i] > c })]
		if done := sort.Search(len(list), func(j int) bool { return len(list[j].Content) > i+1 }); done > 0 {
			longest, list = &list[0], list[done:]
		}
	}
	return longest
}

func insideWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWordRune(before) || isWordRune(after)
}

// isWordRune is Unicode's \w.
func isWordRune(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
