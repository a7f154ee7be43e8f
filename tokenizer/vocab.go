package tokenizer

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// kind says how a token is produced and decoded.
type kind uint8

const (
	kindMissing kind = iota // a gap in the ids
	kindNormal              // produced by the model
	kindByte                // "<0x0A>": one byte of a character outside the vocabulary
	kindAdded               // matched whole in any text
	kindMarker              // an added token that delimits turns although the file does not call it special
	kindSpecial             // a control token
	kindUnused              // padding: never produced, decodes to nothing
)

// reserved reports whether plain text must never produce the token.
func (k kind) reserved() bool { return k == kindSpecial || k == kindMarker }

type vocab struct {
	tokens []string
	kinds  []kind
	ids    map[string]int32

	// What becomes of a character that no token spells: its bytes' tokens if there
	// are those, or else the unknown token.
	byteFallback bool
	fallback     [256]int32 // "<0x00>" and so on
	unknown      int32
}

func newVocab(size int) (vocab, error) {
	if size > maxTokens {
		return vocab{}, overLimit("tokens", size, maxTokens)
	}
	return vocab{tokens: make([]string, 0, size), kinds: make([]kind, 0, size), ids: make(map[string]int32, size), unknown: none}, nil
}

func (v *vocab) put(id int, token string, k kind) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("token %.40q has id %d, outside the limit of 0 to %d", token, id, maxTokens-1)
	}
	if len(token) > maxTokenBytes {
		return overLimit(fmt.Sprintf("bytes in token %d", id), len(token), maxTokenBytes)
	}
	for len(v.tokens) <= id {
		v.tokens, v.kinds = append(v.tokens, ""), append(v.kinds, kindMissing)
	}
	v.tokens[id], v.kinds[id], v.ids[token] = token, k, int32(id)
	return nil
}

func (v *vocab) has(id int32) bool {
	return id >= 0 && int(id) < len(v.kinds) && v.kinds[id] != kindMissing
}

func (v *vocab) lookup(token string) int32 {
	if id, ok := v.ids[token]; ok {
		return id
	}
	return none
}

// ordinary looks up a token that plain text may produce.
func (v *vocab) ordinary(token string) int32 {
	if id, ok := v.ids[token]; ok && (v.kinds[id] == kindNormal || v.kinds[id] == kindAdded) {
		return id
	}
	return none
}

func (v *vocab) indexBytes() {
	for b := range v.fallback {
		v.fallback[b] = none
		if id := v.lookup(byteToken(byte(b))); v.byteFallback && id != none {
			v.fallback[b], v.kinds[id] = id, kindByte
		}
	}
}

// appendFallback writes a character as byte tokens, if there are all that it needs.
func (v *vocab) appendFallback(ids []int32, char string) ([]int32, bool) {
	for i := range len(char) {
		id := v.fallback[char[i]]
		if id == none {
			return ids[:len(ids)-i], false
		}
		ids = append(ids, id)
	}
	return ids, true
}

// space is how SentencePiece writes a space.
const space = "▁"

func byteToken(b byte) string { return fmt.Sprintf("<0x%02X>", b) }

func parseByteToken(token string) (byte, bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || token[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}

// Byte-level vocabularies spell each byte as a visible character: itself if it
// is one in Latin-1, else the next free character from U+0100.
var byteLetter, letterByte = func() (letters [256]rune, back map[rune]byte) {
	back = make(map[rune]byte, len(letters))
	free := rune(0x100)
	for b := range letters {
		letters[b] = rune(b)
		if b <= ' ' || 0x7F <= b && b <= 0xA0 || b == 0xAD {
			letters[b] = free
			free++
		}
		back[letters[b]] = byte(b)
	}
	return letters, back
}()

// appendSpelling appends text in the byte alphabet.
func appendSpelling(dst []byte, text string) []byte {
	for i := range len(text) {
		dst = utf8.AppendRune(dst, byteLetter[text[i]])
	}
	return dst
}

// appendUnspelt undoes appendSpelling. A token with a character outside the
// alphabet stands for itself.
func appendUnspelt(dst []byte, token string) []byte {
	start := len(dst)
	for _, r := range token {
		b, ok := byte(r), '!' <= r && r <= '~'
		if !ok {
			if b, ok = letterByte[r]; !ok {
				return append(dst[:start], token...)
			}
		}
		dst = append(dst, b)
	}
	return dst
}
