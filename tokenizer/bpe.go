package tokenizer

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
	"unicode/utf8"
)

// bpe holds the rules that turn one word into tokens. The next pair to merge
// is the one of lowest rank, and the leftmost of those. Ranks come from a list
// of merges, or in a SentencePiece model from the score of the merged token.
type bpe struct {
	vocab  *vocab
	merges pairTable
	ranks  []int32 // by token, from its score; nil when merges is used

	rawBytes    bool // a word starts as bytes, not characters
	wholeWords  bool // ignore_merges: a word that is a token is that token
	fuseUnknown bool

	single    [256]int32    // the token that a byte, or an ASCII character, starts as
	joinSpace map[rune]bool // characters that some token has in front of a ▁
	longest   int           // the most bytes of a word that one token stands for
	window    int           // how many symbols of a long word are merged at once
}

const noMerge = math.MaxInt32

// scoreRank maps scores to ranks: the higher the score, the lower the rank.
func scoreRank(score float32) int32 {
	magnitude := min(int32(math.Float32bits(score)&math.MaxInt32), noMerge-1)
	if score > 0 {
		return -magnitude
	}
	return magnitude
}

// addMerge records the merge of the given rank; joined is scratch space.
func (m *bpe) addMerge(v *vocab, rank int, left, right []byte, joined *[]byte) error {
	*joined = append(append((*joined)[:0], left...), right...)
	l, okLeft := v.ids[string(left)]
	r, okRight := v.ids[string(right)]
	id, okJoined := v.ids[string(*joined)]
	if !okLeft || !okRight || !okJoined {
		return fmt.Errorf("merge %d, of %.40q and %.40q, needs a token that is not in the vocabulary", rank, left, right)
	}
	if len(left) > 0 && len(right) > 0 { // or one token could stand for any amount of text
		m.merges.put(l, r, int32(rank), id)
	}
	return nil
}

func (m *bpe) index(v *vocab) error {
	m.vocab = v
	for b := range 256 {
		m.single[b] = v.ordinary(string(rune(b)))
		if m.rawBytes {
			m.single[b] = v.ordinary(string(byteLetter[b]))
		}
	}
	m.longest = utf8.UTFMax // an unknown character
	for token := range v.ids {
		size := len(token)
		if m.rawBytes && size > m.longest {
			size = utf8.RuneCountInString(token)
		}
		m.longest = max(m.longest, size)
	}
	m.window = max(minWindow, tokensPerWindow*m.longest)
	m.merges.disable(func(id int32) bool { return v.kinds[id].reserved() })
	if m.rawBytes || v.ordinary(space) == none {
		return nil
	}
	m.joinSpace = map[rune]bool{}
	for _, token := range v.tokens {
		previous := rune(none)
		for _, r := range token {
			if r == '▁' && previous != rune(none) {
				m.joinSpace[previous] = true
			}
			previous = r
		}
	}
	return nil
}

// independentPrefix returns how much of a SentencePiece text can be merged
// without seeing the rest. Such a text arrives as one word, but no merge can
// cross a pair of characters that no token contains.
func (m *bpe) independentPrefix(text string) int {
	if m.joinSpace == nil {
		return len(text)
	}
	for at := 1; at < len(text); at += len(space) {
		i := strings.Index(text[at:], space)
		if i < 0 {
			break
		}
		at += i
		if before, _ := utf8.DecodeLastRuneInString(text[:at]); !m.joinSpace[before] {
			return at
		}
	}
	return len(text)
}

// A pairTable maps two token ids to their merge. It is the hottest lookup in
// Encode, and open addressing answers it from one cache line.
type pairTable struct {
	slots []pairSlot
	shift uint8
}

type pairSlot struct {
	key      uint64 // 0 in an empty slot
	rank, id int32
}

func newPairTable(n int) (pairTable, error) {
	if n > maxMerges {
		return pairTable{}, overLimit("merges", n, maxMerges)
	}
	width := bits.Len(uint(n + n/2 + 1))
	return pairTable{make([]pairSlot, 1<<width), uint8(64 - width)}, nil
}

// slot returns where the pair is or belongs, and its key.
func (p *pairTable) slot(left, right int32) (*pairSlot, uint64) {
	key := 1<<63 | uint64(uint32(left))<<32 | uint64(uint32(right))
	hash := key * pairSeed
	hash = (hash ^ hash>>32) * 0x9E3779B97F4A7C15
	for i := hash >> p.shift; ; i = (i + 1) & uint64(len(p.slots)-1) {
		if s := &p.slots[i]; s.key == key || s.key == 0 {
			return s, key
		}
	}
}

// pairSeed is random so that no file can be built to collide.
var pairSeed = rand.Uint64() | 1

func (p *pairTable) put(left, right, rank, id int32) {
	s, key := p.slot(left, right)
	*s = pairSlot{key, rank, id}
}

func (p *pairTable) get(left, right int32) (rank, id int32) {
	if s, _ := p.slot(left, right); s.key != 0 {
		return s.rank, s.id
	}
	return noMerge, none
}

func (p *pairTable) disable(result func(id int32) bool) {
	for i := range p.slots {
		if s := &p.slots[i]; s.key != 0 && result(s.id) {
			s.rank = noMerge
		}
	}
}
