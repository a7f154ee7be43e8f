// Package yaml reads the part of YAML that workflow files use: block and flow collections, and plain, quoted and block
// scalars. Anything else, such as an anchor, is an error rather than a guess.
package yaml

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Node is a scalar, a sequence or a mapping. All scalars are text. A nil Node is absent, and safe to query.
type Node struct {
	Value string
	Items []*Node
	Map   map[string]*Node
}

// Get follows keys down through mappings.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		if n == nil {
			return nil
		}
		n = n.Map[key]
	}
	return n
}

// Text returns a scalar's value, and "" for anything else.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	return n.Value
}

// List returns a sequence's items. A scalar counts as a sequence of one.
func (n *Node) List() []*Node {
	switch {
	case n == nil:
		return nil
	case n.Value != "":
		return []*Node{n}
	}
	return n.Items
}

// Entries returns a mapping's entries.
func (n *Node) Entries() map[string]*Node {
	if n == nil {
		return nil
	}
	return n.Map
}

// Parse reads one document.
func Parse(text string) (*Node, error) {
	p := parser{lines: strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n")}
	if _, first := p.peek(); first == "---" {
		p.at++
	}
	root, err := p.block(0)
	if indent, _ := p.peek(); err == nil && indent >= 0 {
		p.at++
		err = errors.New("unexpected text or indentation")
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", p.at, err)
	}
	return root, nil
}

type parser struct {
	lines []string
	at    int
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// peek moves to the next line with content. At the end the indent is -1.
func (p *parser) peek() (indent int, text string) {
	for ; p.at < len(p.lines); p.at++ {
		if text := strings.TrimSpace(p.lines[p.at]); text != "" && text[0] != '#' {
			return indentOf(p.lines[p.at]), text
		}
	}
	return -1, ""
}

const quotedText = `"(?:\\.|[^"\\])*"|'(?:''|[^'])*'`

var (
	keyLine    = regexp.MustCompile(`^(` + quotedText + `|[\w./][\w./ -]*?) *:(?: +(.*))?$`)
	quoted     = regexp.MustCompile(`^(?:` + quotedText + `)`)
	blockStart = regexp.MustCompile(`^[|>]-?$`)
	comment    = regexp.MustCompile(`(^|\s+)#.*`)
)

func isItem(text string) bool { return text == "-" || strings.HasPrefix(text, "- ") }

// block reads the node that starts on the next line, if that is indented by at least least.
func (p *parser) block(least int) (*Node, error) {
	indent, text := p.peek()
	switch {
	case indent < least:
		return &Node{}, nil
	case isItem(text):
		return p.sequence(indent)
	case keyLine.MatchString(text):
		return p.mapping(indent)
	}
	p.at++
	return p.value(text, least)
}

func (p *parser) sequence(indent int) (*Node, error) {
	n := &Node{}
	for next, text := p.peek(); next == indent && isItem(text); next, text = p.peek() {
		p.lines[p.at] = strings.Replace(p.lines[p.at], "-", " ", 1)
		item, err := p.block(indent + 1)
		if err != nil {
			return nil, err
		}
		n.Items = append(n.Items, item)
	}
	return n, nil
}

func (p *parser) mapping(indent int) (*Node, error) {
	n := &Node{Map: map[string]*Node{}}
	for next, text := p.peek(); next == indent; next, text = p.peek() {
		p.at++
		match := keyLine.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("want a key")
		}
		key, rest, err := unquote(match[1]), match[2], error(nil)
		if n.Map[key] != nil {
			return nil, fmt.Errorf("the key %s is repeated", key)
		}
		if rest != "" && rest[0] != '#' {
			n.Map[key], err = p.value(rest, indent+1)
		} else if next, text := p.peek(); next == indent && isItem(text) {
			n.Map[key], err = p.sequence(indent)
		} else {
			n.Map[key], err = p.block(indent + 1)
		}
		if err != nil {
			return nil, err
		}
	}
	return n, nil
}

// value reads a node that starts with text and may go on in lines indented by at least least.
func (p *parser) value(text string, least int) (*Node, error) {
	bare := comment.ReplaceAllString(text, "")
	switch {
	case blockStart.MatchString(bare):
		return p.blockScalar(bare, least), nil
	case strings.ContainsAny(text[:1], "&*!|>?%@`"):
		return nil, fmt.Errorf("%s: anchors, tags and the like are not supported", bare)
	case strings.ContainsAny(text[:1], `[{"'`):
		n, rest, err := flow(text)
		if rest = comment.ReplaceAllString(rest, ""); err == nil && rest != "" {
			err = fmt.Errorf("unexpected %s", rest)
		}
		return n, err
	}
	for next, more := p.peek(); next >= least; next, more = p.peek() {
		bare += " " + comment.ReplaceAllString(more, "")
		p.at++
	}
	if strings.Contains(bare, ": ") {
		return nil, errors.New("a plain scalar holds a colon")
	}
	return &Node{Value: bare}, nil
}

func (p *parser) blockScalar(header string, least int) *Node {
	var lines []string
	indent := -1
	for ; p.at < len(p.lines); p.at++ {
		line := p.lines[p.at]
		if strings.TrimSpace(line) == "" {
			lines = append(lines, "")
			continue
		}
		if indent < 0 {
			indent = max(least, indentOf(line))
		}
		if indentOf(line) < indent {
			break
		}
		lines = append(lines, line[indent:])
	}
	text := strings.TrimRight(strings.Join(lines, "\n"), "\n")
	if header[0] == '>' {
		text = strings.NewReplacer("\n\n", "\n", "\n ", "\n ", "\n", " ").Replace(text)
	}
	if len(header) == 1 {
		text += "\n"
	}
	return &Node{Value: text}
}

func unquote(text string) string {
	switch text[0] {
	case '\'':
		return strings.ReplaceAll(text[1:len(text)-1], "''", "'")
	case '"':
		if plain, err := strconv.Unquote(text); err == nil {
			return plain
		}
	}
	return text
}

var flowScalar = regexp.MustCompile(`^(?:[^\[\]{},:"'&*#]|:[^ \]},])(?:[^\[\]{},:]|:[^ \]},])*`)

// flow reads a quoted scalar or a collection in brackets, on one line.
func flow(text string) (n *Node, rest string, err error) {
	if scalar := quoted.FindString(text) + flowScalar.FindString(text); scalar != "" {
		return &Node{Value: strings.TrimSpace(unquote(scalar))}, strings.TrimSpace(text[len(scalar):]), nil
	}
	end := map[string]string{"[": "]", "{": "}"}[text[:min(1, len(text))]]
	if end == "" {
		return nil, "", fmt.Errorf("cannot read %q as part of a one-line value", text)
	}
	n, rest = &Node{}, text[1:]
	if end == "}" {
		n.Map = map[string]*Node{}
	}
	for {
		rest = strings.TrimLeft(rest, ", ")
		if after, closed := strings.CutPrefix(rest, end); closed {
			return n, strings.TrimSpace(after), nil
		}
		var item *Node
		if item, rest, err = flow(rest); err != nil {
			return nil, "", err
		}
		if n.Map == nil {
			n.Items = append(n.Items, item)
		} else if n.Map[item.Value], rest, err = flow(strings.TrimLeft(rest, ": ")); err != nil {
			return nil, "", err
		}
	}
}
