package chat

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/tokenizer"
)

// specialFlag stands before a special token in the text that a parser reads. It is no valid UTF-8, so a model that spells
// out such a marker, in quoting a document say, has only written text.
const specialFlag = "\xff"

// A vocabulary is a tokenizer, and what this package looks up in it.
type vocabulary struct {
	*tokenizer.Tokenizer
	byteTokens func() map[byte]int32 // the tokens of one byte
	byByte     sync.Map              // of holding's results
}

// A token is an id and its text, as a parser reads it.
type token struct {
	id   int32
	text string
}

func newVocabulary(tok *tokenizer.Tokenizer) *vocabulary {
	v := &vocabulary{Tokenizer: tok}
	v.byteTokens = sync.OnceValue(func() map[byte]int32 {
		ids := map[byte]int32{}
		for id := range int32(tok.Size()) {
			if text := tok.Bytes(id); len(text) == 1 && !v.isSpecial(id) {
				ids[text[0]] = id
			}
		}
		return ids
	})
	return v
}

// whole returns the one token that is a text, if there is one.
func (v *vocabulary) whole(text string) (int32, bool) {
	id, ok := v.ID(text)
	return id, ok && string(v.Bytes(id)) == text
}

func (v *vocabulary) has(text string) bool {
	_, ok := v.ID(text)
	return ok
}

func (v *vocabulary) isSpecial(id int32) bool {
	return v.Decode([]int32{id}, tokenizer.DecodeOptions{SkipSpecial: true, Continue: true}) == ""
}

// first returns the longest token with which a marker, or the rest of one, begins.
func (v *vocabulary) first(text string) (int32, bool) {
	for end := len(text); end > 1; end-- {
		if id, ok := v.whole(text[:end]); ok {
			return id, true
		}
	}
	id, ok := v.byteTokens()[text[0]]
	return id, ok
}

// holding returns the tokens, special ones apart, in whose text there is a byte.
func (v *vocabulary) holding(b byte) []token {
	if known, ok := v.byByte.Load(b); ok {
		return known.([]token)
	}
	var tokens []token
	for id := range int32(v.Size()) {
		if text := v.Bytes(id); bytes.IndexByte(text, b) >= 0 && !v.isSpecial(id) {
			tokens = append(tokens, token{id, string(text)})
		}
	}
	v.byByte.Store(b, tokens)
	return tokens
}

// tag matches <tool_call>, <|"|> and [INST], but not the [i] of messages[i].
var tag = regexp.MustCompile(`<[^\s<>]+>|\[/?[A-Z_]{3,}\]`)

// markersOf returns the tokens that a template writes as tags, or that some format does. Other added tokens, such as
// Gemma's <table>, are words like any other.
func (v *vocabulary) markersOf(source string) []string {
	markers := append(tag.FindAllString(source, -1), resultOpen, resultClose)
	for _, f := range callFormats {
		markers = append(markers, f.markers()...)
	}
	for _, f := range thoughtFormats {
		markers = append(markers, f.markers()...)
	}
	slices.Sort(markers)
	return slices.DeleteFunc(slices.Compact(markers), func(marker string) bool { return marker == "" || !v.has(marker) })
}

// unflagged shows the special tokens in a parser's text as they are spelt.
func unflagged(text string) string { return strings.ReplaceAll(text, specialFlag, "") }
