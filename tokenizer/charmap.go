package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// A charMap is SentencePiece's compiled normalizer, which is usually NFKC with
// some more rules for white space and controls. Its bytes are:
//
//	uint32    the size of the units in bytes
//	units     a double-array trie, from a text to where its replacement starts
//	the rest  the replacements, each closed by a zero byte
type charMap struct {
	units        []unit
	replacements string
	keepsASCII   bool // no visible ASCII character or space is replaced
}

// A unit is a node of the trie, or the value of one.
type unit uint32

const valueFlag = 1 << 31

func (u unit) follows(label byte) bool { return u&(valueFlag|0xFF) == unit(label) }
func (u unit) hasValue() bool          { return u&(1<<8) != 0 }

// offset leads by XOR from a node's place to that of its value, and on by a
// label to that of a child.
func (u unit) offset() uint32 {
	if u&(1<<9) != 0 {
		return uint32(u) >> 10 << 8
	}
	return uint32(u) >> 10
}

var errCharMap = errors.New("precompiled_charsmap is damaged or cut off; download or copy the tokenizer again")

// useCharMap returns the most by which the map can multiply a text's length.
// A model with the identity normalizer has an empty one.
func (t *Tokenizer) useCharMap(data []byte) (growth int, err error) {
	if len(data) == 0 {
		return 1, nil
	}
	m, err := parseCharMap(data)
	if err != nil {
		return 0, err
	}
	t.normalizers = append(t.normalizers, normalizer{rewrite: m.apply})
	return m.growth(), nil
}

func parseCharMap(data []byte) (*charMap, error) {
	if len(data) < 4 {
		return nil, errCharMap
	}
	size, data := binary.LittleEndian.Uint32(data), data[4:]
	if size == 0 || size%4 != 0 || uint64(size) >= uint64(len(data)) || data[len(data)-1] != 0 {
		return nil, errCharMap
	}
	m := &charMap{units: make([]unit, size/4), replacements: string(data[size:]), keepsASCII: true}
	for i := range m.units {
		m.units[i] = unit(binary.LittleEndian.Uint32(data[4*i:]))
		if u := m.units[i]; u&valueFlag != 0 && int(u&^valueFlag) >= len(m.replacements) {
			return nil, errCharMap
		}
	}
	for replacement := range strings.SplitSeq(m.replacements, "\x00") {
		if len(replacement) > maxReplacementBytes {
			return nil, overLimit("bytes in a replacement of precompiled_charsmap", len(replacement), maxReplacementBytes)
		}
	}
	for c := ' '; c <= '~'; c++ {
		if _, replaced := m.lookup(string(c)); replaced {
			m.keepsASCII = false
		}
	}
	return m, nil
}

func (m *charMap) growth() int {
	most := maxReplacementBytes / 2 // of any text but a single byte
	for b := range 256 {
		replacement, _ := m.lookup(string([]byte{byte(b)}))
		most = max(most, len(replacement))
	}
	return most
}

// lookup returns the replacement of the shortest start of text that has one.
func (m *charMap) lookup(text string) (replacement string, ok bool) {
	at, count := m.units[0].offset(), uint32(len(m.units))
	for i := 0; i < len(text) && text[i] != 0; i++ {
		if at ^= uint32(text[i]); at >= count || !m.units[at].follows(text[i]) {
			break
		}
		node := m.units[at]
		if at ^= node.offset(); node.hasValue() && at < count && m.units[at]&valueFlag != 0 {
			replacement, _, _ = strings.Cut(m.replacements[m.units[at]&^valueFlag:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

func (m *charMap) apply(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for parts := graphemes.FromString(text); text != ""; {
		kept := m.keptPrefix(text)
		out.WriteString(text[:kept])
		parts.SetText(text[kept:])
		parts.Next()
		m.writeGrapheme(&out, parts.Value())
		text = text[kept+len(parts.Value()):]
	}
	return out.String()
}

// keptPrefix returns the size of the visible ASCII that a text starts with, less
// its last character, to which a mark may belong.
func (m *charMap) keptPrefix(text string) int {
	size := 0
	for m.keepsASCII && size < len(text) && ' ' <= text[size] && text[size] <= '~' {
		size++
	}
	return max(size-1, 0)
}

// writeGrapheme follows Hugging Face, and not SentencePiece, which takes the
// longest match at each place. A short grapheme is replaced whole as soon as a
// start of it matches, and any other a character at a time.
func (m *charMap) writeGrapheme(out *strings.Builder, grapheme string) {
	const mostWhole = 5 // bytes
	if len(grapheme) <= mostWhole && utf8.RuneCountInString(grapheme) > 1 {
		if replacement, ok := m.lookup(grapheme); ok {
			out.WriteString(replacement)
			return
		}
	}
	for grapheme != "" {
		_, size := utf8.DecodeRuneInString(grapheme)
		replacement, ok := m.lookup(grapheme[:size])
		if !ok {
			replacement = grapheme[:size]
		}
		out.WriteString(replacement)
		grapheme = grapheme[size:]
	}
}
