package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
)

// A Layout writes an object as Open, its members with Between between them, and Close. A member is BeforeName, the bare
// name, AfterName, the value and AfterValue.
type Layout struct {
	Open, BeforeName, AfterName, AfterValue, Between, Close string
	// BareStrings writes a member that is a string as its own text, which cannot hold AfterValue, with or without the
	// space around that. A member that is true, false or null may be written as Python's word too. [Members] says how
	// to read them back.
	BareStrings bool
}

var python = Syntax{Null: "None", True: "True", False: "False"}

// A Reading says what the text of a member means under BareStrings.
type Reading int

const (
	AsJSON         Reading = iota // JSON, or True, False or None; if it is none of those, a string
	AsString                      // always a string
	AsStringOrNull                // null if it is null or None, or else a string
)

// Members holds the Reading of each member of a tool's arguments.
type Members struct {
	named map[string]Reading
	other Reading
}

// NewMembers works out the readings for a schema. Of one that cannot be compiled, it goes by each property's "type".
func NewMembers(schema []byte) *Members {
	c, err := new(Allowance).newCompiler(schema, Syntax{})
	if err != nil {
		return nil
	}
	m := c.readings(c.objects())
	if c.err != nil {
		m = &Members{named: map[string]Reading{}}
		for _, p := range c.root.get("properties").list() {
			if hasType(p, "string") && hasType(p, "null") {
				m.named[p.name] = AsStringOrNull
			} else if hasType(p, "string") {
				m.named[p.name] = AsString
			}
		}
	}
	return m
}

func hasType(schema *value, name string) bool {
	types := add(schema.get("type").list(), schema.get("type"))
	return slices.ContainsFunc(types, func(t *value) bool { return isString(t) && t.text == name }) ||
		slices.ContainsFunc(schema.get("anyOf").list(), func(part *value) bool { return hasType(part, name) })
}

// Reading returns how to read a member. Nil Members read all as JSON.
func (m *Members) Reading(name string) Reading {
	if m == nil {
		return AsJSON
	}
	if r, named := m.named[name]; named {
		return r
	}
	return m.other
}

func (c *compiler) readings(objects []*shape) *Members {
	named := map[string][]*shape{}
	var other []*shape
	for _, s := range objects {
		names := c.namesOf(s)
		for _, name := range names {
			named[name] = append(named[name], c.set(c.member(s, c.key(name))).shapes...)
		}
		for _, v := range s.values {
			for _, item := range v.items {
				named[item.name] = append(named[item.name], &shape{kind: item.kind, values: []*value{item}})
			}
		}
		for _, class := range c.otherKeys(s, names, true) {
			other = append(other, c.set(c.member(s, class.key)).shapes...)
		}
	}
	m := &Members{named: map[string]Reading{}, other: readingOf(other)}
	for name, shapes := range named {
		m.named[name] = readingOf(shapes)
	}
	return m
}

func readingOf(shapes []*shape) Reading {
	var has [kinds]bool
	listed := true // whether the strings are all from an enum, and so can be told from JSON
	for _, s := range shapes {
		has[s.kind] = true
		listed = listed && (s.kind != kindString || s.values != nil)
	}
	untyped := !slices.Contains(has[:], false)
	mixed := has[kindObject] || has[kindArray] || has[kindNumber] || has[kindBoolean]
	switch {
	case !has[kindString] || untyped || mixed && listed:
		return AsJSON
	case has[kindNull]:
		return AsStringOrNull
	}
	return AsString
}

// objects returns the shapes of the outermost value that are objects.
func (c *compiler) objects() []*shape {
	return c.satisfy(everything[kindObject:kindObject+1], c.whole())
}

// arguments writes the outermost value as an object, in the syntax's layout if it has one.
func (c *compiler) arguments() *grammar.Expr {
	var objects []*shape
	for _, s := range c.objects() {
		objects = append(objects, s.asArguments())
	}
	var ways []*grammar.Expr
	if c.syntax.Arguments == nil {
		for _, s := range objects {
			ways = append(ways, c.writeShape(s))
		}
		return or(ways...)
	}
	f := c.layOut(*c.syntax.Arguments, objects)
	for _, s := range objects {
		if s.values == nil {
			ways = append(ways, c.writeObject(s, f))
		}
		for _, v := range s.values {
			ways = append(ways, c.writeListed(v, f, func(name *grammar.Expr, item *value) *grammar.Expr {
				k := c.key(item.name)
				return f.member(name, k, append(c.member(s, k), term{schema: constant(item)}))
			}))
		}
	}
	return or(ways...)
}

