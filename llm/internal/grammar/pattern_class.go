package grammar

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
)

// A class is the characters that a part of a pattern matches in each dialect: ECMAScript, Go and Python, which many
// validators are written in. A class is worked out in each, so that [\s\S] is every character whatever \s is.
type class [3]charSet

func everywhere(s charSet) class { return class{s, s, s} }

func (c class) not() class { return class{c[0].not(), c[1].not(), c[2].not()} }

// settle returns the characters that all dialects have or, if generous, that any has.
func (c class) settle(generous bool) charSet {
	switch {
	case slices.Equal(c[0], c[1]) && slices.Equal(c[0], c[2]):
		return c[0]
	case generous:
		return c[0].or(c[1]).or(c[2])
	}
	return c[0].and(c[1]).and(c[2])
}

// goClass returns a class in Go's syntax, or false.
func goClass(source string) (set charSet, ok bool) {
	re, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, false
	}
	switch re.Op {
	case syntax.OpAnyChar:
		return charSet{anyChar}, true
	case syntax.OpLiteral:
		return charSet{{re.Rune[0], re.Rune[0]}}, true
	}
	for pair := range slices.Chunk(re.Rune, 2) {
		set = append(set, Range{pair[0], pair[1]})
	}
	return set, true
}

// shorthands are the dot and the classes such as \d, by their letter.
var shorthands = sync.OnceValue(func() map[rune]class {
	classes := map[rune]class{}
	for letter, dialects := range map[rune][3]string{
		'd': {`\d`, `\d`, `\p{Nd}`},
		'w': {`\w`, `\w`, `[\pL\pN_]`},
		's': {`[\t-\r\pZ\x{FEFF}]`, `\s`, `[\t-\r\x1C-\x1F\x85\pZ]`},
		'.': {`[\n\r\x{2028}\x{2029}]`, `\n`, `\n`}, // what it leaves out
	} {
		var c class
		for i, source := range dialects {
			c[i], _ = goClass(source)
		}
		classes[letter], classes[unicode.ToUpper(letter)] = c, c.not()
	}
	return classes
})

// cased are the characters that have another case, in order.
var cased = sync.OnceValue(func() (runes []rune) {
	for r := range rune(unicode.CaseRanges[len(unicode.CaseRanges)-1].Hi + 1) {
		if unicode.SimpleFold(r) != r {
			runes = append(runes, r)
		}
	}
	return runes
})

// folded adds the other cases of a set's characters, under the flag i.
func (p *parser) folded(s charSet) charSet {
	if !p.flags.fold {
		return s
	}
	all, runes := slices.Clone(s), cased()
	for _, span := range s {
		i, _ := slices.BinarySearch(runes, span.Lo)
		for ; i < len(runes) && runes[i] <= span.Hi; i++ {
			for r := unicode.SimpleFold(runes[i]); r != runes[i]; r = unicode.SimpleFold(r) {
				all = append(all, Range{r, r})
			}
		}
	}
	p.handle(len(all))
	return newCharSet(all...)
}

func (p *parser) span(lo, hi rune) class { return everywhere(p.folded(charSet{{lo, hi}})) }

func (p *parser) handle(ranges int) {
	if p.ranges += ranges; p.ranges > maxRangesRead {
		tooManyRanges()
	}
}

func tooManyRanges() {
	refuse("the pattern is %w: its classes have more than %d ranges of characters", ErrLimit, maxPatternRanges)
}

type classKey struct {
	source string
	flags  flags
}

// kept returns one pointer for all classes that are written alike, so that each is spelt once.
func (p *parser) kept(source string, c class) *class {
	key := classKey{source, p.flags}
	if p.classes[key] == nil {
		p.classes[key] = &c
	}
	return p.classes[key]
}

// characters reads an atom that matches one character.
func (p *parser) characters() class {
	switch {
	case p.eat("["):
		return p.brackets()
	case !p.eat("."):
	case p.flags.dotAll:
		return everywhere(charSet{anyChar})
	default:
		return shorthands()['.']
	}
	if c, ok := p.namedClass(); ok {
		return c
	}
	r := p.literal()
	return p.span(r, r)
}

var posixClass = regexp.MustCompile(`^\[:(\^?)([a-z]+):\]`)

