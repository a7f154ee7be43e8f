package schema

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weft/weft/llm/internal/grammar"
)

// A spelling is a way to write the characters of a string.
//
// Where a string's content matters, printable ASCII is written as it is and never as \uXXXX. All expressions of one
// spelling agree on that, so one can be taken from another with no disguise left over.
type spelling struct {
	quote rune          // the quotation mark, or zero if there are no escapes
	mark  *grammar.Expr // the same

	anyChar, anyText *grammar.Expr
	freeChar         *grammar.Expr // anyChar with all of its escapes, for where only their number matters
	beyondASCII      *grammar.Expr

	formats sync.Map // from a format's name to its expression
}

// A spelled is some texts, in whichever spelling is asked for.
type spelled func(*spelling) *grammar.Expr

func remember(texts spelled) spelled {
	known := map[*spelling]*grammar.Expr{}
	return func(sp *spelling) *grammar.Expr {
		if _, ok := known[sp]; !ok {
			known[sp] = texts(sp)
		}
		return known[sp]
	}
}

var (
	plain           = newSpelling(0)
	jsonSpelling    = newSpelling('"', grammar.Text(`\/`))
	pythonSpellings = []*spelling{newSpelling('"'), newSpelling('\'')}
)

const (
	del           = 0x7F // the first character after printable ASCII
	firstHigh     = 0xD800
	firstLow      = 0xDC00
	lastLow       = 0xDFFF
	firstPair     = 0x10000
	lastCharacter = unicode.MaxRune
)

func only(r rune) grammar.Range { return grammar.Range{Lo: r, Hi: r} }

func newSpelling(quote rune, moreEscapes ...*grammar.Expr) *spelling {
	sp := &spelling{quote: quote, mark: grammar.Text(string(quote))}
	sp.beyondASCII = sp.char(grammar.Range{Lo: del + 1, Hi: lastCharacter})
	sp.anyChar = sp.char(grammar.Range{Hi: lastCharacter})
	sp.anyText = repeat(sp.anyChar, 0, unlimited)
	sp.freeChar = sp.anyChar
	if quote != 0 {
		sp.freeChar = or(sp.anyChar, escaped(' ', del-1), or(moreEscapes...))
	}
	return sp
}

var shortEscapes = []struct {
	char rune
	text string
}{{'\b', `\b`}, {'\t', `\t`}, {'\n', `\n`}, {'\f', `\f`}, {'\r', `\r`}, {'\\', `\\`}}

// char writes one character of some ranges.
func (sp *spelling) char(ranges ...grammar.Range) *grammar.Expr {
	if sp.quote == 0 {
		return grammar.Chars(ranges...)
	}
	var raw []grammar.Range
	var ways []*grammar.Expr
	for _, r := range ranges {
		if r.Lo <= del+1 && r.Hi == lastCharacter && sp.beyondASCII != nil {
			ways, r.Hi = append(ways, sp.beyondASCII), del
		}
		for _, span := range [][2]rune{{' ', sp.quote - 1}, {sp.quote + 1, '\\' - 1}, {'\\' + 1, lastCharacter}} {
			if lo, hi := max(r.Lo, span[0]), min(r.Hi, span[1]); lo <= hi {
				raw = append(raw, grammar.Range{Lo: lo, Hi: hi})
			}
		}
		for _, e := range shortEscapes {
			if r.Lo <= e.char && e.char <= r.Hi {
				ways = append(ways, grammar.Text(e.text))
			}
		}
		if r.Lo <= sp.quote && sp.quote <= r.Hi {
			ways = append(ways, grammar.Text(`\`+string(sp.quote)))
		}
		ways = append(ways, escaped(r.Lo, min(r.Hi, ' '-1)), escaped(max(r.Lo, del), r.Hi))
	}
	return or(grammar.Chars(raw...), or(ways...))
}

// escaped writes a character from lo to hi as \uXXXX, or as a pair of those. Half of a pair is never allowed.
func escaped(lo, hi rune) *grammar.Expr {
	if lo > hi {
		return nil
	}
	single := or(units(lo, min(hi, firstHigh-1)), units(max(lo, lastLow+1), min(hi, firstPair-1)))
	if hi < firstPair {
		return single
	}
	loHigh, loLow := utf16.EncodeRune(max(lo, firstPair))
	hiHigh, hiLow := utf16.EncodeRune(hi)
	if loHigh == hiHigh {
		return or(single, seq(units(loHigh, loHigh), units(loLow, hiLow)))
	}
	return or(single,
		seq(units(loHigh, loHigh), units(loLow, lastLow)),
		seq(units(loHigh+1, hiHigh-1), units(firstLow, lastLow)),
		seq(units(hiHigh, hiHigh), units(firstLow, hiLow)))
}

func units(lo, hi rune) *grammar.Expr {
	if lo > hi {
		return nil
	}
	return seq(grammar.Text(`\u`), hexadecimal.between(fmt.Sprintf("%04x", lo), fmt.Sprintf("%04x", hi), false))
}

// char is sp.char, counted as work. A class such as \p{L} has hundreds of ranges, so each is spelt only once.
func (c *compiler) char(sp *spelling, ranges ...grammar.Range) *grammar.Expr {
	key := binary.AppendVarint([]byte("char "), int64(slices.Index(c.spellings, sp)))
	for _, r := range ranges {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(r.Lo)), int64(r.Hi))
	}
	c.spend(4 * len(ranges))
	return c.shared(string(key), func() *grammar.Expr {
		if !c.spend(30 * len(ranges)) {
			return noText
		}
		return sp.char(ranges...)
	})
}

// text writes exactly s.
func (c *compiler) text(sp *spelling, s string) *grammar.Expr {
	var parts []*grammar.Expr
	special := func(r rune) bool { return sp.quote != 0 && (r < ' ' || r >= del || r == sp.quote || r == '\\') }
	for i := strings.IndexFunc(s, special); i >= 0 && c.spend(4); i = strings.IndexFunc(s, special) {
		r, size := utf8.DecodeRuneInString(s[i:])
		parts, s = append(parts, grammar.Text(s[:i]), c.char(sp, only(r))), s[i+size:]
	}
	c.spend(1 + len(s)/16)
	return seq(append(parts, grammar.Text(s))...)
}
