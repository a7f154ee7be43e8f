package main

import (
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// The line editor of x/term edits one line of printable characters, each one column wide. So that it can edit any
// text, other characters go in as stand-ins, which are drawn as symbols and turned back at the end.
// The stand-ins are noncharacters, which Unicode reserves for such use.
const (
	firstControlStandIn = '\ufdd0' // for NUL; the other 31 control characters follow in order
	replacementStandIn  = '\ufffe' // for U+FFFD, which x/term takes for an incomplete key
	secondColumn        = '\uffff' // follows a character that is two columns wide, such as 世
)

// withStandIns returns what the editor is given for a character.
func withStandIns(r rune) string {
	switch kind := width.LookupRune(r).Kind(); {
	case r < ' ':
		return string(firstControlStandIn + r)
	case r == utf8.RuneError:
		return string(replacementStandIn)
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return string(r) + string(secondColumn)
	}
	return string(r)
}

// fromStandIn undoes withStandIns, as a function for strings.Map.
func fromStandIn(r rune) rune {
	switch {
	case r >= firstControlStandIn && r < firstControlStandIn+' ':
		return r - firstControlStandIn
	case r == replacementStandIn:
		return utf8.RuneError
	case r == secondColumn:
		return -1
	}
	return r
}

// symbolFor returns what is drawn for a character of the editor's, as a function for strings.Map.
func symbolFor(r rune) rune {
	switch original := fromStandIn(r); {
	case original == r || r == replacementStandIn || r == secondColumn:
		return original
	case original == '\n':
		return '↵'
	case original == '\t':
		return '→'
	default:
		return '␀' + original // Unicode's pictures of the control characters are in the same order
	}
}

// symbolWriter draws the editor's output, which comes in whole characters.
type symbolWriter struct{ screen io.Writer }

func (w symbolWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.screen, strings.Map(symbolFor, string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
