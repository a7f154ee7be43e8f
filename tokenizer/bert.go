package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// bertRules are the settings of BERT's normalizer, in the order in which they apply.
type bertRules struct{ clean, padIdeographs, stripAccents, lowercase bool }

// useBERTRules returns the most by which they can multiply a text's length.
func (t *Tokenizer) useBERTRules(rules bertRules) (growth int) {
	if rules.clean {
		t.normalizers = append(t.normalizers, normalizer{rewrite: cleanText})
	}
	if rules.padIdeographs {
		t.normalizers = append(t.normalizers, normalizer{rewrite: padIdeographs, shrink: 1})
	}
	if rules.stripAccents {
		t.normalizers = append(t.normalizers, unicodeForms["NFD"].normalizer(), normalizer{rewrite: stripAccents})
	}
	if rules.lowercase {
		t.normalizers = append(t.normalizers, lowercaser)
	}
	return 3 // as NFD does; no character is lengthened more by several rules
}

// bertSplitters cut words at white space, and around each punctuation mark.
var bertSplitters = []splitter{whitespaceSplitter, patternSplitter{pattern: punctuationMark}}

var punctuationMark = runMatcher(punctuators.has, false, 1)

var whitespaceSplitter = patternSplitter{pattern: runMatcher(unicode.IsSpace, false, maxWordBytes), behavior: removed}

// cleanText deletes bytes that form no character too.
func cleanText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case ' ' <= r && r <= '~':
			return r
		case controls.has(r):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

func padIdeographs(text string) string {
	var out strings.Builder
	done := 0
	for at, r := range text {
		if ideographs.has(r) {
			end := at + utf8.RuneLen(r)
			for _, part := range []string{text[done:at], " ", text[at:end], " "} {
				out.WriteString(part)
			}
			done = end
		}
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

func stripAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if accents.has(r) {
			return -1
		}
		return r
	}, text)
}

// lowercaser takes each character alone, so a Σ that ends a word becomes σ too.
// The Kelvin sign, of three bytes, becomes k.
var lowercaser = normalizer{shrink: 3, rewrite: func(text string) string {
	return strings.Map(lowerCase, strings.ReplaceAll(text, "İ", "i\u0307"))
}}

func lowerCase(r rune) rune {
	if r < utf8.RuneSelf {
		return unicode.ToLower(r)
	}
	i, _ := slices.BinarySearchFunc(capitals, r, func(run capitalRun, r rune) int { return int(run.last - r) })
	if i < len(capitals) && r >= capitals[i].first && (r-capitals[i].first)%capitals[i].stride == 0 {
		return r + capitals[i].distance
	}
	return r
}

// A capitalRun is capitals that lie at one distance from their small letters.
type capitalRun struct{ first, last, stride, distance rune }

// A runeSet lists where each run of members starts, and where it has ended.
// Hugging Face's steps each know their own version of Unicode, so package
// unicode cannot stand in for these.
type runeSet []rune

func (s runeSet) has(r rune) bool {
	if r < s[0] {
		return false
	}
	edgesPassed, _ := slices.BinarySearch(s, r+1)
	return edgesPassed%2 == 1
}
