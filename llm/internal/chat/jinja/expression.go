package jinja

import (
	"strconv"
	"strings"
)

func constant(v value) expression { return func(*scope) value { return v } }

// step makes e pay for itself and report its line.
func (p *parser) step(e expression) expression {
	line := p.peek().line
	return func(s *scope) value {
		s.enter()
		s.line = line
		v := e(s)
		s.leave()
		return v
	}
}

func evaluate(s *scope, expressions []expression) []value {
	values := make([]value, s.afford(len(expressions)))
	for i, e := range expressions {
		values[i] = e(s)
	}
	return values
}

// separated parses items between commas up to and including shut.
func (p *parser) separated(shut string, item func()) {
	for !p.accept(shut) {
		if item(); !p.accept(",") {
			p.expect(shut)
			return
		}
	}
}

// tuple parses one element, or several that commas make a tuple.
func (p *parser) tuple(element func() expression) expression {
	items := []expression{element()}
	if !p.peek().is(",") {
		return items[0]
	}
	for p.accept(",") && !p.peek().is(")", "}}", "%}") {
		items = append(items, element())
	}
	return p.step(func(s *scope) value { return sequence{evaluate(s, items), kindTuple} })
}

// The functions from here to primary go from the loosest binding to the tightest.
func (p *parser) expression() expression {
	defer p.nest()()
	e := p.or()
	for p.accept("if") {
		then, condition, otherwise := e, p.or(), constant(undefined("the missing else"))
		if p.accept("else") {
			otherwise = p.expression()
		}
		e = p.step(func(s *scope) value {
			if truth(condition(s)) {
				return then(s)
			}
			return otherwise(s)
		})
	}
	return e
}

func (p *parser) or() expression  { return p.logical("or", p.and) }
func (p *parser) and() expression { return p.logical("and", p.not) }

func (p *parser) logical(op string, operand func() expression) expression {
	e := operand()
	for p.accept(op) {
		left, right := e, operand()
		e = p.step(func(s *scope) value {
			if v := left(s); truth(v) == (op == "or") {
				return v
			}
			return right(s)
		})
	}
	return e
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	operand := p.not()
	return p.step(func(s *scope) value { return !truth(operand(s)) })
}

func (p *parser) comparison() expression {
	operands := []expression{p.arithmetic(0)}
	var ops []string
	for {
		if p.accept("not", "in") {
			ops = append(ops, "not in")
		} else if p.peek().is("==", "!=", "<", "<=", ">", ">=", "in") {
			ops = append(ops, p.next().text)
		} else {
			break
		}
		operands = append(operands, p.arithmetic(0))
	}
	if len(ops) == 0 {
		return operands[0]
	}
	return p.step(func(s *scope) value {
		left := operands[0](s)
		for i, op := range ops {
			right := operands[i+1](s)
			if s.spend(stepCost); !comparisons[op](s.machine, left, right) {
				return false
			}
			left = right
		}
		return true
	})
}

var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(precedence) {
		return p.filters(p.unary())
	}
	e := p.arithmetic(level + 1)
	for p.peek().is(precedence[level]...) {
		left, op, right := e, p.next().text, p.arithmetic(level+1)
		e = p.step(func(s *scope) value { return s.arithmetic(op, left(s), right(s)) })
	}
	return e
}

