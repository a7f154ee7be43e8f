package chat

import "github.com/weft/weft/llm/internal/grammar"

const toolCallOpen, toolCallClose = "<tool_call>", "</tool_call>"

// hermesFormat is that of Hermes, Qwen 2.5 and 3, Granite 4 and SmolLM3. Each call has tags of its own:
//
//	<tool_call>
//	{"name": "weather", "arguments": {"city": "Oslo"}}
//	</tool_call>
var hermesFormat = &callFormat{
	name: "hermes", sign: `<tool_call>{"name":"probe"`, hints: []string{toolCallOpen},
	open: []string{toolCallOpen}, close: toolCallClose,
	read: readJSONCalls, readUnmarked: readUnmarkedJSON,
	grammar: func(g callGrammar) *grammar.Expr {
		return g.seq(g.several(g.seq(toolCallOpen, blank(), g.jsonCall(), blank(), toolCallClose), blank()), lineEnd())
	},
	writeCalls: `{% for call in items %}{{ '<tool_call>\n' + call | tojson + '\n</tool_call>' + ('' if loop.last else '\n') }}{% endfor %}`,
	describeTools: toolList + `To use a tool, write its name and arguments as JSON between these tags, once for each call:
<tool_call>
{"name": "tool_name", "arguments": {"parameter": "value"}}
</tool_call>` + afterResults,
}
