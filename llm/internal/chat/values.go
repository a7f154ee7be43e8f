package chat

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A valueReader turns a value into JSON as it comes. It takes JSON, which it passes on as it is, and the ways of Python
// and Gemma, which small models also mix into JSON: single quotes, bare keys, True, raw line ends and trailing commas.
type valueReader struct {
	*parser
	put    func(string)
	broken func() // if not the parser's fail
	// endsString, if set, must match what follows the quote that closes an outermost string in single quotes.
	endsString *regexp.Regexp
}

// wholeValue reads a value, and leaves its text in the draft.
func (p *parser) wholeValue(broken func(), then func(string)) {
	var text strings.Builder
	v := valueReader{parser: p, put: func(piece string) { text.WriteString(unflagged(piece)) }, broken: broken}
	v.value(func() { then(strings.TrimSpace(text.String())) })
}

// looseJSON returns the JSON of a text that is one value.
func looseJSON(text string) (value string, ok bool) {
	p := &parser{Reply: &Reply{Prompt: &Prompt{}}, over: true}
	stop := func() { p.step = nil }
	p.wholeValue(stop, func(whole string) {
		value, ok = whole, strings.TrimSpace(p.in) == ""
		stop()
	})
	p.read(text)
	return value, ok
}

func (v *valueReader) stop() {
	if v.broken != nil {
		v.broken()
		return
	}
	v.fail()
}

func (v *valueReader) value(then func()) { v.item("", then) }

// item reads a value. separator is put before it.
func (v *valueReader) item(separator string, then func()) {
	open := func(bracket, closing string, each func(string, func())) choice {
		return on(bracket, func() {
			v.put(separator + v.space + bracket)
			v.endsString = nil
			v.items("", closing, each, then)
		})
	}
	scalar := func() {
		separator += v.space
		v.word(isScalarRune, func(word string) {
			if word, ok := scalarJSON(word); ok && (v.in != "" || v.broken != nil) {
				v.put(separator + word)
				then()
				return
			}
			v.stop()
		})
	}
	v.choose(scalar, append(v.strings(separator, then), open("{", "}", v.member), open("[", "]", v.item))...)
}

// items reads the rest of an object or an array.
func (v *valueReader) items(separator, closing string, each func(separator string, then func()), then func()) {
	end := on(closing, func() {
		v.put(v.space + closing)
		then()
	})
	after := []choice{end}
	if v.calls != nil && v.calls.close != "" { // a model that closes its call after a whole value forgot only brackets
		after = append(after, peek(v.calls.close, end.then))
	}
	after = append(after, on(",", func() { v.items(v.space+",", closing, each, then) }))
	next := func() { v.choose(v.stop, after...) }
	v.choose(func() { each(separator+v.space, next) }, end)
}

func (v *valueReader) member(separator string, then func()) {
	value := func() { v.choose(v.stop, on(":", func() { v.item(v.space+":", then) })) }
	bare := func() {
		v.word(func(r rune) bool { return !strings.ContainsRune(":,{}\n", r) }, func(key string) {
			if !strings.HasPrefix(v.in, ":") {
				v.stop()
				return
			}
			v.put(separator + quoted(strings.TrimRight(key, " ")))
			value()
		})
	}
	v.choose(bare, v.strings(separator, value)...)
}

func isScalarRune(r rune) bool { return r < 0x80 && (isNameRune(r) || r == '+') }

func scalarJSON(word string) (string, bool) {
	switch word {
	case "True", "False":
		return strings.ToLower(word), true
	case "None":
		return "null", true
	}
	return word, json.Valid([]byte(word))
}

// strings returns a choice for each way in which a string may begin.
func (v *valueReader) strings(separator string, then func()) []choice {
	begin := func(quote string, read func(string, func())) choice {
		return on(quote, func() {
			v.put(separator + v.space + `"`)
			read(quote, func() {
				v.take(len(quote))
				v.put(`"`)
				then()
			})
		})
	}
	choices := []choice{begin(`"`, v.escapedString), begin("'", v.escapedString)}
	if v.quote != "" {
		choices = append(choices, begin(v.quote, v.rawString))
	}
	return choices
}

func (v *valueReader) putText(text string) { v.put(escaped(text)) }

// rawString reads up to the quote that closes a string with no escapes.
func (v *valueReader) rawString(quote string, closed func()) {
	v.upTo([]string{quote}, v.putText, func(end string) {
		if end == "" {
			v.stop()
			return
		}
		closed()
	})
}

// escapedString reads up to the quote that closes a string of JSON or Python.
func (v *valueReader) escapedString(quote string, closed func()) {
	again := func() { v.escapedString(quote, closed) }
	v.upTo([]string{quote, `\`}, v.putText, func(end string) {
		switch {
		case end == "":
			v.stop()
		case end == `\`:
			v.escape(again)
		case quote == "'" && v.endsString != nil:
			v.quoteOrApostrophe(closed, again)
		default:
			closed()
		}
	})
}

func (v *valueReader) quoteOrApostrophe(closed, again func()) {
	const lookAhead = 80
	v.step = func() bool {
		if len(v.in) < lookAhead && !v.over {
			return false
		}
		if v.endsString.MatchString(v.in[1:min(len(v.in), lookAhead)]) {
			closed()
			return true
		}
		v.put(v.take(1))
		again()
		return true
	}
}

var jsonEscape = regexp.MustCompile(`^\\(["\\/bfnrt]|u[0-9A-Fa-f]{4})`)

func (v *valueReader) escape(then func()) {
	v.step = func() bool {
		if escape := jsonEscape.FindString(v.in); escape != "" {
			v.put(v.take(len(escape)))
			then()
			return true
		}
		if len(v.in) < len(`\U0010FFFF`) && !v.over {
			return false
		}
		r, _, rest, err := strconv.UnquoteChar(v.in, '\'')
		if err != nil { // as in Python, a backslash before anything else is itself
			r, rest = '\\', v.in[1:]
		}
		v.take(len(v.in) - len(rest))
		v.putText(string(r))
		then()
		return true
	}
}

func quoted(text string) string { return `"` + escaped(text) + `"` }

// escaped returns a text as it stands in a JSON string. Unlike encoding/json it changes only what it must.
func escaped(text string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		switch i := strings.IndexByte("\"\\\n\r\t", b); {
		case i >= 0:
			out.WriteString(`\` + `"\nrt`[i:i+1])
		case b < ' ':
			fmt.Fprintf(&out, `\u%04x`, b)
		default:
			out.WriteByte(b)
		}
	}
	return out.String()
}
