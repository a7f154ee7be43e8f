package chat

import "github.com/weft/weft/llm/internal/grammar"

const phiOpen, phiClose, phiResultRole = "<|tool_call|>", "<|/tool_call|>", "tool_response"

// phiFormat is that of Phi-4-mini, whose template takes the tools as JSON, under a key of the system message:
//
//	<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|/tool_call|>
var phiFormat = &callFormat{
	name: "phi", hints: []string{"<|/tool|>"},
	open: []string{phiOpen}, close: phiClose,
	read: readJSONCalls, readUnmarked: readUnmarkedJSON,
	grammar:       func(g callGrammar) *grammar.Expr { return g.seq(phiOpen, g.list(g.jsonCall()), phiClose) },
	writeCalls:    phiOpen + `{{ items | tojson }}` + phiClose,
	describeTools: `{{ items | tojson }}`,
	resultRole:    phiResultRole,
}
