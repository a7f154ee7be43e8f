package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// unicode9 is the characters that Hugging Face's normalizers know. They leave
// later ones alone, and so models were trained on those unchanged.
var unicode9 = rangetable.Assigned("9.0.0")

// A unicodeForm is one of Unicode's normalization forms.
type unicodeForm struct{ form, decomposed norm.Form }

var unicodeForms = map[string]unicodeForm{
	"NFC": {norm.NFC, norm.NFD}, "NFD": {norm.NFD, norm.NFD},
	"NFKC": {norm.NFKC, norm.NFKD}, "NFKD": {norm.NFKD, norm.NFKD},
}

func (f unicodeForm) normalizer() normalizer {
	// A bold 𝐀 of four bytes becomes A. Composition gains less: three Hangul
	// letters, or a Greek one with its marks, become one character.
	return normalizer{rewrite: f.apply, shrink: 4}
}

func (f unicodeForm) apply(text string) string {
	if f.form.QuickSpanString(text) == len(text) {
		return text
	}
	var out strings.Builder
	for text != "" {
		end := strings.IndexFunc(text, func(r rune) bool {
			return r >= utf8.RuneSelf && (r == utf8.RuneError || !unicode.Is(unicode9, r))
		})
		if end < 0 {
			end = len(text)
		}
		_, size := utf8.DecodeRuneInString(text[end:])
		out.WriteString(f.applyToKnown(text[:end]))
		out.WriteString(text[end : end+size])
		text = text[end+size:]
	}
	return out.String()
}

func (f unicodeForm) applyToKnown(text string) string {
	out := f.form.String(text)
	if !strings.Contains(out, norm.GraphemeJoiner) {
		return out
	}
	// Package norm puts a joiner after every 30 marks in a row, which the
	// standard forms do not. Such a text is normalized a character at a time.
	chars := f.decompose(text)
	if f.form != f.decomposed {
		chars = compose(chars)
	}
	var b strings.Builder
	for _, c := range chars {
		b.WriteRune(c.r)
	}
	return b.String()
}

type rankedRune struct {
	r     rune
	order uint8 // the canonical combining class; 0 for a base character
}

func (f unicodeForm) decompose(text string) (chars []rankedRune) {
	for _, whole := range text {
		for _, r := range f.decomposed.String(string(whole)) {
			chars = append(chars, rankedRune{r, f.decomposed.PropertiesString(string(r)).CCC()})
		}
	}
	for start := 0; start < len(chars); start++ {
		end := start
		for end < len(chars) && chars[end].order != 0 {
			end++
		}
		slices.SortStableFunc(chars[start:end], func(a, b rankedRune) int { return cmp.Compare(a.order, b.order) })
		start = end
	}
	return chars
}

func compose(chars []rankedRune) []rankedRune {
	out, base := chars[:0], -1
	for _, c := range chars {
		if last := len(out) - 1; base >= 0 && (base == last || out[last].order < c.order) {
			pair := norm.NFC.String(string([]rune{out[base].r, c.r}))
			if r, size := utf8.DecodeRuneInString(pair); size == len(pair) {
				out[base].r = r
				continue
			}
		}
		if c.order == 0 {
			base = len(out)
		}
		out = append(out, c)
	}
	return out
}
