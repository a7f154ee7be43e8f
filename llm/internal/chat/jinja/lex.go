package jinja

import (
	"regexp"
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	tokenEOF    tokenKind = iota
	tokenText             // between tags
	tokenSymbol           // an operator, or a tag's delimiter without its - or +
	tokenName
	tokenString
	tokenNumber
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart = regexp.MustCompile(`\{[{%#]`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`)
	rawEnd   = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	word     = regexp.MustCompile(`^(?:([\pL_][\pL\pN_]*)|(\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?)|\*\*|//|[=!<>]=|[-+*/%~<>=.,:|()\[\]{}])`)
)

type lexer struct {
	rest      string
	line      int
	lineStart bool // rest begins a line
	tokens    []token
}

func lex(source string) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := &lexer{rest: strings.TrimSuffix(source, "\n"), line: 1, lineStart: true}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			l.emit(tokenText, l.take(len(l.rest)))
			return append(l.tokens, token{tokenEOF, "the end of the template", l.line})
		}
		opener := l.textAndOpener(at[0])
		switch raw := rawStart.FindString(l.rest); {
		case opener == "{#":
			l.skipTo("#}")
		case opener == "{%" && raw != "":
			l.raw(len(raw))
		default:
			l.tag(opener)
		}
	}
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	if l.rest = l.rest[n:]; n > 0 {
		l.line, l.lineStart = l.line+strings.Count(taken, "\n"), taken[n-1] == '\n'
	}
	return taken
}

func (l *lexer) emit(kind tokenKind, text string) {
	if text != "" || kind == tokenString {
		l.tokens = append(l.tokens, token{kind, text, l.line})
	}
}

func (l *lexer) skipSpace() { l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// textAndOpener emits the n bytes before a tag, trimmed as the tag asks, and
// consumes the tag's opener.
func (l *lexer) textAndOpener(n int) string {
	lineStart := l.lineStart
	text, opener := l.take(n), l.take(2)
	lastLine := strings.LastIndexByte(text, '\n') + 1
	switch {
	case strings.HasPrefix(l.rest, "-"):
		l.take(1)
		text = strings.TrimRightFunc(text, isSpace)
	case strings.HasPrefix(l.rest, "+"):
		l.take(1)
	case opener != "{{" && (lastLine > 0 || lineStart) && strings.TrimFunc(text[lastLine:], isSpace) == "":
		text = text[:lastLine]
	}
	l.emit(tokenText, text)
	return opener
}

// close consumes closer, and the space that it trims, if that comes next.
func (l *lexer) close(closer string) bool {
	switch {
	case strings.HasPrefix(l.rest, "-"+closer):
		l.take(3)
		l.skipSpace()
	case strings.HasPrefix(l.rest, "+"+closer) && closer != "}}":
		l.take(3)
	case strings.HasPrefix(l.rest, closer+"\n") && closer != "}}":
		l.take(3)
	case strings.HasPrefix(l.rest, closer):
		l.take(2)
	default:
		return false
	}
	return true
}

func (l *lexer) skipTo(closer string) {
	end := strings.Index(l.rest, closer)
	if end < 0 {
		panic(faultAt(l.line, "a tag is not closed with %s", closer))
	}
	if l.take(max(0, end-1)); !l.close(closer) {
		l.take(1)
		l.close(closer)
	}
}

func (l *lexer) raw(tagSize int) {
	l.take(tagSize)
	at := rawEnd.FindStringIndex(l.rest)
	if at == nil {
		panic(faultAt(l.line, "raw has no endraw"))
	}
	l.textAndOpener(at[0])
	l.skipTo("%}")
}

func (l *lexer) tag(opener string) {
	closer := map[string]string{"{{": "}}", "{%": "%}"}[opener]
	l.emit(tokenSymbol, opener)
	for braces := 0; ; {
		if l.skipSpace(); braces <= 0 && l.close(closer) {
			l.emit(tokenSymbol, closer)
			return
		}
		if strings.HasPrefix(l.rest, `"`) || strings.HasPrefix(l.rest, "'") {
			l.emit(tokenString, l.quoted())
			continue
		}
		match := word.FindStringSubmatch(l.rest[:min(len(l.rest), maxName+8)])
		kind := tokenSymbol
		switch {
		case l.rest == "":
			panic(faultAt(l.line, "a tag is not closed with %s", closer))
		case match == nil:
			panic(faultAt(l.line, "unexpected %.1q", l.rest))
		case len(match[0]) > maxName:
			panic(faultAt(l.line, "a name exceeds the limit of %d bytes", maxName))
		case match[1] != "":
			kind = tokenName
		case match[2] != "":
			kind = tokenNumber
		}
		braces += map[string]int{"{": 1, "}": -1}[match[0]]
		l.emit(kind, l.take(len(match[0])))
	}
}

// quoted consumes a string literal, with Python's escapes.
func (l *lexer) quoted() string {
	var out strings.Builder
	for rest := l.rest[1:]; rest != ""; {
		switch {
		case rest[0] == l.rest[0]:
			l.take(len(l.rest) - len(rest) + 1)
			return out.String()
		case rest[0] != '\\' || len(rest) == 1:
			out.WriteByte(rest[0])
			rest = rest[1:]
		default:
			rest = unescape(&out, rest)
		}
	}
	panic(faultAt(l.line, "a string is not closed"))
}

// unescape writes the escape that starts s and returns what follows it.
func unescape(out *strings.Builder, s string) string {
	if s[1] == '\n' {
		return s[2:]
	}
	if digits := len(s[1:min(4, len(s))]) - len(strings.TrimLeft(s[1:min(4, len(s))], "01234567")); digits > 0 {
		code, _ := strconv.ParseInt(s[1:1+digits], 8, 32) // cannot fail
		out.WriteRune(rune(code))
		return s[1+digits:]
	}
	// Passing s[1] as the quote lets both \' and \" through.
	r, _, rest, err := strconv.UnquoteChar(s, s[1])
	if err != nil {
		r, rest = '\\', s[1:] // Python keeps an escape that it does not know
	}
	out.WriteRune(r)
	return rest
}
