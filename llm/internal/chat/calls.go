package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// beginCall announces a call. From here on it cannot be taken back.
func (p *parser) beginCall(name string) {
	p.settle()
	p.out.beginCall(name)
}

// putArguments sends the JSON that stands for the draft.
func (p *parser) putArguments(text string) {
	p.draft = p.draft[:0]
	p.out.arguments(unflagged(text))
}

func (p *parser) endCall() { p.out.inArguments = false }

// arguments reads a call's arguments, which are an object.
func (p *parser) arguments(name string, then func()) {
	p.choose(p.fail, peek("{", func() {
		p.beginCall(name)
		v := valueReader{parser: p, put: p.putArguments}
		v.value(func() {
			p.endCall()
			then()
		})
	}))
}

// endCalls reads the closing marker, if there is one, and goes back to the text.
func (p *parser) endCalls() {
	p.settle()
	if p.fenced {
		p.fenced = false
		p.choose(p.endCalls, on(codeFence, func() {
			p.settle()
			p.opening()
		}))
		return
	}
	if p.calls.close == "" {
		p.beginText()
		return
	}
	unclosed := func() {
		if p.over && strings.HasPrefix(p.calls.close, p.in) {
			p.in = "" // the marker was cut off
		}
		p.beginText()
	}
	p.choose(unclosed, on(p.calls.close, func() {
		p.settle()
		p.beginText()
	}))
}

// fail is for what does not keep to the format. A call that has not been announced is given back as text, unless it was
// only cut off. One that has gets the rest as it stands, so that its arguments are not valid, and no tool runs on a part of them.
func (p *parser) fail() {
	if !p.out.inArguments {
		p.cutOff, p.gaveBack = p.over && !p.ended, true
		if p.cutOff {
			p.in, p.draft = "", nil
		}
		p.beginText()
		return
	}
	ends := p.callOpens
	if p.headed() {
		ends = p.textEnds
	} else if p.calls.close != "" {
		ends = slices.Concat(ends, p.spellAll(p.calls.close))
	}
	put := func(string) { p.putArguments(string(p.draft)) }
	put("")
	p.upTo(ends, put, func(end string) {
		p.cutOff = end == ""
		p.endCall()
		p.endCalls()
	})
}

// readJSONCalls reads calls that are JSON objects, in a list or not.
func readJSONCalls(p *parser) {
	p.optional("[", func() { p.expect("{", func() { readJSONCall(p) }) })
}

// A jsonCall reads a call such as {"name": "weather", "arguments": {"city": "Oslo"}}, with its keys in any order.
type jsonCall struct {
	*parser
	tool      string
	held      string // arguments that came before the name, or as a string
	announced bool
	strange   bool // it has a key that calls do not have
}

// readJSONCall goes on from the opening brace. Qwen 2.5's first template showed two, and the model copies them.
func readJSONCall(p *parser) { p.optional("{", (&jsonCall{parser: p}).member) }

func (c *jsonCall) member() {
	c.wholeValue(c.broken, func(text string) {
		c.choose(c.broken, on(":", func() {
			key := stringOf(text)
			if key != "arguments" && key != "parameters" || c.announced {
				c.wholeValue(c.broken, func(value string) { c.keep(key, value) })
				return
			}
			hold := func() { c.wholeValue(c.broken, func(value string) { c.keep("arguments", value) }) }
			if !isName(c.tool) {
				hold()
				return
			}
			c.choose(hold, peek("{", func() {
				c.announced = true
				c.arguments(c.tool, c.next)
			}))
		}))
	})
}

func (c *jsonCall) keep(key, value string) {
	switch key {
	case "name":
		c.tool = stringOf(value)
	case "arguments":
		c.held = cmp.Or(stringOf(value), value)
	case "id", "type":
	default:
		c.strange = true
	}
	c.next()
}

func (c *jsonCall) next() {
	c.choose(c.broken, on(",", func() { c.choose(c.member, on("}", c.end)) }), on("}", c.end))
}

// broken spares a call whose arguments are whole, if only the end of its wrapping is missing.
func (c *jsonCall) broken() {
	if c.announced && (c.over || strings.TrimSpace(string(c.draft)) == "") {
		c.optional("]", c.endCalls)
		return
	}
	c.fail()
}

func (c *jsonCall) end() {
	if !c.announced {
		if !c.strange && (c.held == "" || c.held == "null" || c.held == `""`) {
			c.held = "{}"
		}
		if !isName(c.tool) || !jsonfile.IsObject([]byte(c.held)) {
			c.fail()
			return
		}
		c.beginCall(c.tool)
		c.putArguments(c.held)
		c.endCall()
	}
	c.after()
}

// after reads on from a call's closing brace, and past any that are too many.
func (c *jsonCall) after() {
	c.settle()
	another := func() { readJSONCall(c.parser) }
	separated := func() { c.choose(c.fail, on("{", another), on("]", c.endCalls)) }
	c.choose(c.endCalls, on(",", separated), on(";", separated), on("{", another), on("}", c.after), on("]", c.endCalls))
}

// stringOf returns the text of a JSON string, or nothing for any other value.
func stringOf(value string) (text string) {
	_ = json.Unmarshal([]byte(value), &text)
	return text
}