// brackets reads a class after its [.
func (p *parser) brackets() class {
	negated := p.eat("^")
	var c class
	add := func(more class) {
		for i := range c {
			p.handle(len(more[i]))
			c[i] = append(c[i], more[i]...)
		}
	}
	// A leading ] closes the class in ECMAScript and is a member in Go, which is meant if another is left over to close it.
	for member := strings.HasPrefix(p.rest, "]") && hasSpareBracket(p.rest[1:]); member || !p.eat("]"); member = false {
		if p.rest == "" {
			malformed("a [ is not closed")
		}
		if groups := p.match(posixClass); groups != nil {
			add(p.lookUp("[[:"+groups[2]+":]]", groups[0], groups[1] != ""))
			continue
		}
		if named, ok := p.namedClass(); ok {
			add(named)
			continue
		}
		lo := p.literal()
		hi := lo
		if len(p.rest) > 1 && p.rest[1] != ']' && p.eat("-") {
			if named, ok := p.namedClass(); ok { // as in [a-\d], where the dash is a member
				add(named)
				add(p.span('-', '-'))
			} else if hi = p.literal(); hi < lo {
				malformed("the range %q-%q is out of order", lo, hi)
			}
		}
		add(p.span(lo, hi))
	}
	for i := range c {
		c[i] = newCharSet(c[i]...)
	}
	if negated {
		return c.not()
	}
	return c
}

func hasSpareBracket(s string) bool {
	open := false
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '[':
			open = true
		case ']':
			return !open
		}
	}
	return false
}

var property = regexp.MustCompile(`^\\[pP](?:([A-Z])|\{(\^?)(?:(?:Script|sc|General_Category|gc)=)?([^}]*)\})`)

// namedClass reads an escape such as \d or \p{Greek}, if one is next.
func (p *parser) namedClass() (class, bool) {
	if len(p.rest) < 2 || p.rest[0] != '\\' {
		return class{}, false
	}
	letter := rune(p.rest[1])
	if strings.ContainsRune("dDwWsS", letter) {
		p.rest = p.rest[2:]
		c := shorthands()[letter]
		if letter == 'W' && p.flags.fold { // two characters outside ASCII fold to k and s
			c[1] = p.folded(c[1].not()).not()
		} else if letter == 'w' {
			c[1] = p.folded(c[1])
		}
		return c, true
	}
	groups := p.match(property)
	if groups == nil {
		return class{}, false
	}
	return p.lookUp(`\p{`+groups[1]+groups[3]+`}`, groups[0], (letter == 'P') != (groups[2] != "")), true
}

// lookUp returns the class that Go knows as source, and that the pattern wrote as written.
func (p *parser) lookUp(source, written string, negated bool) class {
	set, ok := goClass(source)
	if !ok {
		unsupported(fmt.Sprintf("the unknown class %.40q", written))
	}
	p.handle(3 * len(set))
	if set = p.folded(set); negated {
		set = set.not()
	}
	return everywhere(set)
}

var (
	hexEscape    = regexp.MustCompile(`^(?:[xu]\{([[:xdigit:]]{1,6})\}|x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|U([[:xdigit:]]{8}))`)
	lowSurrogate = regexp.MustCompile(`^\\u([dD][c-fC-F][[:xdigit:]]{2})`)
	octalEscape  = regexp.MustCompile(`^(?:0[0-7]{0,2}|[1-3][0-7]{2})`)
	control      = regexp.MustCompile(`^c([a-zA-Z])`)
)

// literal reads one character, which may be escaped.
func (p *parser) literal() rune {
	if !p.eat(`\`) {
		return p.char()
	}
	if p.rest == "" {
		malformed("it ends in a backslash")
	}
	if groups := p.match(hexEscape); groups != nil {
		r := codePoint(strings.Join(groups[1:], ""), 16)
		if 0xD800 <= r && r < 0xDC00 {
			if low := p.match(lowSurrogate); low != nil {
				return utf16.DecodeRune(r, codePoint(low[1], 16))
			}
		}
		return r
	}
	if groups := p.match(octalEscape); groups != nil {
		return codePoint(groups[0], 8)
	}
	if groups := p.match(control); groups != nil {
		return rune(groups[1][0] % 32)
	}
	r := p.char()
	switch i := strings.IndexRune("abfnrtv", r); {
	case i >= 0:
		return rune("\a\b\f\n\r\t\v"[i])
	case '1' <= r && r <= '9', r == 'k':
		unsupported("a backreference")
	case r <= unicode.MaxASCII && unicode.IsLetter(r):
		unsupported(`the escape \` + string(r))
	}
	return r
}

func codePoint(digits string, base int) rune {
	n, err := strconv.ParseInt(digits, base, 32)
	if err != nil || n > unicode.MaxRune {
		malformed("%s is past the last character", digits)
	}
	return rune(n)
}
