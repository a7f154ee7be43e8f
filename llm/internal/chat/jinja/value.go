package jinja

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A value is nil, undefined, bool, int64, float64, Text, sequence, *dict,
// namespace, *loop or function. Only a namespace can change.
type value any

// undefined holds the name that was not found.
type undefined string

type sequence struct {
	items []value
	kind  string // Python's name for it
}

const kindList, kindTuple, kindGenerator = "list", "tuple", "generator"

func list(items []value) sequence { return sequence{items, kindList} }

// A dict keeps its keys in the order of insertion.
type dict struct {
	keys, values []value
	index        map[any]int // nil while the keys are a few strings, as in a message
}

// fewKeys is how many keys are searched faster than they are hashed.
const fewKeys = 8

type namespace struct{ *dict }

type function func(c call) value

type loop struct {
	items []value
	at    int
	scope *scope // of its passes
}

func (m *machine) newDict() *dict {
	m.spend(2 * tableCost)
	return &dict{}
}

// afford pays for n items and returns n.
func (m *machine) afford(n int) int {
	m.spendEach(int64(n), itemCost)
	return n
}

func (m *machine) hashable(key value) any {
	switch k := key.(type) {
	case Text:
		m.spend(len(k.s))
		return k.s
	case undefined:
		return undefined("")
	case nil:
		return nil
	}
	if f, ok := asFloat(key); ok {
		return f
	}
	panic(m.fault("a %s cannot be a key", typeName(key)))
}

// position returns the place of a key in d, and whether it has one.
func (m *machine) position(d *dict, key value) (int, bool) {
	if d.index != nil {
		i, ok := d.index[m.hashable(key)]
		return i, ok
	}
	name, ok := key.(Text)
	if !ok {
		m.hashable(key) // for its fault
		return 0, false
	}
	m.spend(len(name.s))
	i := slices.IndexFunc(d.keys, func(k value) bool { return m.string(k).s == name.s })
	return i, i >= 0
}

func (m *machine) put(d *dict, key, v value) {
	if i, ok := m.position(d, key); ok {
		d.values[i] = v
		return
	}
	m.afford(3)
	d.keys, d.values = append(d.keys, key), append(d.values, v)
	if d.index == nil && (len(d.keys) > fewKeys || !is[Text](key)) {
		d.index = map[any]int{}
	}
	for d.index != nil && len(d.index) < len(d.keys) {
		i := len(d.index)
		d.index[m.hashable(d.keys[i])] = i
	}
}

func (m *machine) lookup(d *dict, key value) (value, bool) {
	if i, ok := m.position(d, key); ok {
		return d.values[i], true
	}
	return nil, false
}

func (m *machine) pairs(d *dict) []value {
	m.afford(len(d.keys))
	pairs := make([]value, m.afford(len(d.keys)))
	for i, key := range d.keys {
		pairs[i] = sequence{[]value{key, d.values[i]}, kindTuple}
	}
	return pairs
}

func typeName(v value) string {
	switch v := v.(type) {
	case nil:
		return "none"
	case undefined:
		return fmt.Sprintf("undefined %.60q", string(v))
	case bool:
		return "boolean"
	case int64:
		return "integer"
	case float64:
		return "float"
	case Text:
		return "string"
	case sequence:
		return v.kind
	case *dict:
		return "mapping"
	case namespace:
		return "namespace"
	case *loop:
		return "loop"
	}
	return "function"
}

func is[T any](v value) bool {
	_, ok := v.(T)
	return ok
}

func truth(v value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case Text:
		return v.s != ""
	case sequence:
		return len(v.items) > 0 || v.kind == kindGenerator
	case *dict:
		return len(v.keys) > 0
	}
	f, isNumber := asFloat(v)
	return !isNumber || f != 0
}

func asInt(v value) (int64, bool) {
	if b, ok := v.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := v.(int64)
	return n, ok
}

func asFloat(v value) (float64, bool) {
	if n, ok := asInt(v); ok {
		return float64(n), true
	}
	f, ok := v.(float64)
	return f, ok
}

func (m *machine) integer(v value) int64 {
	n, ok := asInt(v)
	if !ok {
		panic(m.fault("expected an integer, found %s", typeName(v)))
	}
	return n
}

func (m *machine) string(v value) Text {
	t, ok := v.(Text)
	if !ok {
		panic(m.fault("expected a string, found %s", typeName(v)))
	}
	return t
}

// items returns what a loop over v visits. The caller must not change it.
func (m *machine) items(v value) (items []value) {
	switch v := v.(type) {
	case undefined:
	case sequence:
		items = v.items
	case *dict:
		items = v.keys
	case Text:
		items = m.characters(v)
	default:
		panic(m.fault("cannot loop over %s", typeName(v)))
	}
	return items
}

