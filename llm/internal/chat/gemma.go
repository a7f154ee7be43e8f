package chat

import (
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
	read: func(p *parser) {
		p.quote = p.spell(gemmaQuote)
		p.expect("call:", func() { p.name(func(name string) { p.arguments(name, p.endCalls) }) })
	},
	grammar: func(g callGrammar) *grammar.Expr {
		return g.several(g.seq(gemmaOpen, "call:", g.named(g.seq()), gemmaClose), g.seq())
	},
	syntax: func(v *vocabulary) schema.Syntax {
		return schema.Syntax{Quote: v.seq(gemmaQuote), QuoteText: gemmaQuote, Null: "None", BareKeys: true, SortedKeys: true, Compact: true}
	},
}
