package jinja

import (
	"strconv"
	"strings"
)

// attribute is v.name: a method if there is one, else an item.
func (m *machine) attribute(v value, name string) value {
	if f := m.method(v, name); f != nil {
		return f
	}
	return m.item(v, Text{s: name})
}

// item is v[key]: an item if there is one, else a method.
func (m *machine) item(v, key value) value {
	name, isName := key.(Text)
	index, isIndex := asInt(key)
	m.spend(len(name.s))
	var found value
	ok := false
	switch v := v.(type) {
	case undefined:
		panic(m.fault("%.60q is undefined", string(v)))
	case *dict:
		found, ok = m.lookup(v, key)
	case namespace:
		found, ok = m.lookup(v.dict, key)
	case *loop:
		found, ok = v.field(name.s)
	case sequence:
		if i, in := wrapIndex(index, len(v.items)); isIndex && in {
			return v.items[i]
		}
	case Text:
		if isIndex {
			if i, in := wrapIndex(index, m.runeCount(v.s)); in {
				return v.slice(runeOffset(v.s, i), runeOffset(v.s, i+1))
			}
		}
	}
	if ok {
		return found
	}
	if f := m.method(v, name.s); f != nil {
		return f
	}
	if isIndex && !isName {
		return undefined("element " + strconv.FormatInt(index, 10))
	}
	return undefined(name.s)
}

func wrapIndex(i int64, length int) (int, bool) {
	if i < 0 {
		i += int64(length)
	}
	return int(i), 0 <= i && i < int64(length)
}

// path follows a filter's attribute argument, such as "function.name".
func (m *machine) path(v, attribute value) value {
	switch t := attribute.(type) {
	case nil:
		return v
	case Text:
		for part := range strings.SplitSeq(t.s, ".") {
			var key value = Text{s: part}
			if m.spend(itemCost + len(part)); part != "" && part[0] <= '9' {
				if n, err := strconv.ParseInt(part, 10, 64); err == nil {
					key = n
				}
			}
			v = m.item(v, key)
		}
		return v
	}
	return m.item(v, attribute)
}

func (l *loop) field(name string) (value, bool) {
	l.scope.read = true // even if the loop was reached through a namespace
	left := len(l.items) - l.at
	switch {
	case name == "index0":
		return int64(l.at), true
	case name == "index":
		return int64(l.at + 1), true
	case name == "revindex0":
		return int64(left - 1), true
	case name == "revindex":
		return int64(left), true
	case name == "length":
		return int64(len(l.items)), true
	case name == "depth0":
		return int64(0), true
	case name == "depth":
		return int64(1), true
	case name == "first":
		return l.at == 0, true
	case name == "last":
		return left == 1, true
	case name == "previtem" && l.at > 0:
		return l.items[l.at-1], true
	case name == "nextitem" && left > 1:
		return l.items[l.at+1], true
	case name == "cycle":
		return function(func(c call) value { return c.required(l.at%max(1, len(c.args)), "items") }), true
	}
	return nil, false
}

// slice is v[start:stop:step], where nil is a bound left out.
func (m *machine) slice(v, start, stop, stride value) value {
	step := int64(1)
	if stride != nil {
		if step = max(-1<<40, min(m.integer(stride), 1<<40)); step == 0 {
			panic(m.fault("a slice's step cannot be zero"))
		}
	}
	switch v := v.(type) {
	case Text:
		if step != 1 {
			return m.join(m.sliceItems(m.characters(v), start, stop, step), Text{})
		}
		from, to := m.bounds(m.runeCount(v.s), start, stop, step)
		return v.slice(runeOffset(v.s, int(from)), runeOffset(v.s, int(max(from, to))))
	case sequence:
		return sequence{m.sliceItems(v.items, start, stop, step), v.kind}
	}
	panic(m.fault("cannot slice %s", typeName(v)))
}

func (m *machine) sliceItems(items []value, start, stop value, step int64) []value {
	from, to := m.bounds(len(items), start, stop, step)
	if step == 1 {
		return items[from:max(from, to)]
	}
	var out []value
	for i := from; step > 0 && i < to || step < 0 && i > to; i += step {
		m.afford(1)
		out = append(out, items[i])
	}
	return out
}

func (m *machine) bounds(length int, start, stop value, step int64) (from, to int64) {
	low, high := int64(0), int64(length)
	if from, to = low, high; step < 0 {
		low, high = low-1, high-1
		from, to = high, low
	}
	bound := func(v value, otherwise int64) int64 {
		if v == nil {
			return otherwise
		}
		i := m.integer(v)
		if i < 0 {
			i += int64(length)
		}
		return max(low, min(i, high))
	}
	return bound(start, from), bound(stop, to)
}

