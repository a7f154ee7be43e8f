package tokenizer

import (
	"slices"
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
	unmarked    // other, but no mark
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

// categoryClasses is indexed by the categories of categoryRuns. That table
// stands in for package unicode, whose version changes with Go's and would
// change token ids with it.
var categoryClasses = [16]class{
	other | unmarked, letter | lower, letter | upper, letter | upper | lower, other | mark | upper | lower,
	number, other | unmarked | punctuation, other | unmarked | sign, blank, blank | newline,
}

func classify(r rune) class {
	next, _ := slices.BinarySearch(categoryRuns[:], (r+1)<<4)
	return categoryClasses[categoryRuns[next-1]&15]
}

// isDigit is the test of the Digits step, which knows Unicode 17 where the
// patterns know 16.
func isDigit(r rune) bool {
	return classOf(r)&number != 0 || 0x11DE0 <= r && r <= 0x11DE9 || 0x16FF4 <= r && r <= 0x16FF6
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
