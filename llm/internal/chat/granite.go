package chat

import "github.com/weft/weft/llm/internal/grammar"

const graniteOpen = "<|tool_call|>"

// graniteFormat is that of Granite 3. Version 3.1 is asked for this marker, but often writes Hermes's:
//
//	<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]
var graniteFormat = &callFormat{
	name: "granite", sign: `<|tool_call|>[{"name":"probe"`, hints: []string{graniteOpen},
	open: []string{graniteOpen, toolCallOpen}, close: toolCallClose,
	read: readJSONCalls, readUnmarked: readUnmarkedJSON,
	grammar: func(g callGrammar) *grammar.Expr {
		return g.seq(grammar.Or(g.seq(graniteOpen), g.seq(toolCallOpen)), g.list(g.jsonCall()))
	},
	writeCalls: graniteOpen + `{{ items | tojson }}`,
}
