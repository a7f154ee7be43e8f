package chat

// Some models leave out the marker that opens a call: Qwen2.5-Coder writes the JSON alone or in a code fence, and Gemma 4
// may go from a thought straight to "call:". Such a call counts only at the start of an answer, and only if it names a
// tool that was offered and goes on to its arguments. Anything else is text.

const codeFence = "```"

// readsUnmarked is false under a rule about calls, since no grammar would have held one that has no marker.
func (p *parser) readsUnmarked() bool {
	return p.readsCalls && p.calls.readUnmarked != nil && !p.holdsCalls && !p.rules.NoCalls
}

// inOrder reads some texts, with any white space before each. If one is missing, all that was read is text.
func (p *parser) inOrder(texts []string, then func()) {
	if len(texts) == 0 {
		then()
		return
	}
	p.choose(p.beginText, on(texts[0], func() { p.inOrder(texts[1:], then) }))
}

// offeredName reads the name of a tool that was offered. With any other, all that was read is text.
func (p *parser) offeredName(then func(string)) {
	p.word(isNameRune, func(name string) {
		if _, ok := p.members[name]; ok {
			then(name)
		} else {
			p.beginText()
		}
	})
}

func readUnmarkedJSON(p *parser) {
	named := func(name string) {
		call := func() {
			p.moveTo(inCalls)
			(&jsonCall{parser: p, tool: name}).member()
		}
		p.inOrder([]string{`"`, ","}, func() { p.choose(p.beginText, peek(`"arguments"`, call), peek(`"parameters"`, call)) })
	}
	calls := func(fenced bool) {
		p.fenced = fenced
		p.optional("[", func() { p.inOrder([]string{"{", `"name"`, ":", `"`}, func() { p.offeredName(named) }) })
	}
	p.choose(func() { calls(false) }, on(codeFence, func() { p.optional("json", func() { calls(true) }) }))
}
