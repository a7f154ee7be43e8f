package jinja

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Text is a string that knows which of its bytes the template wrote.
type Text struct {
	s    string
	mask string // one mark for each byte of s, or empty if all is data
}

const ownMark, dataMark, sealedMark = "t", "d", "s"

var dataMarks = strings.Repeat(dataMark, 4096)

// Trusted is a variable that counts as the template's own text.
type Trusted string

// Sealed is a variable that is data, and whose bytes can be told from other data in the output.
type Sealed string

func seal(s string) Text { return Text{s, strings.Repeat(sealedMark, len(s))} }

func own(s string) Text { return Text{s, strings.Repeat(ownMark, len(s))} }

func (t Text) String() string { return t.s }

// Concat joins texts: each is a string, which is data, or a [Trusted], a [Sealed] or a Text.
func Concat(parts ...any) Text {
	var s, mask strings.Builder
	for _, part := range parts {
		var t Text
		switch part := part.(type) {
		case string:
			t = Text{s: part}
		case Trusted:
			t = own(string(part))
		case Sealed:
			t = seal(string(part))
		case Text:
			t = part
		}
		s.WriteString(t.s)
		mask.WriteString(t.marks())
	}
	return Text{s.String(), mask.String()}
}

// Prefix returns the first n bytes.
func (t Text) Prefix(n int) Text { return t.slice(0, n) }

// Owns reports whether the template wrote all the bytes from start to end.
func (t Text) Owns(start, end int) bool {
	return strings.Trim(t.slice(start, end).marks(), ownMark) == ""
}

// Data yields the start and end of each run of bytes that came from variables, sealed or not.
func (t Text) Data() iter.Seq2[int, int] { return t.runs(dataMark+sealedMark, ownMark) }

// Sealed yields the start and end of each run of bytes that came from sealed variables.
func (t Text) Sealed() iter.Seq2[int, int] { return t.runs(sealedMark, ownMark+dataMark) }

func (t Text) runs(wanted, others string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		mask := t.marks()
		for rest := strings.TrimLeft(mask, others); rest != ""; rest = strings.TrimLeft(rest, others) {
			start := len(mask) - len(rest)
			if rest = strings.TrimLeft(rest, wanted); !yield(start, len(mask)-len(rest)) {
				return
			}
		}
	}
}

func (t Text) marks() string {
	if t.mask == "" {
		return strings.Repeat(dataMark, len(t.s))
	}
	return t.mask
}

func (t Text) slice(start, end int) Text {
	if t.mask == "" {
		return Text{s: t.s[start:end]}
	}
	return Text{t.s[start:end], t.mask[start:end]}
}

// derive returns s, which was computed from t: it is sealed, or else data, if any of t is.
func (t Text) derive(s string) Text {
	if strings.Contains(t.mask, sealedMark) {
		return seal(s)
	}
	if t.mask == "" || strings.Contains(t.mask, dataMark) {
		return Text{s: s}
	}
	return own(s)
}

// A writer builds a Text and pays for it first.
type writer struct {
	m       *machine
	s, mask strings.Builder
}

func (m *machine) newWriter() *writer { return &writer{m: m} }

func (w *writer) write(parts ...Text) *writer {
	size := 0
	for _, t := range parts {
		w.m.spend(2*len(t.s) + 1)
		size += len(t.s)
	}
	if w.s.Len()+size > w.m.maxText {
		if w == w.m.output {
			panic(fault{fmt.Errorf("%w, %d bytes", ErrTooLong, w.m.maxText)})
		}
		panic(w.m.fault("a string exceeds the limit of %d bytes", w.m.maxText))
	}
	w.s.Grow(size)
	w.mask.Grow(size)
	for _, t := range parts {
		w.s.WriteString(t.s)
		w.mask.WriteString(t.mask)
		for left := len(t.s) - len(t.mask); left > 0; left -= len(dataMarks) {
			w.mask.WriteString(dataMarks[:min(left, len(dataMarks))])
		}
	}
	return w
}

func (w *writer) writeOwn(s string) { w.write(own(s)) }

func (w *writer) text() Text { return Text{w.s.String(), w.mask.String()} }

func (m *machine) concat(parts ...Text) Text { return m.newWriter().write(parts...).text() }

func (m *machine) join(items []value, separator Text) Text {
	w := m.newWriter()
	for i, item := range items {
		if i > 0 {
			w.write(separator)
		}
		w.write(m.text(item))
	}
	return w.text()
}

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1C <= r && r <= 0x1F }

