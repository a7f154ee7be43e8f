package tokenizer

import (
	"unicode"
	"unicode/utf8"
)

// A class is a set of the character classes that the patterns use.
type class uint16

const (
	// Every character is exactly one of these four.
	letter class = 1 << iota // \p{L}
	number                   // \p{N}
	blank                    // \s
	other

	newline     // [\r\n]
	mark        // \p{M}
	punctuation // \p{P}
	sign        // \p{S}
	upper       // upperClass
	lower       // lowerClass
	asciiLetter
)

// commonClasses spares the searches of classify for the alphabets of Europe
// and the Middle East.
var commonClasses = func() (table [0x800]class) {
	for r := range table {
		if table[r] = classify(rune(r)); r < utf8.RuneSelf && table[r]&letter != 0 {
			table[r] |= asciiLetter
		}
	}
	return table
}()

func classify(r rune) class {
	switch {
	case unicode.IsLetter(r):
		if unicode.IsLower(r) {
			return letter | lower
		}
		if unicode.IsUpper(r) || unicode.IsTitle(r) {
			return letter | upper
		}
		return letter | upper | lower
	case r == '\r' || r == '\n':
		return blank | newline
	case unicode.IsSpace(r):
		return blank
	case unicode.IsMark(r):
		return other | mark | upper | lower
	case unicode.IsNumber(r):
		return number
	case unicode.IsPunct(r):
		return other | punctuation
	case unicode.IsSymbol(r):
		return other | sign
	}
	return other
}

func classOf(r rune) class {
	if int(r) < len(commonClasses) {
		return commonClasses[r]
	}
	return classify(r)
}

// classAt returns the class and size of the character at s[at], and zeros at the end.
func classAt(s string, at int) (class, int) {
	if at >= len(s) {
		return 0, 0
	}
	r, size := utf8.DecodeRuneInString(s[at:])
	return classOf(r), size
}

// run returns the end of the run of characters from s[at] that are in any of want.
func run(s string, at int, want class) int {
	for at < len(s) {
		c, size := commonClasses[s[at]], 1
		if s[at] >= utf8.RuneSelf {
			c, size = classAt(s, at)
		}
		if c&want == 0 {
			break
		}
		at += size
	}
	return at
}

// runUpTo is run from the start of s, for no more than most characters.
func runUpTo(s string, want class, most int) (end int) {
	for range most {
		c, size := classAt(s, end)
		if c&want == 0 {
			break
		}
		end += size
	}
	return end
}
