package tokenizer

import (
	"errors"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// unigram is SentencePiece's default model, which XLM-RoBERTa and T5 have. Of
// all the ways to cut a word into tokens, it takes the one whose scores have
// the highest sum.
type unigram struct {
	scores []float64 // by token

	vocab        *vocab
	trie         trie
	unknownScore float64 // of a character that is no token
}

func (m *unigram) index(v *vocab) (err error) {
	const unknownPenalty = 10
	if v.unknown == none || len(m.scores) == 0 {
		return errors.New("a Unigram vocabulary needs a token for unknown characters, and this has none")
	}
	m.vocab, m.unknownScore = v, slices.Min(m.scores)-unknownPenalty
	m.trie, err = newTrie(v, len(m.scores))
	return err
}

func (m *unigram) wordFloor() floor {
	if slices.Contains(m.vocab.fallback[:], none) {
		return floor{} // any number of unknown characters become one token
	}
	return floor{bytesPerToken: max(m.trie.longest, 1)}
}

func (m *unigram) forText(int) wordEncoder {
	return &lattice{unigram: m, sums: make([]float64, 1<<bits.Len(uint(max(m.trie.longest, utf8.UTFMax))))}
}

// A lattice finds the best cut of a word, from the best cuts of its beginnings.
type lattice struct {
	*unigram
	last []cut     // for each beginning, by its size: how its best cut ends
	sums []float64 // and that cut's score, in a ring that is longer than any token
}

// A cut is one more than a token's id, or minus the size of an unknown
// character, or 0 where nothing ends.
type cut int32

func (l *lattice) appendWord(ids []int32, word string, limit int) (_ []int32, fits bool) {
	l.fill(word)
	start, afterUnknown := len(ids), false
	for end := len(word); end > 0; { // the tokens come out backwards
		if len(ids) > limit {
			return ids, false
		}
		if id := int32(l.last[end]) - 1; id >= 0 {
			ids, end, afterUnknown = append(ids, id), end-len(l.vocab.tokens[id]), false
			continue
		}
		char, before := word[end+int(l.last[end]):end], len(ids)
		var known bool
		ids, known = l.vocab.appendFallback(ids, char)
		slices.Reverse(ids[before:])
		if !known && !afterUnknown {
			ids = append(ids, l.vocab.unknown)
		}
		end, afterUnknown = end-len(char), !known
	}
	slices.Reverse(ids[start:])
	return ids, len(ids) <= limit
}

func (l *lattice) fill(word string) {
	l.last = slices.Grow(l.last[:0], len(word)+1)[:len(word)+1]
	clear(l.last)
	l.sums[0] = 0
	for at := 0; at < len(word); {
		_, charSize := utf8.DecodeRuneInString(word[at:])
		sum, isToken := *l.sumAt(at), false
		for size, id := range l.trie.matches(trieRoot, word[at:]) {
			l.offer(at+size, cut(id+1), sum+l.scores[id])
			isToken = isToken || size == charSize
		}
		if !isToken {
			l.offer(at+charSize, cut(-charSize), sum+l.unknownScore)
		}
		at += charSize
	}
}

func (l *lattice) sumAt(end int) *float64 { return &l.sums[end&(len(l.sums)-1)] }

// offer keeps the first of equally good cuts, which ends in the longer token.
func (l *lattice) offer(end int, last cut, sum float64) {
	if best := l.sumAt(end); l.last[end] == 0 || sum > *best {
		l.last[end], *best = last, sum
	}
}
