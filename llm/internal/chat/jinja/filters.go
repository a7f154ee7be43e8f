package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// filter is `v | name(args)`.
func (c call) filter(name string, v value) value {
	c.enter()
	defer c.leave()
	c.spend(itemCost + len(name))
	for _, group := range []func(call, string, value) (value, bool){call.textFilter, call.itemsFilter, call.otherFilter} {
		if result, ok := group(c, name, v); ok {
			return result
		}
	}
	panic(c.fault("the filter %.60q is not supported", name))
}

func (c call) textFilter(name string, v value) (value, bool) {
	switch name {
	case "string", "safe":
		return c.text(v), true
	case "trim":
		return c.strip(c.text(v), c.optional(0, "chars", nil), true, true), true
	case "upper", "lower", "capitalize":
		return c.recase(c.text(v), casings[name]), true
	case "title": // not str.title: an apostrophe starts no word
		return c.recase(c.text(v), func(r rune) bool { return r == startOfText || isSpace(r) || strings.ContainsRune("-({[<", r) }), true
	case "replace":
		return c.replace(c.text(v), c.text(c.required(0, "old")).s, c.text(c.required(1, "new")), c.count(2, "count")), true
	case "indent":
		return c.indent(c.string(v)), true
	case "tojson":
		return c.toJSON(v), true
	}
	return nil, false
}

func (c call) itemsFilter(name string, v value) (value, bool) {
	switch name {
	case "list":
		return list(c.items(v)), true
	case "first":
		return c.item(list(c.items(v)), int64(0)), true
	case "last":
		return c.item(list(c.items(v)), int64(-1)), true
	case "join":
		return c.join(c.pluck(v, c.optional(1, "attribute", nil)), c.text(c.optional(0, "d", Text{}))), true
	case "reverse":
		if is[Text](v) {
			return c.slice(v, nil, nil, int64(-1)), true
		}
		return sequence{c.sliceItems(c.items(v), nil, nil, -1), kindGenerator}, true
	case "select", "reject", "selectattr", "rejectattr":
		return sequence{c.choose(v, strings.HasPrefix(name, "select"), strings.HasSuffix(name, "attr")), kindGenerator}, true
	case "map":
		return sequence{c.mapItems(v), kindGenerator}, true
	case "sort":
		return list(c.sorted(c.items(v), c.sortKey(1, c.optional(2, "attribute", nil)), truth(c.optional(0, "reverse", false)))), true
	case "min", "max":
		return c.item(list(c.sorted(c.items(v), c.sortKey(0, c.optional(1, "attribute", nil)), name == "max")), int64(0)), true
	case "unique":
		return sequence{c.unique(v), kindGenerator}, true
	case "sum":
		total := c.optional(1, "start", int64(0))
		for _, item := range c.pluck(v, c.optional(0, "attribute", nil)) {
			total = c.arithmetic("+", total, item)
		}
		return total, true
	}
	return nil, false
}

func (c call) otherFilter(name string, v value) (value, bool) {
	switch name {
	case "default", "d":
		if is[undefined](v) || truth(c.optional(1, "boolean", false)) && !truth(v) {
			return c.optional(0, "default_value", Text{}), true
		}
		return v, true
	case "length", "count":
		if t, ok := v.(Text); ok {
			return int64(c.runeCount(t.s)), true
		}
		return int64(len(c.items(v))), true
	case "items":
		return sequence{c.mappingPairs(v), kindGenerator}, true
	case "dictsort":
		by, _ := asInt(c.text(c.optional(1, "by", Text{})).s == "value") // the place in a pair
		return list(c.sorted(c.mappingPairs(v), c.sortKey(0, by), truth(c.optional(2, "reverse", false)))), true
	case "abs":
		if c.compare(v, int64(0)) < 0 {
			return c.arithmetic("-", int64(0), v), true
		}
		return v, true
	case "int":
		if is[int64](v) {
			return v, true
		}
		if f, ok := c.atMost(1).number(v); ok && math.Abs(f) < 1<<63 {
			return int64(f), true
		}
		return c.optional(0, "default", int64(0)), true
	case "float":
		if f, ok := c.number(v); ok {
			return f, true
		}
		return c.optional(0, "default", 0.0), true
	}
	return nil, false
}

