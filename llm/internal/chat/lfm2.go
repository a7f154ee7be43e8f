package chat

import (
	"regexp"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

const lfm2Open, lfm2Close = "<|tool_call_start|>", "<|tool_call_end|>"

// lfm2Format is that of LFM2, a list of calls in Python:
//
//	<|tool_call_start|>[weather(city="Oslo", metric=True)]<|tool_call_end|>
var lfm2Format = &callFormat{
	name: "lfm2", sign: "<|tool_call_start|>[probe(", hints: []string{"<|tool_list_start|>", "List of tools: ["},
	open: []string{lfm2Open}, close: lfm2Close,
	read: func(p *parser) { p.optional("[", func() { readPythonCall(p) }) },
	grammar: func(g callGrammar) *grammar.Expr {
		return g.seq(lfm2Open, "[", g.several(g.named(g.seq()), g.seq(", ")), "]", lfm2Close)
	},
	syntax: func(*vocabulary) schema.Syntax {
		return schema.Syntax{
			Null: "None", True: "True", False: "False", SingleQuotes: true,
			Arguments: &schema.Layout{Open: "(", AfterName: "=", Between: ", ", Close: ")"},
		}
	},
	writeCalls: `
{%- macro python(v) -%}
  {%- if v is string -%} {{ v | tojson }}
  {%- elif v is mapping -%}
    { {%- for key, item in v.items() %}{{ key | tojson }}: {{ python(item) }}{{ '' if loop.last else ', ' }}{% endfor -%} }
  {%- elif v is sequence -%} [{% for item in v %}{{ python(item) }}{{ '' if loop.last else ', ' }}{% endfor %}]
  {%- else -%} {{ v }}
  {%- endif -%}
{%- endmacro -%}
<|tool_call_start|>[
{%- for call in items -%}
  {{ call.name }}({% for key, v in call.arguments.items() %}{{ key }}={{ python(v) }}{{ '' if loop.last else ', ' }}{% endfor %})
  {{- '' if loop.last else ', ' }}
{%- endfor -%}
]<|tool_call_end|>`,
}

func readPythonCall(p *parser) {
	call := func(name string) {
		p.expect("(", func() {
			p.beginCall(name)
			p.putArguments("{")
			readPythonArgument(p, "")
		})
	}
	// Asked to, the model writes JSON between the same markers.
	p.choose(func() { p.name(call) }, on("{", func() { readJSONCall(p) }))
}

// readPythonArgument reads an argument or the end of the call. separator goes before an argument's JSON.
func readPythonArgument(p *parser, separator string) {
	end := func() {
		p.putArguments("}")
		p.endCall()
		p.choose(p.endCalls, on(",", func() { p.choose(func() { readPythonCall(p) }, on("]", p.endCalls)) }), on("]", p.endCalls))
	}
	next := func() { p.choose(p.fail, on(",", func() { readPythonArgument(p, ", ") }), on(")", end)) }
	value := func() {
		v := valueReader{parser: p, put: p.putArguments}
		if !p.holdsCalls { // the grammar has apostrophes escaped
			v.endsString = endsPythonArgument
		}
		v.value(next)
	}
	key := func() {
		p.word(func(r rune) bool { return r != '=' && r != ')' }, func(name string) {
			p.expect("=", func() {
				p.putArguments(separator + quoted(strings.TrimSpace(name)) + ": ")
				value()
			})
		})
	}
	p.choose(key, on(")", end))
}

// endsPythonArgument matches what follows an argument. LFM2.5's template escapes nothing in a string, so any other
// single quote is an apostrophe.
var endsPythonArgument = regexp.MustCompile(`^\s*(,\s*[^\s=,'"()]+\s*=|,?\s*\)\s*(,?\s*\]|,\s*[\w.:/-]+\(|\x{FFFD}?<\|)|\)?\s*$)`)