// method returns v's method of that name, or nil.
func (m *machine) method(v value, name string) function {
	switch v := v.(type) {
	case Text:
		if upper, ok := casings[name]; ok {
			return func(call) value { return m.recase(v, upper) }
		}
		if f, ok := stringMethods[name]; ok {
			return func(c call) value { return f(c, v) }
		}
	case *dict:
		if f, ok := dictMethods[name]; ok {
			return func(c call) value { return f(c, v) }
		}
	}
	return nil
}

var dictMethods = map[string]func(c call, d *dict) value{
	"items":  func(c call, d *dict) value { return list(c.pairs(d)) },
	"keys":   func(_ call, d *dict) value { return list(d.keys) },
	"values": func(_ call, d *dict) value { return list(d.values) },
	"get": func(c call, d *dict) value {
		if v, ok := c.lookup(d, c.required(0, "key")); ok {
			return v
		}
		return c.optional(1, "default", nil)
	},
}

var stringMethods = map[string]func(c call, t Text) value{
	"strip":      func(c call, t Text) value { return c.strip(t, c.optional(0, "chars", nil), true, true) },
	"lstrip":     func(c call, t Text) value { return c.strip(t, c.optional(0, "chars", nil), true, false) },
	"rstrip":     func(c call, t Text) value { return c.strip(t, c.optional(0, "chars", nil), false, true) },
	"startswith": affixMethod(strings.HasPrefix),
	"endswith":   affixMethod(strings.HasSuffix),
	"splitlines": func(c call, t Text) value { return list(c.atMost(0).lines(t)) },
	"join":       func(c call, t Text) value { return c.join(c.eachItem(c.required(0, "iterable")), t) },
	"split":      splitMethod,
	"format":     formatMethod,
	"replace": func(c call, t Text) value {
		return c.replace(t, c.string(c.required(0, "old")).s, c.string(c.required(1, "new")), c.count(2, "count"))
	},
	"find": func(c call, t Text) value {
		i := c.find(t.s, c.string(c.atMost(1).required(0, "sub")).s)
		if i < 0 {
			return int64(-1)
		}
		return int64(c.runeCount(t.s[:i]))
	},
	"count": func(c call, t Text) value {
		if sub := c.string(c.atMost(1).required(0, "sub")).s; sub != "" {
			return int64(len(c.split(t, sub, -1)) - 1)
		}
		return int64(c.runeCount(t.s) + 1)
	},
}

func affixMethod(has func(s, affix string) bool) func(call, Text) value {
	return func(c call, t Text) value {
		affixes := []value{c.atMost(1).required(0, "affix")}
		if several, ok := affixes[0].(sequence); ok {
			affixes = c.eachItem(several)
		}
		for _, v := range affixes {
			affix := c.string(v).s
			if c.spend(len(affix)); has(t.s, affix) {
				return true
			}
		}
		return false
	}
}

func splitMethod(c call, t Text) value {
	separator, limit := c.optional(0, "sep", nil), c.count(1, "maxsplit")
	if separator == nil {
		return list(c.fields(t, limit))
	}
	if c.string(separator).s == "" {
		panic(c.fault("cannot split at the empty string"))
	}
	return list(c.split(t, c.string(separator).s, limit))
}

// formatMethod is str.format for fields without a format: {}, {0} and {name}.
func formatMethod(c call, t Text) value {
	w := c.newWriter()
	for next := 0; ; {
		i := strings.IndexAny(t.s, "{}")
		if i < 0 {
			return w.write(t).text()
		}
		c.afford(1)
		if strings.HasPrefix(t.s[i+1:], t.s[i:i+1]) {
			w.write(t.slice(0, i+1))
			t = t.slice(i+2, len(t.s))
			continue
		}
		field, _, closed := strings.Cut(t.s[i+1:], "}")
		if c.spend(len(field)); !closed || t.s[i] == '}' || strings.ContainsAny(field, ":!.[") {
			panic(c.fault("the format field %.20q is not supported", t.s[i:]))
		}
		position, err := strconv.Atoi(field)
		if field == "" {
			position, next = next, next+1
		} else if err != nil || position < 0 {
			position = len(c.args)
		}
		w.write(t.slice(0, i), c.text(c.required(position, field)))
		t = t.slice(i+len(field)+2, len(t.s))
	}
}
