package chat

import "github.com/weft/weft/llm/internal/grammar"

// resultOpen and resultClose stand around a result in the user's turn, for a template that shows none.
const resultOpen, resultClose = "<tool_response>", "</tool_response>"

// What a model is told of tools if its template says nothing, before and after the form of a call.
const (
	toolList = `You can call functions to answer the user. These are the tools that you have:
<tools>[{% for tool in items %}{{ {'type': 'function', 'function': tool} | tojson }}{{ '' if loop.last else ', ' }}{% endfor %}]</tools>

`
	afterResults = `
When you have the results, or if no tool is needed, answer the user in plain words instead.`
)

// listFormat is what SmolLM2 was trained on, and serves any model that has no format of its own:
//
//	<tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}]</tool_call>
var listFormat = &callFormat{
	name: "list", sign: `<tool_call>[{"name":"probe"`,
	open: []string{toolCallOpen}, close: toolCallClose,
	read: readJSONCalls, readUnmarked: readUnmarkedJSON,
	grammar: func(g callGrammar) *grammar.Expr {
		return g.seq(toolCallOpen, g.list(g.jsonCall()), blank(), toolCallClose)
	},
	writeCalls: `<tool_call>{{ items | tojson }}</tool_call>`,
	describeTools: toolList + `To make one or more calls, reply in exactly this format, with no other text:
<tool_call>[
{"name": "tool_name", "arguments": {"parameter": "value"}}
]</tool_call>` + afterResults,
}

// genericFormat returns the format for a model whose template has none that we read. One that has a token for the
// tag has seen Hermes's.
func genericFormat(v *vocabulary) *callFormat {
	if v.has(toolCallOpen) {
		return hermesFormat
	}
	return listFormat
}
