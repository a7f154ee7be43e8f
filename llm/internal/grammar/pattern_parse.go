package grammar

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A term is a part of a parsed pattern.
type term struct {
	op       op
	class    *class
	subs     []*term
	min, max int
	looks    bool // it holds a lookahead
}

type op uint8

const (
	opClass op = iota
	opConcat
	opAlternate
	opRepeat
	opStart
	opEnd
	opAhead
	opNotAhead
)

func newTerm(op op, subs ...*term) *term {
	t := &term{op: op, subs: subs, looks: op == opAhead || op == opNotAhead}
	for _, sub := range subs {
		t.looks = t.looks || sub.looks
	}
	return t
}

// A parser reads a pattern. regexp/syntax cannot serve: it has no lookaheads, no counts above 1,000 and none of
// ECMAScript's escapes, and it forgets which characters of a class came from \s or \w.
type parser struct {
	rest    string
	depth   int
	flags   flags
	classes map[classKey]*class
	ranges  int // how many it has handled
}

type flags struct{ fold, dotAll, multiline bool }

func malformed(format string, args ...any) {
	refuse("the pattern is malformed: %s", fmt.Sprintf(format, args...))
}

func unsupported(what string) {
	refuse("the pattern has %s, which cannot be enforced: %w", what, errors.ErrUnsupported)
}

// parsePattern also returns how many ranges of characters it handled.
func parsePattern(source string) (t *term, ranges int) {
	if len(source) > maxPatternBytes {
		refuse("the pattern is %w: it has more than %d bytes", ErrLimit, maxPatternBytes)
	}
	if !utf8.ValidString(source) {
		malformed("it is not valid UTF-8")
	}
	p := parser{rest: source, classes: map[classKey]*class{}}
	t = p.alternatives()
	if p.rest != "" {
		malformed("a ) closes no group")
	}
	return t, p.ranges
}

func (p *parser) eat(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

// match reads what an anchored expression matches, and returns its groups, or nil.
func (p *parser) match(re *regexp.Regexp) []string {
	groups := re.FindStringSubmatch(p.rest)
	if groups != nil {
		p.rest = p.rest[len(groups[0]):]
	}
	return groups
}

func (p *parser) char() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return r
}

func (p *parser) alternatives() *term {
	subs := []*term{p.sequence()}
	for p.eat("|") {
		subs = append(subs, p.sequence())
	}
	return newTerm(opAlternate, subs...)
}

func (p *parser) sequence() *term {
	var subs []*term
	for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
		least, most, counted := p.quantifier()
		switch last := len(subs) - 1; {
		case counted && (last < 0 || subs[last].op == opRepeat):
			malformed("a quantifier has nothing to repeat")
		case counted:
			subs[last] = newTerm(opRepeat, subs[last])
			subs[last].min, subs[last].max = least, most
		case p.eat(`\Q`):
			var quoted string
			quoted, p.rest, _ = strings.Cut(p.rest, `\E`)
			for _, r := range quoted {
				subs = append(subs, &term{class: p.kept(regexp.QuoteMeta(string(r)), p.span(r, r))})
			}
		default:
			if t := p.atom(); t != nil {
				subs = append(subs, t)
			}
		}
	}
	return newTerm(opConcat, subs...)
}

var counts = regexp.MustCompile(`^\{(\d*)(,?)(\d*)\}`)

func (p *parser) quantifier() (least, most int, ok bool) {
	switch {
	case p.eat("*"):
		least, most = 0, Unbounded
	case p.eat("+"):
		least, most = 1, Unbounded
	case p.eat("?"):
		least, most = 0, 1
	case p.rest[0] != '{', strings.HasPrefix(p.rest, "{}"), strings.HasPrefix(p.rest, "{,}"):
		return 0, 0, false
	default:
		groups := p.match(counts)
		if groups == nil {
			return 0, 0, false // a plain brace
		}
		if groups[1] == "" {
			unsupported("a count with no minimum, on which dialects differ")
		}
		least, most = count(groups[1]), Unbounded
		if groups[2] == "" {
			most = least
		} else if groups[3] != "" {
			most = count(groups[3])
		}
		if most != Unbounded && most < least {
			malformed("the counts of %s are out of order", groups[0])
		}
	}
	if p.eat("+") {
		unsupported("a possessive quantifier")
	}
	p.eat("?") // a lazy quantifier matches the same texts
	return least, most, true
}

func count(digits string) int {
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		refuse("the pattern is %w: it has a count above %d", ErrLimit, endless)
	}
	return int(n)
}

// atom returns nil for a group that only sets flags.
func (p *parser) atom() *term {
	switch {
	case p.flags.multiline && (p.rest[0] == '^' || p.rest[0] == '$'):
		unsupported("an anchor under the flag m")
	case p.eat("^"), p.eat(`\A`):
		return newTerm(opStart)
	case p.eat("$"), p.eat(`\z`), p.eat(`\Z`):
		return newTerm(opEnd)
	case p.eat(`\b`), p.eat(`\B`):
		unsupported(`a word boundary (\b or \B)`)
	case p.eat("("):
		return p.group()
	}
	start := p.rest
	c := p.characters()
	return &term{class: p.kept(start[:len(start)-len(p.rest)], c)}
}

var (
	groupName  = regexp.MustCompile(`^\?P?<[\pL\pN_$]+>`)
	groupFlags = regexp.MustCompile(`^\?([a-zA-Z]*)(?:-([a-zA-Z]+))?([:)])`)
)

func (p *parser) group() *term {
	outer, op := p.flags, opConcat
	switch {
	case !strings.HasPrefix(p.rest, "?"), p.eat("?:"), p.match(groupName) != nil:
	case p.eat("?="):
		op = opAhead
	case p.eat("?!"):
		op = opNotAhead
	case p.eat("?<="), p.eat("?<!"):
		unsupported("a lookbehind")
	case p.eat("?P="):
		unsupported("a backreference")
	case p.eat("?>"):
		unsupported("an atomic group")
	default:
		groups := p.match(groupFlags)
		if groups == nil {
			unsupported(fmt.Sprintf("a group that begins %.3q", "("+p.rest))
		}
		p.setFlags(groups[1], true)
		p.setFlags(groups[2], false)
		if groups[3] == ")" {
			return nil
		}
	}
	if p.depth++; p.depth > maxPatternDepth {
		refuse("the pattern is %w: its groups nest more than %d deep", ErrLimit, maxPatternDepth)
	}
	body := p.alternatives()
	if !p.eat(")") {
		malformed("a group is not closed")
	}
	p.depth, p.flags = p.depth-1, outer
	return newTerm(op, body)
}

func (p *parser) setFlags(letters string, on bool) {
	for _, letter := range letters {
		switch letter {
		case 'i':
			p.flags.fold = on
		case 's':
			p.flags.dotAll = on
		case 'm':
			p.flags.multiline = on
		case 'U', 'u': // laziness and Unicode change nothing here
		default:
			unsupported("the flag " + string(letter))
		}
	}
}
