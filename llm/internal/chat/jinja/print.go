package jinja

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// text is Python's str.
func (m *machine) text(v value) Text {
	switch v := v.(type) {
	case Text:
		return v
	case undefined:
		return Text{}
	}
	p := printer{writer: m.newWriter(), comma: own(", "), colon: own(": ")}
	p.print(v, 0)
	return p.text()
}

// toJSON is Python's json.dumps, with the arguments that transformers gives tojson.
func (c call) toJSON(v value) Text {
	p := printer{
		writer: c.newWriter(), json: true, comma: own(", "), colon: own(": "),
		asciiOnly: truth(c.optional(0, "ensure_ascii", false)), sortKeys: truth(c.optional(3, "sort_keys", false)),
	}
	if indent := c.optional(1, "indent", nil); indent != nil {
		p.indent, p.comma = new(c.padding(indent)), own(",")
	}
	if separators := c.optional(2, "separators", nil); separators != nil {
		both := c.unpack(separators, 2)
		p.comma, p.colon = c.string(both[0]), c.string(both[1])
	}
	p.print(v, 0)
	return p.text()
}

// A printer writes values as JSON or as Python's repr.
type printer struct {
	*writer
	json, asciiOnly, sortKeys bool
	comma, colon              Text
	indent                    *Text
}

var jsonWords = map[string]string{"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

func (p printer) print(v value, level int) {
	p.m.enter()
	defer p.m.leave()
	p.m.afford(1)
	switch v := v.(type) {
	case Text:
		p.quote(v)
	case sequence:
		p.printSequence(v, level)
	case *dict:
		p.printDict(v, level)
	default:
		p.writeOwn(p.scalar(v))
	}
}

func (p printer) scalar(v value) (word string) {
	switch v := v.(type) {
	case nil:
		word = "None"
	case bool:
		word = map[bool]string{false: "False", true: "True"}[v]
	case int64:
		word = strconv.FormatInt(v, 10)
	case float64:
		word = formatFloat(v)
	default:
		panic(p.m.fault("cannot print %s", typeName(v)))
	}
	if p.json && jsonWords[word] != "" {
		return jsonWords[word]
	}
	return word
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f), math.IsInf(f, 0):
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(f)), "+")
	case size != 0 && size < 1e-4, size >= 1e16:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func (p printer) printSequence(s sequence, level int) {
	open, shut := "[", "]"
	if s.kind == kindTuple && !p.json {
		if open, shut = "(", ")"; len(s.items) == 1 {
			shut = ",)"
		}
	}
	p.enclose(open, shut, s.items, level, func(item value) { p.print(item, level+1) })
}

func (p printer) printDict(d *dict, level int) {
	keys := d.keys
	if p.sortKeys {
		keys = p.m.sorted(keys, func(key value) value { return key }, false)
	}
	p.enclose("{", "}", keys, level, func(key value) {
		v, _ := p.m.lookup(d, key)
		if p.json && !is[Text](key) {
			key = own(p.scalar(key))
		}
		p.print(key, level+1)
		p.write(p.colon)
		p.print(v, level+1)
	})
}

func (p printer) enclose(open, shut string, items []value, level int, each func(value)) {
	newline := func(level int) {
		if p.indent != nil && len(items) > 0 {
			p.writeOwn("\n")
			for range level {
				p.m.spend(stepCost)
				p.write(*p.indent)
			}
		}
	}
	p.writeOwn(open)
	for i, item := range items {
		if i > 0 {
			p.write(p.comma)
		}
		newline(level + 1)
		each(item)
	}
	newline(level)
	p.writeOwn(shut)
}

func (p printer) quote(t Text) {
	p.m.spendEach(int64(len(t.s)), 4)
	mark := '"'
	if !p.json && (!strings.Contains(t.s, "'") || strings.Contains(t.s, `"`)) {
		mark = '\''
	}
	var out strings.Builder
	out.WriteRune(mark)
	for _, r := range t.s {
		if escaped := p.escape(r, mark); escaped != "" {
			p.m.afford(1)
			out.WriteString(escaped)
		} else {
			out.WriteRune(r)
		}
	}
	out.WriteRune(mark)
	p.write(t.derive(out.String()))
}

// escape returns "" for a character that stands as it is.
func (p printer) escape(r, mark rune) string {
	if r == mark || r == '\\' {
		return `\` + string(r)
	}
	if ' ' <= r && r <= '~' {
		return ""
	}
	if i := strings.IndexRune("\n\r\t\b\f", r); i >= 0 && (p.json || i < 3) {
		return `\` + "nrtbf"[i:i+1]
	}
	switch {
	case p.json && r >= ' ' && !p.asciiOnly, !p.json && unicode.IsPrint(r):
		return ""
	case !p.json && r <= 0xFF:
		return fmt.Sprintf(`\x%02x`, r)
	case r <= 0xFFFF:
		return fmt.Sprintf(`\u%04x`, r)
	case !p.json:
		return fmt.Sprintf(`\U%08x`, r)
	}
	high, low := utf16.EncodeRune(r)
	return fmt.Sprintf(`\u%04x\u%04x`, high, low)
}