func (p *parser) unary() expression {
	if !p.peek().is("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	op, operand := p.next().text, p.unary()
	return p.step(func(s *scope) value {
		v := operand(s)
		if f, ok := v.(float64); ok && op == "-" {
			return -f // 0 - 0.0 would lose the sign
		}
		return s.arithmetic(op, int64(0), v)
	})
}

// filters parses the filters and tests that follow e.
func (p *parser) filters(e expression) expression {
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) filter(subject expression) expression {
	name, args := p.name(), arguments{}
	if p.accept("(") {
		args = p.arguments()
	}
	return p.step(func(s *scope) value {
		v := subject(s)
		return args.evaluate(s).filter(name, v)
	})
}

func (p *parser) test(subject expression) expression {
	negated, name, args := p.accept("not"), p.name(), arguments{}
	if t := p.peek(); p.accept("(") {
		args = p.arguments()
	} else if t.kind >= tokenName && !t.is("else", "or", "and", "if", "is") || t.is("[", "{") {
		args.positional = []expression{p.postfix(p.primary())}
	}
	return p.step(func(s *scope) value {
		v := subject(s)
		return args.evaluate(s).test(name, v) != negated
	})
}

type arguments struct {
	positional []expression
	named      []expression // names and values in turn
}

func (p *parser) arguments() (a arguments) {
	p.separated(")", func() {
		if t := p.peek(); t.kind == tokenName && p.accept(t.text, "=") {
			a.named = append(a.named, constant(own(t.text)), p.expression())
		} else {
			a.positional = append(a.positional, p.expression())
		}
	})
	return a
}

func (a arguments) evaluate(s *scope) call {
	c := call{machine: s.machine, args: evaluate(s, a.positional)}
	if a.named != nil {
		c.named = s.dictOf(evaluate(s, a.named))
	}
	return c
}

func (p *parser) postfix(e expression) expression {
	for {
		switch subject := e; {
		case p.accept("."):
			e = p.attribute(subject)
		case p.accept("["):
			e = p.subscript(subject)
		case p.accept("("):
			args := p.arguments()
			e = p.step(func(s *scope) value {
				callee := subject(s)
				f, ok := callee.(function)
				if !ok {
					panic(s.fault("cannot call %s", typeName(callee)))
				}
				s.afford(1)
				return f(args.evaluate(s))
			})
		default:
			return e
		}
	}
}

func (p *parser) attribute(subject expression) expression {
	if p.peek().kind != tokenNumber {
		name := p.name()
		return p.step(func(s *scope) value { return s.attribute(subject(s), name) })
	}
	digits := Text{s: p.next().text} // "0.1" in a.0.1 is two steps
	return p.step(func(s *scope) value { return s.path(subject(s), digits) })
}

func (p *parser) subscript(subject expression) expression {
	parts := []expression{constant(nil), constant(nil), constant(nil)}
	colons := 0
	for {
		if !p.peek().is(":") && (colons == 0 || !p.peek().is("]")) {
			parts[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
		colons++
	}
	if p.expect("]"); colons == 0 {
		return p.step(func(s *scope) value { return s.item(subject(s), parts[0](s)) })
	}
	return p.step(func(s *scope) value { return s.slice(subject(s), parts[0](s), parts[1](s), parts[2](s)) })
}

var keywords = map[string]value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expression {
	var items []expression
	switch t := p.peek(); {
	case t.kind == tokenName:
		if v, ok := keywords[p.next().text]; ok {
			return constant(v)
		}
		return p.step(func(s *scope) value { return s.get(t.text) })
	case t.kind == tokenString:
		var joined strings.Builder
		for p.peek().kind == tokenString {
			joined.WriteString(p.next().text)
		}
		return constant(own(joined.String()))
	case t.kind == tokenNumber:
		return constant(number(p.next()))
	case p.accept("(", ")"):
		return constant(sequence{kind: kindTuple})
	case p.accept("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		p.separated("]", func() { items = append(items, p.expression()) })
		return p.step(func(s *scope) value { return list(evaluate(s, items)) })
	case p.accept("{"):
		p.separated("}", func() {
			key := p.expression()
			p.expect(":")
			items = append(items, key, p.expression())
		})
		return p.step(func(s *scope) value { return s.dictOf(evaluate(s, items)) })
	}
	panic(p.expected("an expression"))
}

func number(t token) value {
	digits := strings.ReplaceAll(t.text, "_", "")
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return n
	}
	f, err := strconv.ParseFloat(digits, 64)
	if err != nil || !strings.ContainsAny(digits, ".eE") {
		panic(faultAt(t.line, "the number %.40s is beyond the limit of 64 bits", t.text))
	}
	return f
}
