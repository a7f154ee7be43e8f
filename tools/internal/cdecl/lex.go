package cdecl

import (
	"go/constant"
	gotoken "go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

type token struct {
	text  string
	line  int
	first bool // begins a logical line
	start int  // byte offset
}

func isWord(text string) bool {
	return text != "" && (text[0] == '_' || text[0]|0x20 >= 'a' && text[0]|0x20 <= 'z')
}

var lexeme = regexp.MustCompile(`^(?:` +
	`//(?:\\\n|[^\n])*|/\*(?s:.*?)(?:\*/|\z)|` + // comments
	`"(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|` + // literals
	`\d(?:[\w.]|'\w)*|\w+|\.\.\.|::|&&|\|\||[=!<>]=|<<|>>|(?s:.))`)

var rawStringOpening = regexp.MustCompile(`^(?:u8|[uUL])?R"([^ ()\\\n]{0,16})\(`)

// lex drops comments and white space. A string is one token, so nothing inside it looks like code.
func lex(source string) []token {
	source = strings.ReplaceAll(strings.TrimPrefix(source, "\ufeff"), "\r\n", "\n")
	var tokens []token
	line, first := 1, true
	for at := 0; at < len(source); {
		text := nextLexeme(source[at:])
		switch {
		case text == "\n":
			first = true
		case text == "\\\n", strings.TrimSpace(text) == "", strings.HasPrefix(text, "//"), strings.HasPrefix(text, "/*"):
		default:
			tokens = append(tokens, token{text, line, first, at})
			first = false
		}
		line += strings.Count(text, "\n")
		at += len(text)
	}
	return tokens
}

// Word is a name, a number, a literal or a mark.
type Word struct {
	Text string
	Line int
}

// Words returns all of a source but its comments. Directives, macros and the branches of every #if are kept.
func Words(source string) []Word {
	var words []Word
	for _, t := range lex(source) {
		words = append(words, Word{Text: t.text, Line: t.line})
	}
	return words
}

func nextLexeme(rest string) string {
	switch {
	case strings.IndexByte(" \t\n(){}[];,*", rest[0]) >= 0:
		return rest[:1]
	case strings.HasPrefix(rest, "\\\n"):
		return rest[:2]
	}
	if opening := rawStringOpening.FindStringSubmatch(window(rest, 24)); opening != nil {
		closing := ")" + opening[1] + `"`
		if end := strings.Index(rest, closing); end >= 0 {
			return rest[:end+len(closing)]
		}
	}
	// The matcher's set-up grows with its input, and nearly every lexeme is short.
	if text := lexeme.FindString(window(rest, 64)); len(text) < 60 && text != `"` && text != "'" {
		return text
	}
	return lexeme.FindString(rest)
}

func window(text string, size int) string { return text[:min(size, len(text))] }

// conditional is an open #if.
type conditional struct {
	outerLive bool
	settled   bool // no later branch can be taken
	braces    int  // the depth at the #if
}

// preprocessor removes directives and dead branches. It knows no macro's value, so it keeps every branch that some
// build could take; only when a branch leaves a brace open does it drop the alternatives.
type preprocessor struct {
	open   []conditional
	live   bool
	braces int
	code   []token
	macros map[string]string
}

func preprocess(tokens []token) (code []token, macros map[string]string) {
	p := preprocessor{live: true, macros: map[string]string{}}
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if t.text == "#" && t.first {
			end := i + 1
			for end < len(tokens) && !tokens[end].first {
				end++
			}
			if end > i+1 {
				p.directive(tokens[i+1].text, tokens[i+2:end])
			}
			i = end - 1
		} else if p.live {
			p.code = append(p.code, t)
			p.braces += strings.Count("{", t.text) - strings.Count("}", t.text)
		}
	}
	return p.code, p.macros
}

