package shell

import (
	"regexp"
	"strings"
)

// token is a word or a control operator. A line end is the operator ";". Redirections yield no token.
type token struct {
	text             string
	operator, quoted bool
}

func (t token) is(operator string) bool { return t.operator && t.text == operator }

var (
	redirection = regexp.MustCompile(`^(?:\d*(?:<<<|<<-?|>>|[<>]&?)|&>>?)[ \t]*`)
	operator    = regexp.MustCompile(`^(?:&&|\|\||[;&|()\n])`)
	blank       = regexp.MustCompile(`^(?:[ \t\r]+|\\\n|#[^\n]*)`)
)

func scan(rest string) []token {
	var tokens []token
	var delimiters []string // of the here-documents that start at the next line end
	for rest != "" {
		if skipped := blank.FindString(rest); skipped != "" {
			rest = rest[len(skipped):]
		} else if arrow := redirection.FindString(rest); arrow != "" {
			var target token
			if target, rest = scanWord(rest[len(arrow):]); strings.Count(arrow, "<") == 2 {
				delimiters = append(delimiters, target.text)
			}
		} else if text := operator.FindString(rest); text != "" {
			tokens = append(tokens, token{text: strings.Replace(text, "\n", ";", 1), operator: true})
			for rest = rest[len(text):]; text == "\n" && len(delimiters) > 0 && rest != ""; {
				var line string
				if line, rest, _ = strings.Cut(rest, "\n"); strings.TrimLeft(line, "\t") == delimiters[0] {
					delimiters = delimiters[1:]
				}
			}
		} else {
			var word token
			word, rest = scanWord(rest)
			tokens = append(tokens, word)
		}
	}
	return tokens
}

func scanWord(rest string) (token, string) {
	var word token
	for inQuotes := false; rest != "" && (inQuotes || !strings.ContainsAny(rest[:1], " \t\r\n;&|()<>")); {
		piece, length := rest[:1], 1
		switch {
		case piece == `"`:
			piece, inQuotes, word.quoted = "", !inQuotes, true
		case piece == `\` && len(rest) > 1:
			piece, length, word.quoted = strings.TrimPrefix(rest[1:2], "\n"), 2, true
		case piece == "'" && !inQuotes || piece == "`":
			body, _, _ := strings.Cut(rest[1:], piece)
			piece, length, word.quoted = strings.Trim(piece, "'")+body, min(len(rest), len(body)+2), true
		case strings.HasPrefix(rest, "$(") || strings.HasPrefix(rest, "${"):
			length = substitutionLength(rest)
			piece = rest[:length]
		}
		word.text, rest = word.text+piece, rest[length:]
	}
	return word, rest
}

func substitutionLength(text string) int {
	depth := 0
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '(', '{':
			depth++
		case ')', '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
