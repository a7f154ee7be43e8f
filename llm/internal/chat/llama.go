package chat

import "github.com/weft/weft/llm/internal/grammar"

const pythonTag = "<|python_tag|>"

// llamaHeads are the ways in which Llama's calls begin.
var llamaHeads = []string{
	`{"name": "`, `{"name":"`, `{ "name": "`, "{\n  \"name\": \"", "{\n    \"name\": \"",
	`{"type": "function", "name": "`, "{\n    \"type\": \"function\",\n    \"name\": \"",
}

// llamaFormat is that of Llama 3.1 to 3.3. The marker is optional, so an answer that is JSON is a call only if it begins
// by naming a tool:
//
//	<|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}
var llamaFormat = &callFormat{
	name: "llama", sign: `{"name":"probe","parameters":{`,
	open: []string{pythonTag}, heads: llamaHeads,
	read: readJSONCalls, readUnmarked: readUnmarkedJSON,
	grammar: func(g callGrammar) *grammar.Expr {
		var heads []*grammar.Expr
		for _, head := range llamaHeads {
			heads = append(heads, grammar.Text(head))
		}
		return g.seq(grammar.Optional(g.seq(pythonTag)), grammar.Or(heads...), g.jsonMembers("parameters"), blank(), "}")
	},
}
