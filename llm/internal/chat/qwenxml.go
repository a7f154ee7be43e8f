package chat

import (
	"bytes"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

const xmlFunction, xmlFunctionEnd, xmlParameter, xmlParameterEnd = "<function=", "</function>", "<parameter=", "</parameter>"

// qwenXMLFormat is that of Qwen3-Coder and Qwen 3.5. A value is bare text, whose type only the tool's schema tells.
// Qwen3-Coder sometimes leaves out the first line:
//
//	<tool_call>
//	<function=weather>
//	<parameter=city>
//	Oslo
//	</parameter>
//	</function>
//	</tool_call>
var qwenXMLFormat = &callFormat{
	name: "qwen-xml", sign: "<tool_call><function=probe>",
	open: []string{toolCallOpen, xmlFunction}, close: toolCallClose,
	read: readXMLCall, endsThought: true,
	grammar: func(g callGrammar) *grammar.Expr {
		call := g.seq(xmlFunction, g.named(g.seq(">")), "\n", toolCallClose)
		return g.seq(grammar.Optional(g.seq(toolCallOpen, "\n")), g.several(call, g.seq("\n", toolCallOpen, "\n")), lineEnd())
	},
	syntax: func(*vocabulary) schema.Syntax {
		return schema.Syntax{Arguments: &schema.Layout{
			BeforeName: "\n" + xmlParameter, AfterName: ">\n", AfterValue: "\n" + xmlParameterEnd, Close: "\n" + xmlFunctionEnd, BareStrings: true,
		}}
	},
}

// An xmlCall reads the parameters of one call.
type xmlCall struct {
	*parser
	members   *schema.Members // nil for a tool that was not offered
	separator string          // before the next parameter's JSON
}

func readXMLCall(p *parser) {
	function := func(name string) {
		p.expect(">", func() {
			c := &xmlCall{parser: p}
			if members, ok := p.members[name]; ok {
				c.members = members()
			}
			p.beginCall(name)
			p.putArguments("{")
			c.next()
		})
	}
	if bytes.HasSuffix(p.draft, []byte(xmlFunction)) {
		p.name(function)
		return
	}
	p.choose(p.fail, on(xmlFunction, func() { p.name(function) }), on("{", func() { readJSONCall(p) }))
}

func (c *xmlCall) next() {
	end := func() {
		c.putArguments("}")
		c.endCall()
		c.endCalls()
	}
	parameter := func() {
		c.word(func(r rune) bool { return r != '>' }, func(name string) {
			c.expect(">", func() {
				c.putArguments(c.separator + quoted(name) + ": ")
				c.separator = ", "
				c.exactly("\n", func(onNewLine bool) { c.value(name, onNewLine) })
			})
		})
	}
	c.choose(c.fail, on(xmlParameter, parameter), on(xmlFunctionEnd, end), peek(toolCallClose, end))
}

// valueEnds returns what ends a value: its closing tag or, since models drop that after a long one, what would follow it.
func (c *xmlCall) valueEnds(onNewLine bool) []string {
	ends := []string{"\n" + xmlParameterEnd}
	if c.holdsCalls { // the grammar knows no other
		return ends
	}
	ends = append(ends, "\n"+xmlParameter, "\n"+xmlFunctionEnd+"\n"+c.spell(toolCallClose))
	if !onNewLine {
		return append(ends, xmlParameterEnd)
	}
	// In the middle of a line the tag may be a part of the value, and only what follows it tells.
	for _, next := range []string{xmlParameter, xmlFunctionEnd, c.spell(toolCallClose)} {
		ends = append(ends, xmlParameterEnd+next, xmlParameterEnd+"\n"+next)
	}
	return ends
}

func (c *xmlCall) value(name string, onNewLine bool) {
	reading := c.members.Reading(name)
	var held []byte // the text, until it is known to be a string
	streams := false
	each := func(text string) {
		if streams {
			c.putArguments(escaped(text))
			return
		}
		held = append(held, text...)
		if reading != schema.AsJSON && len(held) > len("null") {
			streams = true
			c.putArguments(`"` + escaped(string(held)))
		}
	}
	c.upTo(c.valueEnds(onNewLine), each, func(end string) {
		if end == "" {
			c.fail()
			return
		}
		if at := strings.Index(end, xmlParameterEnd); at >= 0 {
			c.take(at + len(xmlParameterEnd))
		}
		if streams {
			c.putArguments(`"`)
		} else {
			c.putArguments(xmlValue(unflagged(string(held)), reading))
		}
		c.next()
	})
}

// xmlValue returns the JSON of a parameter's text.
func xmlValue(text string, reading schema.Reading) string {
	if reading == schema.AsStringOrNull && (text == "null" || text == "None") {
		return "null"
	}
	if reading == schema.AsJSON {
		if value, ok := looseJSON(text); ok {
			return value
		}
	}
	return quoted(text)
}