func (m *machine) number(v value) (float64, bool) {
	if t, ok := v.(Text); ok {
		m.spendEach(int64(len(t.s)), 4)
		f, err := strconv.ParseFloat(strings.TrimSpace(t.s), 64)
		return f, err == nil
	}
	return asFloat(v)
}

func (m *machine) mappingPairs(v value) []value {
	switch v := v.(type) {
	case undefined:
		return nil
	case *dict:
		return m.pairs(v)
	}
	panic(m.fault("expected a mapping, found %s", typeName(v)))
}

// pluck returns a new list of that attribute of each item; nil is the item itself.
func (m *machine) pluck(v, attribute value) []value {
	items := slices.Clone(m.eachItem(v))
	for i, item := range items {
		items[i] = m.path(item, attribute)
	}
	return items
}

func (c call) choose(v value, keep, byAttribute bool) (chosen []value) {
	var attribute value
	if byAttribute {
		attribute, c = c.required(0, "attribute"), c.from(1)
	}
	if !truth(v) {
		return nil
	}
	for _, item := range c.eachItem(v) {
		subject := c.path(item, attribute)
		passes := truth(subject)
		if len(c.args) > 0 {
			passes = c.from(1).test(c.string(c.args[0]).s, subject)
		}
		if passes == keep {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

func (c call) mapItems(v value) []value {
	if !truth(v) {
		return nil
	}
	var attribute value
	if len(c.args) == 0 {
		attribute = c.required(0, "attribute")
	}
	items := c.pluck(v, attribute)
	for i, item := range items {
		if len(c.args) > 0 {
			items[i] = c.from(1).filter(c.string(c.args[0]).s, item)
		} else if is[undefined](item) {
			items[i] = c.optional(0, "default", item)
		}
	}
	return items
}

// sortKey returns what items are compared by. caseArgument is the position of
// the filter's case_sensitive.
func (c call) sortKey(caseArgument int, attribute value) func(value) value {
	fold := !truth(c.optional(caseArgument, "case_sensitive", false))
	return func(item value) value {
		key := c.path(item, attribute)
		if t, ok := key.(Text); ok && fold {
			return c.recase(t, casings["lower"])
		}
		return key
	}
}

func (m *machine) sorted(items []value, key func(value) value, reverse bool) []value {
	keyed := make([][2]value, m.afford(len(items)))
	for i, item := range items {
		keyed[i] = [2]value{key(item), item}
	}
	slices.SortStableFunc(keyed, func(a, b [2]value) int {
		if m.spend(stepCost); reverse {
			a, b = b, a
		}
		return m.compare(a[0], b[0])
	})
	out := make([]value, len(items))
	for i, pair := range keyed {
		out[i] = pair[1]
	}
	return out
}

func (c call) unique(v value) []value {
	seen, key := c.newDict(), c.sortKey(0, c.optional(1, "attribute", nil))
	for _, item := range c.eachItem(v) {
		k := key(item)
		if _, ok := c.lookup(seen, k); !ok {
			c.put(seen, k, item)
		}
	}
	return seen.values
}

// padding turns an indent argument, a string or a width, into text.
func (m *machine) padding(width value) Text {
	if is[Text](width) {
		return m.string(width)
	}
	return m.text(m.arithmetic("*", own(" "), m.integer(width)))
}

func (c call) indent(t Text) Text {
	pad := c.padding(c.optional(0, "width", int64(4)))
	first, blank := truth(c.optional(1, "first", false)), truth(c.optional(2, "blank", false))
	w := c.newWriter()
	for i, line := range c.lines(c.concat(t, own("\n"))) {
		if i > 0 {
			w.writeOwn("\n")
		}
		if i == 0 && first || i > 0 && (blank || truth(line)) {
			w.write(pad)
		}
		w.write(c.string(line))
	}
	return w.text()
}
