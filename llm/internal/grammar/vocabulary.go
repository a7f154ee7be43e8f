package grammar

import (
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft/weft/tokenizer"
)

// A vocabulary is a model's tokens, arranged for masks.
type vocabulary struct {
	words      int      // in a mask
	texts      []string // by id; empty for a token that text cannot allow
	present    []bool   // by id: Token can allow it
	ends       []int32
	longest    int // the bytes of the longest text
	dropsSpace bool

	groups []group // the widest alphabet first
	nodes  []node  // the tries of all groups
}

// A group is the tokens that are written in one alphabet and in no narrower one. Where a grammar allows any text in that
// alphabet, the whole group is allowed with no look at its tokens.
type group struct {
	alphabet *Expr // one character; nil for the tokens that no alphabet holds
	within   []int // the groups whose alphabets hold this one's
	first    byteSet
	from, to int32 // its trie in nodes

	bits     []uint32
	byLength []int32
	upTo     [deepest + 1]int // how many of byLength have at most so many characters
}

// A node is a byte of some tokens. A trie's nodes lie in the order of a depth-first walk.
type node struct {
	token   int32  // the one that ends here, or -1
	end     int32  // the index after its last descendant
	depth   uint16 // how many bytes come before
	b       byte
	longest uint8 // the most characters of any token through it, up to 255
}

// alphabets are those that strings and patterns tend to allow in full. None holds an earlier one.
var alphabets = func() []charSet {
	letters := charSet{{'A', 'Z'}, {'a', 'z'}}
	word := letters.or(charSet{{'0', '9'}, {'_', '_'}})
	spaced := letters.or(charSet{{' ', ' '}})
	plainASCII := charSet{{' ', '!'}, {'#', '['}, {']', '~'}} // what a JSON string holds without escapes
	// Most scripts, less the spaces and line ends that \S and the dot leave out.
	scripts := charSet{{0xC0, 0x167F}, {0x1681, 0x17FF}, {0x1E00, 0x1FFF}, {0x3001, 0xD7FF}}
	return []charSet{
		plainASCII.or(charSet{{0x80, unicode.MaxRune}}), plainASCII, spaced.or(scripts), letters.or(scripts),
		spaced, word.or(charSet{{'-', '/'}}), word, letters, {{'a', 'z'}},
	}
}()

func newVocabulary(tok *tokenizer.Tokenizer, size int, ends []int32) *vocabulary {
	known := max(0, min(size, tok.Size()))
	v := &vocabulary{words: (size + 31) / 32, texts: make([]string, known), present: make([]bool, known)}
	v.ends = slices.DeleteFunc(slices.Clone(ends), func(id int32) bool { return id < 0 || int(id) >= size })

	members := make([][]int32, len(alphabets)+1)
	sorter := sorter{}
	for id := range int32(known) {
		text := string(tok.Bytes(id))
		v.present[id] = text != ""
		special := tok.Decode([]int32{id}, tokenizer.DecodeOptions{SkipSpecial: true, Continue: true}) == ""
		if special || slices.Contains(v.ends, id) {
			continue
		}
		if text[0] == ' ' && !v.dropsSpace {
			v.dropsSpace = tok.Decode([]int32{id}, tokenizer.DecodeOptions{}) == text[1:]
		}
		v.texts[id], v.longest = text, max(v.longest, len(text))
		i := sorter.groupOf(text)
		members[i] = append(members[i], id)
	}

	v.groups = make([]group, len(members))
	for i, ids := range members {
		g := &v.groups[i]
		v.addTrie(g, ids)
		if i < len(alphabets) {
			g.alphabet = Chars(alphabets[i]...)
			v.addLengths(g, ids)
			for j, wider := range alphabets[:i] {
				if slices.Equal(wider.or(alphabets[i]), wider) {
					g.within = append(g.within, j)
				}
			}
		}
	}
	return v
}

// A sorter knows, as bits, the alphabets that hold each character that it has met.
type sorter map[rune]uint

// groupOf returns the last alphabet that holds a text, or len(alphabets).
func (s sorter) groupOf(text string) int {
	if !utf8.ValidString(text) {
		return len(alphabets)
	}
	holders := ^uint(0)
	for _, r := range text {
		set, met := s[r]
		if !met {
			for i, alphabet := range alphabets {
				if _, has := alphabet.covers(r, r); has {
					set |= 1 << i
				}
			}
			s[r] = set
		}
		holders &= set
	}
	if holders == 0 {
		return len(alphabets)
	}
	return bits.Len(holders) - 1
}

func (v *vocabulary) addTrie(g *group, ids []int32) {
	slices.SortFunc(ids, func(a, b int32) int { return strings.Compare(v.texts[a], v.texts[b]) })
	g.from = int32(len(v.nodes))
	var path []int // the nodes of the last token
	for _, id := range ids {
		text := v.texts[id]
		// A token's last byte always gets a new node, so two tokens with the same text are siblings.
		shared := 0
		for shared < min(len(path), len(text)-1) && v.nodes[path[shared]].b == text[shared] {
			shared++
		}
		path = path[:shared]
		for depth := shared; depth < len(text); depth++ {
			path = append(path, len(v.nodes))
			v.nodes = append(v.nodes, node{token: -1, depth: uint16(depth), b: text[depth]})
		}
		v.nodes[len(v.nodes)-1].token = id
		length := uint8(min(utf8.RuneCountInString(text), math.MaxUint8))
		for _, i := range path {
			v.nodes[i].end, v.nodes[i].longest = int32(len(v.nodes)), max(v.nodes[i].longest, length)
		}
		g.first.add(text[0])
	}
	g.to = int32(len(v.nodes))
}

func (v *vocabulary) addLengths(g *group, ids []int32) {
	g.bits = make([]uint32, v.words)
	setBits(g.bits, ids)
	var buckets [deepest + 2][]int32
	for _, id := range ids {
		length := min(utf8.RuneCountInString(v.texts[id]), deepest+1)
		buckets[length] = append(buckets[length], id)
	}
	for length, bucket := range buckets {
		slices.Sort(bucket)
		if g.byLength = append(g.byLength, bucket...); length <= deepest {
			g.upTo[length] = len(g.byLength)
		}
	}
}

func (v *vocabulary) has(id int32) bool { return id >= 0 && int(id) < len(v.present) && v.present[id] }

func (v *vocabulary) text(id int32) string {
	if !v.has(id) {
		return ""
	}
	return v.texts[id]
}
