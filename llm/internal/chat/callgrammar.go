package chat

import "github.com/weft/weft/llm/internal/grammar"

// A callGrammar has the parts from which a format builds the grammar of its calls.
type callGrammar struct {
	*vocabulary
	tools  []heldTool
	single bool
}

type heldTool struct {
	name      string
	arguments *grammar.Expr
}

// seq joins expressions and strings. A marker that the vocabulary has must be written as that token.
func (v *vocabulary) seq(parts ...any) *grammar.Expr {
	exprs := make([]*grammar.Expr, len(parts))
	for i, part := range parts {
		switch part := part.(type) {
		case *grammar.Expr:
			exprs[i] = part
		case string:
			exprs[i] = grammar.Text(part)
			if id, ok := v.marker(part); ok {
				exprs[i] = grammar.Token(id)
			}
		}
	}
	return grammar.Seq(exprs...)
}

// marker returns the token of a text that is a tag, if it has one.
func (v *vocabulary) marker(text string) (int32, bool) {
	id, ok := v.ID(text)
	return id, ok && tag.FindString(text) == text && (v.isSpecial(id) || string(v.Bytes(id)) == text)
}

// texts is seq for strings alone.
func (v *vocabulary) texts(parts []string) *grammar.Expr {
	exprs := make([]*grammar.Expr, len(parts))
	for i, part := range parts {
		exprs[i] = v.seq(part)
	}
	return grammar.Seq(exprs...)
}

func space() *grammar.Expr { return grammar.Optional(grammar.Text(" ")) }

func lineEnd() *grammar.Expr { return grammar.Optional(grammar.Text("\n")) }

// blank is the white space that models put between the parts of a call.
func blank() *grammar.Expr {
	return grammar.Repeat(grammar.Or(grammar.Text(" "), grammar.Text("\n")), 0, 2)
}

// named is any tool's name, something between, and that tool's arguments.
func (g callGrammar) named(between *grammar.Expr) *grammar.Expr {
	calls := make([]*grammar.Expr, len(g.tools))
	for i, tool := range g.tools {
		calls[i] = grammar.Seq(grammar.Text(tool.name), between, tool.arguments)
	}
	return grammar.Or(calls...)
}

// several is as many calls as are allowed.
func (g callGrammar) several(call, between *grammar.Expr) *grammar.Expr {
	if g.single {
		return call
	}
	return grammar.Seq(call, grammar.Repeat(grammar.Seq(between, call), 0, grammar.Unbounded))
}

// list is a JSON array of calls.
func (g callGrammar) list(call *grammar.Expr) *grammar.Expr {
	return g.seq(blank(), "[", blank(), g.several(call, g.seq(",", blank())), blank(), "]")
}

// jsonCall is a call such as {"name": "weather", "arguments": {"city": "Oslo"}}.
func (g callGrammar) jsonCall() *grammar.Expr {
	return g.seq(`{"name":`, space(), `"`, g.jsonMembers("arguments"), "}")
}

// jsonMembers is such a call from its name to the end of its arguments, which stand under a key.
func (g callGrammar) jsonMembers(key string) *grammar.Expr {
	return g.named(g.seq(`",`, blank(), `"`+key+`":`, space()))
}
