package tokenizer

import (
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
	out.Grow(len(text))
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
	chars := orderMarks(f.decompose(text))
	if f.form != f.decomposed {
		chars = compose(chars)
	}
	return string(chars)
}

// decompose returns the parts of each character, with the marks still in their order in text.
func (f unicodeForm) decompose(text string) []byte {
	out := make([]byte, 0, len(text))
	for at, r := range text {
		switch parts := f.decomposed.PropertiesString(text[at:]).Decomposition(); {
		case parts != nil:
			out = append(out, parts...)
		case unicode.Is(unicode.Hangul, r): // these are computed, and in no table
			out = f.decomposed.AppendString(out, string(r))
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// leadingMark returns the combining class and size of text's first character.
// The class is 0 for a base character.
func leadingMark(text []byte) (class uint8, size int) {
	char := norm.NFD.Properties(text)
	return char.CCC(), char.Size()
}

// orderMarks sorts each run of a base character and its marks by class. It
// counts, so it keeps the order within a class and takes linear time.
func orderMarks(text []byte) []byte {
	out := make([]byte, 0, len(text))
	var places [256]int // by class: how many bytes it has in the run, then where its next mark goes
	var classes []uint8 // of the run
	for len(text) > 0 {
		end := 0
		for classes = classes[:0]; end < len(text); {
			class, size := leadingMark(text[end:])
			if class == 0 && end > 0 {
				break
			}
			if places[class] == 0 {
				classes = append(classes, class)
			}
			places[class] += size
			end += size
		}
		slices.Sort(classes)
		for _, class := range classes {
			places[class], out = len(out), out[:len(out)+places[class]]
		}
		for run := text[:end]; len(run) > 0; {
			class, size := leadingMark(run)
			places[class] += copy(out[places[class]:], run[:size])
			run = run[size:]
		}
		for _, class := range classes {
			places[class] = 0
		}
		text = text[end:]
	}
	return out
}

// compose joins each base character with what follows it, unless a mark of the
// same class or a higher one is in between. It overwrites text.
func compose(text []byte) []byte {
	out := text[:0]
	var pair, joined []byte
	var baseStart, baseEnd int // in out
	var lastClass uint8
	for len(text) > 0 {
		class, size := leadingMark(text)
		char := text[:size]
		text = text[size:]
		if size > 1 && baseEnd > 0 && (baseEnd == len(out) || lastClass < class) {
			pair = append(append(pair[:0], out[baseStart:baseEnd]...), char...)
			if joined = norm.NFC.Append(joined[:0], pair...); utf8.RuneCount(joined) == 1 {
				out, baseEnd = slices.Replace(out, baseStart, baseEnd, joined...), baseStart+len(joined)
				continue
			}
		}
		if out, lastClass = append(out, char...), class; class == 0 {
			baseStart, baseEnd = len(out)-size, len(out)
		}
	}
	return out
}