// eachItem is items for a caller that will do something with every one.
func (m *machine) eachItem(v value) []value {
	items := m.items(v)
	m.afford(len(items))
	return items
}

func (m *machine) equal(a, b value) bool {
	m.enter()
	defer m.leave()
	switch a := a.(type) {
	case Text:
		b, ok := b.(Text)
		m.spend(min(len(a.s), len(b.s)) / 8)
		return ok && a.s == b.s
	case sequence:
		b, ok := b.(sequence)
		return ok && a.kind == b.kind && slices.EqualFunc(a.items, b.items, m.equal)
	case *dict:
		b, ok := b.(*dict)
		return ok && m.equalDicts(a, b)
	case undefined:
		return is[undefined](b)
	case nil, namespace, *loop:
		return a == b
	}
	x, okA := asFloat(a)
	y, okB := asFloat(b)
	return okA && okB && x == y && (!is[int64](a) || !is[int64](b) || a == b)
}

func (m *machine) equalDicts(a, b *dict) bool {
	for i, key := range a.keys {
		if v, ok := m.lookup(b, key); !ok || !m.equal(a.values[i], v) {
			return false
		}
	}
	return len(a.keys) == len(b.keys)
}

func (m *machine) compare(a, b value) int {
	m.enter()
	defer m.leave()
	switch a := a.(type) {
	case Text:
		if b, ok := b.(Text); ok {
			m.spend(min(len(a.s), len(b.s)) / 8)
			return strings.Compare(a.s, b.s)
		}
	case sequence:
		if b, ok := b.(sequence); ok {
			return slices.CompareFunc(a.items, b.items, m.compare)
		}
	}
	x, okA := asFloat(a)
	y, okB := asFloat(b)
	if !okA || !okB {
		panic(m.fault("cannot order %s and %s", typeName(a), typeName(b)))
	}
	return cmp.Compare(x, y)
}

func (m *machine) contains(container, item value) bool {
	switch c := container.(type) {
	case Text:
		return m.find(c.s, m.string(item).s) >= 0
	case *dict:
		_, ok := m.lookup(c, item)
		return ok
	}
	return slices.ContainsFunc(m.items(container), func(v value) bool { return m.equal(v, item) })
}

var comparisons = map[string]func(m *machine, a, b value) bool{
	"==":     (*machine).equal,
	"!=":     func(m *machine, a, b value) bool { return !m.equal(a, b) },
	"<":      func(m *machine, a, b value) bool { return m.compare(a, b) < 0 },
	"<=":     func(m *machine, a, b value) bool { return m.compare(a, b) <= 0 },
	">":      func(m *machine, a, b value) bool { return m.compare(a, b) > 0 },
	">=":     func(m *machine, a, b value) bool { return m.compare(a, b) >= 0 },
	"in":     func(m *machine, a, b value) bool { return m.contains(b, a) },
	"not in": func(m *machine, a, b value) bool { return !m.contains(b, a) },
}

func (m *machine) arithmetic(op string, a, b value) value {
	if op == "~" || op == "+" && is[Text](a) && is[Text](b) {
		return m.concat(m.text(a), m.text(b))
	}
	if x, ok := a.(sequence); ok && op == "+" {
		if y, ok := b.(sequence); ok && x.kind == y.kind {
			m.spendEach(int64(len(x.items)+len(y.items)), stepCost)
			return sequence{slices.Concat(x.items, y.items), x.kind}
		}
	}
	if op == "*" {
		if is[int64](a) {
			a, b = b, a
		}
		if n, ok := asInt(b); ok && (is[Text](a) || is[sequence](a)) {
			return m.repeat(a, max(0, n))
		}
	}
	x, okA := asFloat(a)
	y, okB := asFloat(b)
	if !okA || !okB {
		panic(m.fault("cannot apply %s to %s and %s", op, typeName(a), typeName(b)))
	}
	if y == 0 && (op == "/" || op == "//" || op == "%") {
		panic(m.fault("division by zero"))
	}
	result := floatArithmetic(op, x, y)
	if is[float64](a) || is[float64](b) || op == "/" || op == "**" && y < 0 {
		return result
	}
	// Within these bounds float64 is exact, so it serves for integers too.
	if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= 1<<53 {
		panic(m.fault("integer arithmetic beyond the limit of 2**53"))
	}
	return int64(result)
}

func floatArithmetic(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	case "//":
		return math.Floor(x / y)
	}
	return x - y*math.Floor(x/y) // Python's remainder has the sign of y
}

func (m *machine) repeat(v value, n int64) value {
	if s, ok := v.(sequence); ok {
		m.spendEach(n, stepCost*len(s.items)+1)
		return sequence{slices.Repeat(s.items, int(n)), s.kind}
	}
	t := m.string(v)
	m.spendEach(n, 2*len(t.s)+1)
	return Text{strings.Repeat(t.s, int(n)), strings.Repeat(t.mask, int(n))}
}