func (p *preprocessor) directive(name string, args []token) {
	switch name {
	case "if", "ifdef", "ifndef":
		p.open = append(p.open, conditional{outerLive: p.live, braces: p.braces})
		p.branch(name, args)
	case "elif", "elifdef", "elifndef", "else":
		if len(p.open) > 0 {
			p.branch(name, args)
		}
	case "endif":
		if last := len(p.open) - 1; last >= 0 {
			p.live, p.open = p.open[last].outerLive, p.open[:last]
		}
	case "define":
		if p.live && len(args) > 0 {
			p.define(args[0], args[1:])
		}
	}
}

func (p *preprocessor) define(name token, body []token) {
	value := join(texts(body))
	if len(body) > 0 && body[0].text == "(" && body[0].start == name.start+len(name.text) {
		value = FunctionLike
	}
	p.macros[name.text] = value
}

func (p *preprocessor) branch(name string, condition []token) {
	c := &p.open[len(p.open)-1]
	canHold, canFail := true, true
	if name == "if" || name == "elif" {
		canHold, canFail = evaluate(texts(condition))
	}
	p.live = c.outerLive && canHold && !c.settled && p.braces == c.braces
	c.settled = c.settled || !canFail
}

// evaluate says which ways a condition can go, whatever the macros in it stand for.
func evaluate(words []string) (canHold, canFail bool) {
	if parts := split(words, "||"); len(parts) > 1 {
		canFail = true
		for _, part := range parts {
			holds, fails := evaluate(part)
			canHold, canFail = canHold || holds, canFail && fails
		}
		return canHold, canFail
	}
	if parts := split(words, "&&"); len(parts) > 1 {
		canHold = true
		for _, part := range parts {
			holds, fails := evaluate(part)
			canHold, canFail = canHold && holds, canFail || fails
		}
		return canHold, canFail
	}
	if len(words) > 0 && words[0] == "(" && closing(words, 0) == len(words)-1 {
		return evaluate(inside(words, 0))
	}
	if len(words) > 1 && words[0] == "!" && closing(words, 1) == len(words)-1 {
		canFail, canHold = evaluate(words[1:])
		return canHold, canFail
	}
	value := constantOf(words)
	if value == nil {
		return true, true
	}
	isFalse := slices.Contains([]string{"0", "false"}, value.ExactString())
	return !isFalse, isFalse
}

// constantOf computes an expression of literals alone, which Go writes as C does but for suffixes. It returns nil for
// any other.
func constantOf(words []string) constant.Value {
	words = slices.Clone(words)
	for i, word := range words {
		if word[0] >= '0' && word[0] <= '9' {
			words[i] = strings.TrimRight(word, "uUlL")
		}
	}
	result, err := types.Eval(gotoken.NewFileSet(), nil, gotoken.NoPos, join(words))
	if err != nil {
		return nil
	}
	return result.Value
}

func texts(tokens []token) []string {
	words := make([]string, len(tokens))
	for i, t := range tokens {
		words[i] = t.text
	}
	return words
}

func join(words []string) string { return strings.Join(words, " ") }

func nesting(word string) int {
	switch word {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// closing returns the index of the bracket that closes words[open], or the last index if none does. Any word but an
// opening bracket closes itself.
func closing(words []string, open int) int {
	depth := 0
	for i := open; i < len(words); i++ {
		if depth += nesting(words[i]); depth <= 0 {
			return i
		}
	}
	return len(words) - 1
}

// inside returns what the bracket at words[open] encloses.
func inside(words []string, open int) []string {
	return words[open+1 : max(open+1, closing(words, open))]
}

// split cuts at each separator outside brackets, and drops empty parts.
func split(words []string, separator string) [][]string {
	var parts [][]string
	for len(words) > 0 {
		end := indexOutside(words, separator)
		if end < 0 {
			return append(parts, words)
		}
		if end > 0 {
			parts = append(parts, words[:end])
		}
		words = words[end+1:]
	}
	return parts
}

func indexOutside(words []string, wanted string) int {
	for i := 0; i < len(words); i = closing(words, i) + 1 {
		if words[i] == wanted {
			return i
		}
	}
	return -1
}
