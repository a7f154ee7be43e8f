// Package jinja renders chat templates as transformers does: Jinja in an
// immutable sandbox, with trim_blocks, lstrip_blocks and loop controls.
//
// A template comes with a downloaded model and its data comes from strangers,
// so the interpreter does two things that general ones do not. It charges for
// every step and byte before spending it, and it knows of each byte of the
// output whether the template or the data wrote it.
package jinja

import (
	"errors"
	"fmt"
	"time"
)

// The limits. The largest published templates are about 20 KB.
const (
	MaxSource  = 256 << 10
	maxName    = 256
	maxNesting = 100  // of tags and brackets in the source
	maxDepth   = 2000 // of evaluation, macro calls included

	// Work is counted in bytes read or written; other things are priced to match
	// their memory, or about 4 ns a unit.
	baseWork     = 48 << 20
	workPerByte  = 32      // more for each byte of data
	workPerValue = 6 << 10 // and for each value: a message is three
	maxWork      = 2 << 30 // for any amount of data
	stepCost     = 16
	itemCost     = 64
	tableCost    = 256

	// Work grows with the number of messages, so it does not stop a template from
	// writing a long variable once for each. The size of one text is bounded too.
	baseText    = 4 << 20
	textPerByte = 2 // more for each byte of data
)

// ErrRaised is wrapped by the error of a template that calls raise_exception.
var ErrRaised = errors.New("the chat template rejects the conversation")

// ErrTooLong is wrapped by the error of a template that writes far more than its data.
var ErrTooLong = errors.New("the output exceeds the limit on size")

// A Template is a compiled template. It is safe for concurrent use.
type Template struct{ body statement }

// Compile parses a template.
func Compile(source string) (t *Template, err error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("the template has %d bytes; the limit is %d", len(source), MaxSource)
	}
	defer catch(&err)
	p := &parser{tokens: lex(source)}
	body, _ := p.body()
	return &Template{body}, nil
}

// Render runs the template on vars, with now as the time for strftime_now.
//
// A variable is a string, [Trusted], [Sealed], [SealedJSON], [Text], bool, nil,
// [List], []Field, or anything that encoding/json can write. A json.RawMessage keeps its key order
// and tells 1.0 from 1.
func (t *Template) Render(vars map[string]any, now time.Time) (out Text, err error) {
	defer catch(&err)
	m := &machine{work: baseWork, maxText: baseText, now: now, owned: map[string]value{}}
	top := &scope{machine: m, vars: map[string]value{}}
	for name, v := range vars {
		top.vars[name] = m.adopt(v)
	}
	m.work = min(m.work, maxWork)
	m.output = m.newWriter()
	t.body(top, m.output)
	return m.output.text(), nil
}

// A fault unwinds the parser or the interpreter to catch, as in text/template.
type fault struct{ error }

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case fault:
		*err = r.error
	default:
		panic(r)
	}
}

func faultAt(line int, format string, args ...any) fault {
	if line == 0 { // the variables are being read
		return fault{fmt.Errorf(format, args...)}
	}
	return fault{fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))}
}

// A machine is the state of one rendering.
type machine struct {
	work    int64 // left
	maxText int   // in bytes
	output  *writer
	depth   int
	line    int
	now     time.Time

	owned            map[string]value // see ownOnce
	upward, downward []value          // see countTo
	changes          int              // how often a field of a namespace has been set
}

func (m *machine) fault(format string, args ...any) fault { return faultAt(m.line, format, args...) }

func (m *machine) spend(work int) { m.spendEach(int64(work), 1) }

func (m *machine) spendEach(count int64, each int) {
	if each > 0 && count > m.work/int64(each) {
		panic(m.fault("the template exceeds the limit on work and memory"))
	}
	m.work -= count * int64(each)
}

// enter charges for one step down; the caller pairs it with leave.
func (m *machine) enter() {
	m.spend(stepCost)
	if m.depth++; m.depth > maxDepth {
		panic(m.fault("the template exceeds the limit of %d on depth", maxDepth))
	}
}

func (m *machine) leave() { m.depth-- }

type scope struct {
	*machine
	parent *scope
	vars   map[string]value
	read   bool // one of vars has been used
}

func (s *scope) child() *scope {
	s.spend(tableCost)
	return &scope{machine: s.machine, parent: s}
}

func (s *scope) set(name string, v value) {
	if s.spend(itemCost); s.vars == nil {
		s.vars = map[string]value{}
	}
	s.vars[name] = v
}

func (s *scope) reset() {
	if len(s.vars) > 8 {
		s.vars = nil // clearing costs by the table's size, on every later pass
	}
	clear(s.vars)
	s.read = false
}

func (s *scope) get(name string) value {
	for in := s; in != nil; in = in.parent {
		s.spend(stepCost / 2)
		if v, ok := in.vars[name]; ok {
			in.read = true
			return v
		}
	}
	if f, ok := globals[name]; ok {
		return f
	}
	return undefined(name)
}

// capture returns what body writes.
func (s *scope) capture(body statement) Text {
	out := s.newWriter()
	body(s, out)
	return out.text()
}
