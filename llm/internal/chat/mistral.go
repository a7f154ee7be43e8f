package chat

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"

	"github.com/weft/weft/llm/internal/grammar"
)

const mistralOpen, mistralID, mistralArguments = "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"

// Mistral has had three formats, from the oldest:
//
//	[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]
//	[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{"city": "Oslo"}
//	[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}
var (
	mistralListFormat = newMistralFormat("mistral-list", "[{", func(g callGrammar) *grammar.Expr {
		id := grammar.Optional(g.seq(",", space(), `"id":`, space(), `"`, shortIDs(), `"`))
		return g.seq(mistralOpen, g.list(g.seq(`{"name":`, space(), `"`, g.jsonMembers("arguments"), id, "}")))
	})
	mistralIDFormat = newMistralFormat("mistral-id", "probe"+mistralID, func(g callGrammar) *grammar.Expr {
		return mistralCalls(g, grammar.Optional(g.seq(mistralID, shortIDs())))
	})
	mistralFormat = newMistralFormat("mistral", "probe"+mistralArguments, func(g callGrammar) *grammar.Expr {
		return mistralCalls(g, g.seq())
	})
)

func newMistralFormat(name, sign string, calls func(callGrammar) *grammar.Expr) *callFormat {
	return &callFormat{
		name: name, sign: mistralOpen + sign,
		open: []string{mistralOpen}, inner: []string{mistralID, mistralArguments},
		read: readMistralCall, readUnmarked: readUnmarkedJSON, endsThought: true,
		grammar: calls, shortIDs: true,
	}
}

func mistralCalls(g callGrammar, id *grammar.Expr) *grammar.Expr {
	return g.several(g.seq(mistralOpen, g.named(g.seq(id, mistralArguments))), g.seq())
}

func readMistralCall(p *parser) {
	named := func(name string) {
		arguments := func() { p.arguments(name, p.endCalls) }
		skipID := func() { p.word(isNameRune, func(string) { p.expect(mistralArguments, arguments) }) }
		p.choose(arguments, on(mistralID, skipID), on(mistralArguments, arguments))
	}
	asJSON := func() { readJSONCalls(p) }
	p.choose(func() { p.name(named) }, peek("[", asJSON), peek("{", asJSON))
}

const shortIDLength = 9

var isShortID = regexp.MustCompile(`^[0-9A-Za-z]{9}$`).MatchString

func shortIDs() *grammar.Expr {
	alphanumeric := grammar.Chars(grammar.Range{Lo: '0', Hi: '9'}, grammar.Range{Lo: 'A', Hi: 'Z'}, grammar.Range{Lo: 'a', Hi: 'z'})
	return grammar.Repeat(alphanumeric, shortIDLength, shortIDLength)
}

// shortID returns an id that Mistral's templates take, and always the same one, so that a prompt's prefix can be reused.
func shortID(id string) string {
	if isShortID(id) {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return base32.StdEncoding.EncodeToString(sum[:])[:shortIDLength]
}