// asArguments returns a shape with no keys but those that it names, if it lists properties and says nothing of others.
// JSON Schema would allow any, but a function that is given an argument which it does not have fails.
func (s *shape) asArguments() *shape {
	lists := slices.ContainsFunc(s.members, func(r memberRule) bool { return r.named != nil })
	expectsOthers := slices.ContainsFunc(s.members, func(r memberRule) bool { return r.patterns != nil || r.rest != nil })
	closed := *s
	closed.onlyNamed = lists && !expectsOthers && len(s.names) == 0 && s.min == 0
	return &closed
}

// constant returns a schema that only one value fits.
func constant(v *value) *value {
	schema := &value{kind: kindObject, id: maxBytes + v.id} // an id that no parsed value has
	k := *v
	k.parent, k.name = schema, "const"
	schema.items, schema.byName = []*value{&k}, map[string]*value{k.name: &k}
	return schema
}

func (c *compiler) layOut(l Layout, objects []*shape) frame {
	text := grammar.Text
	f := frame{
		open: text(l.Open), close: text(l.Close), empty: text(l.Open + l.Close), between: text(l.Between),
		bareKeys: true, reserved: []string{strings.TrimSpace(l.AfterName), strings.TrimSpace(l.Between), l.Close},
	}
	var readings *Members
	if l.BareStrings {
		readings = c.readings(objects)
		f.taken = slices.Sorted(maps.Keys(readings.named))
	}
	f.member = func(name *grammar.Expr, k key, terms []term) *grammar.Expr {
		var written *grammar.Expr
		switch {
		case !l.BareStrings:
			written = c.write(terms)
		case k.known:
			written = c.writeBare(terms, readings.Reading(k.name))
		default:
			written = c.writeBare(terms, readings.other)
		}
		return seq(text(l.BeforeName), name, text(l.AfterName), written, text(l.AfterValue))
	}
	return f
}

// writeBare writes a member's value so that it fits when it is read in a given way.
func (c *compiler) writeBare(terms []term, reading Reading) *grammar.Expr {
	end := c.syntax.Arguments.AfterValue
	if trimmed := strings.TrimSpace(end); trimmed != "" {
		end = trimmed
	}
	values := c.set(terms)
	if len(values.terms) == 0 {
		return c.shared("bare", func() *grammar.Expr { return lexeme(lacking(plain.anyText, end)) })
	}
	null := word(everything[kindNull].values[0], python)
	var ways []*grammar.Expr
	for _, s := range values.shapes {
		switch {
		case s.kind == kindString && reading != AsJSON:
			body := lacking(c.stringBody(s, plain), end)
			if reading == AsStringOrNull {
				body = except(body, null)
			}
			ways = append(ways, lexeme(body))
		case s.kind == kindNull && reading != AsString:
			ways = append(ways, null)
		case reading != AsJSON: // its text would be read as a string
		case s.kind == kindBoolean:
			for _, v := range s.values {
				ways = append(ways, word(v, python))
			}
		case s.kind == kindString && s.values != nil:
			for _, v := range s.values {
				ways = append(ways, c.writeListedBare(v.text, end))
			}
		default:
			ways = append(ways, c.writeShape(s))
		}
	}
	if len(ways) == 0 && values.narrowed.keyword != "" {
		c.fail(values.narrowed.refusal(unproven))
	}
	return or(ways...)
}

// writeListedBare writes a string of an enum that is read AsJSON. It has quotes if it would be misread without them.
func (c *compiler) writeListedBare(s, end string) *grammar.Expr {
	words := []string{python.Null, python.True, python.False}
	if json.Valid([]byte(s)) || slices.Contains(words, strings.TrimSpace(s)) || strings.Contains(s, end) {
		return c.writeStrings(s)
	}
	return lexeme(grammar.Text(s))
}
