package chat

import (
	"strings"
	"unicode/utf8"
)

// These are the pieces from which formats are read. Each sets the parser's step, and is told what to do once it has read
// its part, since that may take many tokens.

// take consumes n bytes of the input, which stay in the draft until they are accounted for.
func (p *parser) take(n int) string {
	text := p.in[:n]
	p.in, p.draft = p.in[n:], append(p.draft, text...)
	return text
}

// match returns the first of some texts with which the input begins, or says that more input is needed to tell.
func (p *parser) match(texts []string) (found string, wait bool) { return p.matchAt(0, texts) }

func (p *parser) matchAt(at int, texts []string) (found string, wait bool) {
	rest := p.in[at:]
	for _, text := range texts {
		if strings.HasPrefix(rest, text) {
			return text, false
		}
		wait = wait || strings.HasPrefix(text, rest)
	}
	return "", !p.over && (wait || rest == "")
}

// upTo hands the text before the first of some markers to each, piece by piece. Then it calls then with the marker,
// which is still in the input, or with nothing if the answer is over.
func (p *parser) upTo(markers []string, each, then func(string)) {
	p.step = func() bool {
		var (
			at    int
			found string
			wait  bool
		)
		for ; at < len(p.in); at++ {
			if found, wait = p.matchAt(at, markers); found != "" || wait {
				break
			}
		}
		if at > 0 {
			each(p.take(at))
		}
		if found == "" && !p.over {
			return false
		}
		then(found)
		return true
	}
}

// A choice is a text that may come next, and what to do then.
type choice struct {
	text  string
	then  func()
	stays bool // in the input
}

func on(text string, then func()) choice   { return choice{text: text, then: then} }
func peek(text string, then func()) choice { return choice{text: text, then: then, stays: true} }

const whiteSpace = " \t\r\n"

// choose skips white space, which it leaves in p.space, and follows the first choice that comes next.
func (p *parser) choose(otherwise func(), choices ...choice) {
	texts := make([]string, len(choices))
	for i, c := range choices {
		texts[i] = p.spell(c.text)
	}
	from := len(p.draft)
	p.step = func() bool {
		p.take(len(p.in) - len(strings.TrimLeft(p.in, whiteSpace)))
		found, wait := p.match(texts)
		if wait {
			return false
		}
		p.space = string(p.draft[from:])
		for i, c := range choices {
			if texts[i] == found {
				if !c.stays {
					p.take(len(found))
				}
				c.then()
				return true
			}
		}
		otherwise()
		return true
	}
}

func (p *parser) expect(text string, then func())   { p.choose(p.fail, on(text, then)) }
func (p *parser) optional(text string, then func()) { p.choose(then, on(text, then)) }

// exactly is optional with no white space before the text. It says whether the text was there.
func (p *parser) exactly(text string, then func(found bool)) {
	p.step = func() bool {
		found, wait := p.match([]string{text})
		if !wait {
			p.take(len(found))
			then(found != "")
		}
		return !wait
	}
}

// word reads the longest run of some characters. A special token ends it too.
func (p *parser) word(belongs func(rune) bool, then func(string)) {
	from := len(p.draft)
	p.step = func() bool {
		for p.in != "" && !strings.HasPrefix(p.in, specialFlag) {
			r, size := utf8.DecodeRuneInString(p.in)
			if !belongs(r) {
				break
			}
			p.take(size)
		}
		if p.in == "" && !p.over {
			return false
		}
		then(string(p.draft[from:]))
		return true
	}
}

// name reads a tool's name.
func (p *parser) name(then func(string)) {
	p.word(isNameRune, func(name string) {
		if isName(name) {
			then(name)
		} else {
			p.fail()
		}
	})
}