// strip is str.strip, lstrip or rstrip; chars is nil for white space.
func (m *machine) strip(t Text, chars value, left, right bool) Text {
	cut := func(r rune) bool { m.spend(2); return isSpace(r) }
	if chars != nil {
		set := m.string(chars).s
		cut = func(r rune) bool { m.spend(2 + len(set)); return strings.ContainsRune(set, r) }
	}
	if left {
		t = t.slice(len(t.s)-len(strings.TrimLeftFunc(t.s, cut)), len(t.s))
	}
	if right {
		t = t.slice(0, len(strings.TrimRightFunc(t.s, cut)))
	}
	return t
}

// find is strings.Index, paid for. Its worst case grows with the needle.
func (m *machine) find(s, needle string) int {
	weight := 1 + len(needle)/256
	if int64(len(s)) > m.work/int64(weight) {
		m.spendEach(int64(len(s)), weight)
	}
	i := strings.Index(s, needle)
	if i >= 0 {
		s = s[:i+len(needle)]
	}
	m.spendEach(int64(len(s)), weight)
	return i
}

// parts cuts t at each separator, or at most limit times if that is not
// negative. It yields each part, and whether that is the last.
func (m *machine) parts(t Text, separator string, limit int64) iter.Seq2[Text, bool] {
	return func(yield func(Text, bool) bool) {
		for ; limit != 0; limit-- {
			i := m.find(t.s, separator)
			if i < 0 {
				break
			}
			if m.spend(itemCost); !yield(t.slice(0, i), false) {
				return
			}
			t = t.slice(i+len(separator), len(t.s))
		}
		yield(t, true)
	}
}

func (m *machine) split(t Text, separator string, limit int64) (all []value) {
	for part := range m.parts(t, separator, limit) {
		all = append(all, part)
	}
	return all
}

// fields is split at runs of white space.
func (m *machine) fields(t Text, limit int64) []value {
	var parts []value
	for t = m.strip(t, nil, true, false); t.s != ""; limit-- {
		end := strings.IndexFunc(t.s, isSpace)
		if end < 0 || limit == 0 {
			end = len(t.s)
		}
		m.spend(itemCost + 2*end)
		parts, t = append(parts, t.slice(0, end)), m.strip(t.slice(end, len(t.s)), nil, true, false)
	}
	return parts
}

// lines is str.splitlines.
func (m *machine) lines(t Text) []value {
	var parts []value
	for t.s != "" {
		end := strings.IndexFunc(t.s, func(r rune) bool {
			return '\n' <= r && r <= '\r' || 0x1C <= r && r <= 0x1E || r == 0x85 || r == 0x2028 || r == 0x2029
		})
		if end < 0 {
			end = len(t.s)
		}
		_, size := utf8.DecodeRuneInString(t.s[end:])
		if strings.HasPrefix(t.s[end:], "\r\n") {
			size = 2
		}
		m.spend(itemCost + 2*end)
		parts, t = append(parts, t.slice(0, end)), t.slice(end+size, len(t.s))
	}
	return parts
}

func (m *machine) characters(t Text) []value {
	chars := make([]value, 0, m.afford(m.runeCount(t.s)))
	for at := 0; at < len(t.s); {
		_, size := utf8.DecodeRuneInString(t.s[at:])
		chars, at = append(chars, t.slice(at, at+size)), at+size
	}
	return chars
}

func (m *machine) runeCount(s string) int {
	m.spend(len(s))
	return utf8.RuneCountInString(s)
}

// runeOffset returns where the nth character of s starts.
func runeOffset(s string, n int) int {
	for at := range s {
		if n == 0 {
			return at
		}
		n--
	}
	return len(s)
}

func (m *machine) replace(t Text, old string, with Text, limit int64) Text {
	if old == "" {
		panic(m.fault("replacing the empty string is not supported"))
	}
	w := m.newWriter()
	for part, last := range m.parts(t, old, limit) {
		if w.write(part); !last {
			w.write(with)
		}
	}
	return w.text()
}

// recase maps each character to upper case where upper, given the one before
// it, says so, and to lower case elsewhere.
func (m *machine) recase(t Text, upper func(previous rune) bool) Text {
	m.spendEach(int64(len(t.s)), 8)
	previous := startOfText
	return t.derive(strings.Map(func(r rune) rune {
		up := upper(previous)
		if previous = r; up {
			return unicode.ToUpper(r)
		}
		return unicode.ToLower(r)
	}, t.s))
}

const startOfText rune = -1

var casings = map[string]func(previous rune) bool{
	"upper":      func(rune) bool { return true },
	"lower":      func(rune) bool { return false },
	"capitalize": func(r rune) bool { return r == startOfText },
	"title":      func(r rune) bool { return !unicode.IsUpper(r) && !unicode.IsLower(r) },
}
