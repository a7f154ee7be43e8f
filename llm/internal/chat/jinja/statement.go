package jinja

import (
	"slices"
	"strings"
)

// The parser compiles straight to closures.
type (
	statement  func(s *scope, out *writer) flow
	expression func(s *scope) value
	target     func(s *scope, v value)
)

// flow is how a statement ended.
type flow uint8

const (
	onward flow = iota
	breaking
	continuing
)

type parser struct {
	tokens  []token
	nesting int
	inLoop  bool
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != tokenEOF {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(words ...string) bool {
	return (t.kind == tokenSymbol || t.kind == tokenName) && slices.Contains(words, t.text)
}

// accept consumes the given run of symbols and keywords if all of it comes next.
func (p *parser) accept(words ...string) bool {
	for i, w := range words {
		if !p.tokens[i].is(w) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) expected(what string) fault {
	return faultAt(p.peek().line, "expected %s, found %.40q", what, p.peek().text)
}

func (p *parser) expect(w string) {
	if !p.accept(w) {
		panic(p.expected(w))
	}
}

func (p *parser) name() string {
	if p.peek().kind != tokenName {
		panic(p.expected("a name"))
	}
	return p.next().text
}

// nest counts one level of recursion until the function that it returns is called.
func (p *parser) nest() func() {
	if p.nesting++; p.nesting > maxNesting {
		panic(faultAt(p.peek().line, "the template exceeds the limit of %d on nesting", maxNesting))
	}
	return func() { p.nesting-- }
}

// body parses up to a tag that starts with one of ends, and consumes that word.
// With no ends it parses the rest of the template.
func (p *parser) body(ends ...string) (statement, string) {
	defer p.nest()()
	var steps []statement
	for {
		switch t := p.next(); {
		case t.kind == tokenEOF && len(ends) == 0:
			return inOrder(steps), ""
		case t.kind == tokenEOF:
			panic(p.expected(strings.Join(ends, " or ")))
		case t.kind == tokenText:
			steps = append(steps, output(constant(own(t.text))))
		case t.is("{{"):
			steps = append(steps, output(p.tuple(p.expression)))
			p.expect("}}")
		case p.peek().is(ends...):
			return inOrder(steps), p.next().text
		default:
			steps = append(steps, p.statement())
			p.expect("%}")
		}
	}
}

// block closes the opening tag, then is body.
func (p *parser) block(ends ...string) (statement, string) {
	p.expect("%}")
	return p.body(ends...)
}

// detached parses a block that break and continue cannot leave.
func (p *parser) detached(end string) statement {
	defer func(was bool) { p.inLoop = was }(p.inLoop)
	p.inLoop = false
	body, _ := p.block(end)
	return body
}

func inOrder(steps []statement) statement {
	return func(s *scope, out *writer) flow {
		s.enter()
		defer s.leave()
		for _, step := range steps {
			s.spend(stepCost)
			if f := step(s, out); f != onward {
				return f
			}
		}
		return onward
	}
}

func output(e expression) statement {
	return func(s *scope, out *writer) flow {
		out.write(s.text(e(s)))
		return onward
	}
}

// statement parses a tag from its first word up to its last %}.
func (p *parser) statement() statement {
	line := p.peek().line
	switch word := p.name(); word {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "macro":
		return p.macroStatement()
	case "filter":
		var body statement
		filtered := p.filters(p.filter(func(s *scope) value { return s.child().capture(body) }))
		body = p.detached("endfilter")
		return output(filtered)
	case "generation": // transformers' mark of the assistant's text
		body := p.detached("endgeneration")
		return func(s *scope, out *writer) flow { return body(s.child(), out) }
	case "break", "continue":
		if !p.inLoop {
			panic(faultAt(line, "%s is outside a loop", word))
		}
		f := map[string]flow{"break": breaking, "continue": continuing}[word]
		return func(*scope, *writer) flow { return f }
	default:
		panic(faultAt(line, "the tag %q is out of place or not supported", word))
	}
}

func (p *parser) ifStatement() statement {
	var conditions []expression
	var bodies []statement
	for end := "elif"; end != "endif"; {
		condition, ends := constant(true), []string{"endif"}
		if end == "elif" {
			condition, ends = p.tuple(p.or), []string{"elif", "else", "endif"}
		}
		var body statement
		body, end = p.block(ends...)
		conditions, bodies = append(conditions, condition), append(bodies, body)
	}
	return func(s *scope, out *writer) flow {
		for i, condition := range conditions {
			if s.spend(stepCost); truth(condition(s)) {
				return bodies[i](s, out)
			}
		}
		return onward
	}
}

func (p *parser) forStatement() statement {
	bind := p.target()
	p.expect("in")
	source := p.tuple(p.or)
	if p.accept("if") {
		source = filtered(source, bind, p.expression())
	}
	outer := p.inLoop
	p.inLoop = true
	body, end := p.block("else", "endfor")
	p.inLoop = outer
	otherwise := inOrder(nil)
	if end == "else" {
		otherwise, _ = p.block("endfor")
	}
	return func(s *scope, out *writer) flow {
		inner := s.child()
		l := &loop{items: s.items(source(s)), scope: inner}
		if len(l.items) == 0 {
			return otherwise(inner, out)
		}
		atStart := s.changes
		for i, item := range l.items {
			changes, written := s.changes, out.s.Len()
			inner.reset() // what one pass sets, the next does not see
			l.at = i
			inner.set("loop", l)
			if bind(inner, item); body(inner, out) == breaking {
				break
			}
			// Templates that avoid break set a flag in a namespace, and idle through the
			// rest. After a pass that ignores its item and has no effect, all are alike.
			if changes > atStart && changes == s.changes && written == out.s.Len() && !inner.read {
				break
			}
		}
		return onward
	}
}

func filtered(source expression, bind target, condition expression) expression {
	return func(s *scope) value {
		var kept []value
		inner := s.child()
		for _, item := range s.eachItem(source(s)) {
			if bind(inner, item); truth(condition(inner)) {
				kept = append(kept, item)
			}
		}
		return list(kept)
	}
}

// target parses what a value is assigned to: a name, ns.name, or several.
func (p *parser) target() target {
	defer p.nest()()
	targets := []target{p.singleTarget()}
	for p.accept(",") {
		targets = append(targets, p.singleTarget())
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(s *scope, v value) {
		s.read = true // unpacking can fail, so it counts as a use
		for i, item := range s.unpack(v, len(targets)) {
			targets[i](s, item)
		}
	}
}

func (p *parser) singleTarget() target {
	if p.accept("(") {
		inner := p.target()
		p.expect(")")
		return inner
	}
	name := p.name()
	if !p.accept(".") {
		return func(s *scope, v value) { s.set(name, v) }
	}
	var field value = own(p.name())
	return func(s *scope, v value) {
		ns, ok := s.get(name).(namespace)
		if !ok {
			panic(s.fault("cannot set a field of %q, which is not a namespace", name))
		}
		s.put(ns.dict, field, v)
		s.changes++
	}
}

func (p *parser) setStatement() statement {
	bind := p.target()
	var source expression
	if p.accept("=") {
		source = p.tuple(p.expression)
	} else {
		var body statement
		source = p.filters(func(s *scope) value { return s.child().capture(body) })
		body = p.detached("endset")
	}
	return func(s *scope, _ *writer) flow {
		bind(s, source(s))
		return onward
	}
}

type macro struct {
	name       string
	parameters []string
	defaults   []expression
	body       statement
}

func (p *parser) macroStatement() statement {
	m := &macro{name: p.name()}
	p.expect("(")
	p.separated(")", func() {
		name := p.name()
		otherwise := constant(undefined(name))
		if p.accept("=") {
			otherwise = p.expression()
		}
		m.parameters, m.defaults = append(m.parameters, name), append(m.defaults, otherwise)
	})
	m.body = p.detached("endmacro")
	return func(s *scope, _ *writer) flow {
		s.set(m.name, function(func(c call) value { return m.run(s.child(), c) }))
		return onward
	}
}

func (m *macro) run(s *scope, c call) value {
	type absent struct{}
	given := len(c.args)
	if c.named != nil {
		given += len(c.named.keys)
	}
	for i, name := range m.parameters {
		v := c.optional(i, name, absent{})
		if is[absent](v) {
			v = m.defaults[i](s)
		} else {
			given--
		}
		s.set(name, v)
	}
	if given > 0 {
		panic(s.fault("the macro %q is given an argument that it does not take", m.name))
	}
	return s.capture(m.body)
}
