package chat

import (
	"github.com/weft/weft/llm/internal/chat/jinja"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

const gemmaOpen, gemmaClose, gemmaQuote = "<|tool_call>", "<tool_call|>", `<|"|>`

// gemmaFormat is that of Gemma 4. Keys have no quotes, and strings no escapes:
//
//	<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>
var gemmaFormat = &callFormat{
	name: "gemma", sign: "<|tool_call>call:probe{",
	open: []string{gemmaOpen}, close: gemmaClose, inner: []string{gemmaQuote},
	read: readGemmaCall, readUnmarked: readUnmarkedGemmaCall, endsThought: true,
	grammar: func(g callGrammar) *grammar.Expr {
		return g.several(g.seq(gemmaOpen, "call:", g.named(g.seq()), gemmaClose), g.seq())
	},
	syntax: func(v *vocabulary) schema.Syntax {
		return schema.Syntax{Quote: v.seq(gemmaQuote), QuoteText: gemmaQuote, Null: "None", BareKeys: true, SortedKeys: true, Compact: true}
	},
}

func readGemmaCall(p *parser) {
	named := func() { p.name(func(name string) { readGemmaArguments(p, name) }) }
	p.choose(p.fail, on("call:", named), on(":", named))
}

func readUnmarkedGemmaCall(p *parser) {
	named := func(name string) {
		p.choose(p.beginText, peek("{", func() {
			p.moveTo(inCalls)
			readGemmaArguments(p, name)
		}))
	}
	p.choose(p.beginText, on("call:", func() { p.offeredName(named) }))
}

func readGemmaArguments(p *parser, name string) {
	p.quote = p.spell(gemmaQuote)
	p.arguments(name, p.endCalls)
}

// reopenGemmaTurn mends a prompt that ends between turns. After a message with both text and calls, Gemma 4's template
// ends the model's turn and opens no other.
func reopenGemmaTurn(text jinja.Text) jinja.Text {
	if endsWith(text, "<turn|>") {
		return jinja.Concat(text, jinja.Trusted("<|turn>model\n"))
	}
	return text
}
