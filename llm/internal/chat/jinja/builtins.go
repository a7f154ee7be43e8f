package jinja

import (
	"fmt"
	"slices"
	"strings"
)

// A call is the arguments of a function, method, filter or test.
type call struct {
	*machine
	args  []value
	named *dict // nil if there are none
}

// optional returns the argument given at that position or by that name.
func (c call) optional(position int, name string, otherwise value) value {
	if position < len(c.args) {
		return c.args[position]
	}
	if c.named != nil {
		if v, ok := c.lookup(c.named, Text{s: name}); ok {
			return v
		}
	}
	return otherwise
}

func (c call) required(position int, name string) value {
	type absent struct{}
	v := c.optional(position, name, absent{})
	if is[absent](v) {
		panic(c.fault("the argument %.60q is missing", name))
	}
	return v
}

// count returns an optional limit, which is negative for none.
func (c call) count(position int, name string) int64 {
	if v := c.optional(position, name, nil); v != nil {
		return max(-1, c.integer(v))
	}
	return -1
}

// atMost refuses arguments that Python would use and that would be ignored here.
func (c call) atMost(n int) call {
	if len(c.args) > n || c.named != nil {
		panic(c.fault("this call is not supported with named arguments or more than %d", n))
	}
	return c
}

// from returns the call without its first n positional arguments.
func (c call) from(n int) call {
	c.args = c.args[min(n, len(c.args)):]
	return c
}

var globals = map[string]function{
	"dict":         func(c call) value { return c.gather() },
	"namespace":    func(c call) value { return namespace{c.gather()} },
	"range":        rangeFunction,
	"strftime_now": strftimeNow,
	"raise_exception": func(c call) value {
		panic(fault{fmt.Errorf("%w: %.500s", ErrRaised, c.text(c.required(0, "message")))})
	},
}

// gather makes a dict as Python's dict() does.
func (c call) gather() *dict {
	d := c.newDict()
	sources := c.args
	if c.named != nil {
		sources = append(sources[:len(sources):len(sources)], c.named)
	}
	for _, source := range sources {
		if from, ok := source.(*dict); ok {
			source = list(c.pairs(from))
		}
		for _, pair := range c.eachItem(source) {
			both := c.unpack(pair, 2)
			c.put(d, both[0], both[1])
		}
	}
	return d
}

func (m *machine) unpack(v value, n int) []value {
	items := m.items(v)
	if len(items) != n {
		panic(m.fault("cannot unpack %d values into %d names", len(items), n))
	}
	return items
}

const maxRange = 100_000 // as in Jinja's sandbox

func rangeFunction(c call) value {
	start, stop := int64(0), c.integer(c.atMost(3).required(0, "stop"))
	if len(c.args) > 1 {
		start, stop = stop, c.integer(c.args[1])
	}
	step := c.integer(c.optional(2, "step", int64(1)))
	if step == 0 {
		panic(c.fault("a range's step cannot be zero"))
	}
	switch {
	case step == 1 && 0 <= start && start <= stop && stop <= maxRange:
		c.countTo(stop)
		return list(c.upward[start:stop])
	case step == -1 && -1 <= stop && stop <= start && start < maxRange:
		c.countTo(start + 1)
		top := int64(len(c.downward) - 1)
		return list(c.downward[top-start : top-stop])
	}
	var items []value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if c.afford(1); len(items) == maxRange {
			panic(c.fault("a range exceeds the limit of %d items", maxRange))
		}
		items = append(items, i)
	}
	return list(items)
}

// countTo makes m.upward and m.downward hold at least the numbers below n. The
// usual ranges are parts of them, so a template can ask for one in every message.
func (m *machine) countTo(n int64) {
	if n <= int64(len(m.upward)) {
		return
	}
	m.upward = make([]value, m.afford(min(2*int(n), maxRange)))
	for i := range m.upward {
		m.upward[i] = int64(i)
	}
	m.downward = slices.Clone(m.upward)
	slices.Reverse(m.downward)
}

var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2",
	"j": "002", "A": "Monday", "a": "Mon", "H": "15", "I": "03", "-I": "3", "M": "04", "S": "05", "p": "PM",
	"F": "2006-01-02", "T": "15:04:05", "%": "%",
	"z": "", "Z": "", // Python's now() has no zone
}

func strftimeNow(c call) value {
	format := c.string(c.required(0, "format"))
	c.spendEach(int64(len(format.s)), itemCost)
	var out []byte
	for rest := format.s; ; {
		plain, after, found := strings.Cut(rest, "%")
		if out = append(out, plain...); !found {
			return format.derive(string(out))
		}
		n := min(1, len(after))
		if strings.HasPrefix(after, "-") {
			n = min(2, len(after))
		}
		layout, ok := timeLayouts[after[:n]]
		if !ok {
			panic(c.fault("strftime_now: %q is not supported", "%"+after[:n]))
		}
		out, rest = c.now.AppendFormat(out, layout), after[n:]
	}
}

var typeTests = map[string]func(value) bool{
	"defined":   func(v value) bool { return !is[undefined](v) },
	"undefined": is[undefined],
	"none":      func(v value) bool { return v == nil },
	"boolean":   is[bool],
	"true":      func(v value) bool { return is[bool](v) && truth(v) },
	"false":     func(v value) bool { return is[bool](v) && !truth(v) },
	"integer":   is[int64],
	"float":     is[float64],
	"number":    func(v value) bool { _, ok := asFloat(v); return ok },
	"string":    is[Text],
	"mapping":   is[*dict],
	"callable":  func(v value) bool { return is[function](v) || is[undefined](v) },
	"iterable":  isIterable,
	"sequence":  func(v value) bool { return isIterable(v) && typeName(v) != kindGenerator },
}

func isIterable(v value) bool {
	return is[sequence](v) || is[Text](v) || is[*dict](v) || is[undefined](v)
}

var comparisonNames = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=", "gt": ">", "greaterthan": ">", "ge": ">=",
}

// test is `v is name(args)`.
func (c call) test(name string, v value) bool {
	if c.spend(len(name)); comparisonNames[name] != "" {
		name = comparisonNames[name]
	}
	if holds, ok := typeTests[name]; ok {
		return holds(v)
	}
	if holds, ok := comparisons[name]; ok {
		return holds(c.machine, v, c.required(0, "other"))
	}
	switch name {
	case "odd", "even":
		return truth(c.arithmetic("%", v, int64(2))) == (name == "odd")
	case "divisibleby":
		return !truth(c.arithmetic("%", v, c.required(0, "num")))
	case "sameas":
		other := c.required(0, "other")
		return typeName(v) == typeName(other) && c.equal(v, other)
	}
	panic(c.fault("the test %.60q is not supported", name))
}
