package chat

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft/weft/llm/internal/chat/jinja"
)

// A toolStyle is what a template does with tools, calls and results. What it leaves out is written into the messages.
type toolStyle struct {
	format *callFormat

	toolsIn      string // the variable that takes the tools, onSystemTurn, or empty if the template shows none
	needsAllKeys bool   // a tool must have a description and parameters
	hasSystem    bool

	showsCalls bool
	callShape  callShape
	parallel   bool // a turn may have several calls

	showsResults  bool
	labelsResults bool // with an id or a name, so that their order does not matter
	needsAnswer   bool // the user may not speak next after a result
}

// onSystemTurn is toolStyle.toolsIn for a template that takes the tools as JSON, under a key of the system message.
const onSystemTurn = "the system message"

// resultsSeen is the assistant's turn between a result and the user's next message, for a template that needs one.
const resultsSeen = "OK."

// A callShape is how a template wants a call.
type callShape int

const (
	argumentsAsMapping callShape = iota // {"function": {"name": …, "arguments": {…}}}
	argumentsAsString
	withoutFunction // {"name": …, "arguments": {…}}
)

// renderTools runs the template on a conversation with tools or calls. It adds to vars.
func (t *Template) renderTools(s *toolStyle, exchanges []exchange, tools []Tool, vars map[string]any, now time.Time) (jinja.Text, error) {
	if s.showsCalls && !s.parallel {
		exchanges = oneCallEach(exchanges)
	}
	var turns []turn
	for _, e := range exchanges {
		u := t.newTurn(e.Message)
		if s.needsAnswer && u.role == "user" && len(turns) > 0 && turns[len(turns)-1].role == "tool" {
			turns = append(turns, turn{role: "assistant", content: []any{resultsSeen}})
		}
		if len(u.calls) > 0 && !s.showsCalls {
			written, err := fill(s.format.writeCalls, listOf(u.calls, func(c Call) any { return functionFields(c, jinja.SealedJSON(c.Arguments)) }))
			if err != nil {
				return written, err
			}
			u.add("\n", written)
			u.calls = nil
		}
		turns = s.addResults(s.addTurn(turns, u), e)
	}
	turns, err := s.describe(turns, tools, vars)
	if err != nil {
		return jinja.Text{}, err
	}
	return t.run(listOf(turns, func(u turn) any { return t.fields(u, s) }), vars, now)
}

// addTurn keeps roles alternating where results stand as the user's turns.
func (s *toolStyle) addTurn(turns []turn, u turn) []turn {
	last := len(turns) - 1
	if !s.showsResults && last >= 0 && turns[last].role == u.role && len(turns[last].calls)+len(u.calls) == 0 {
		turns[last].add("\n", u.content...)
		return turns
	}
	return append(turns, u)
}

func (s *toolStyle) addResults(turns []turn, e exchange) []turn {
	if !s.labelsResults {
		e.results = slices.SortedFunc(slices.Values(e.results), func(a, b result) int { return a.call - b.call })
	}
	for _, r := range e.results {
		call, content := e.Calls[r.call], jinja.Sealed(r.content)
		u := turn{role: "user", content: []any{jinja.Trusted(resultOpen + "\n"), content, jinja.Trusted("\n" + resultClose)}}
		if s.format == listFormat { // without these words, SmolLM2 copies results out
			u.content = append([]any{"The call of ", jinja.Sealed(call.Name), " returned:\n"}, u.content...)
		}
		if s.showsResults {
			u = turn{role: cmp.Or(s.format.resultRole, "tool"), content: []any{content}, extra: []jinja.Field{
				{Name: "tool_call_id", Value: s.id(call)}, {Name: "name", Value: jinja.Sealed(call.Name)},
			}}
		}
		turns = s.addTurn(turns, u)
	}
	return turns
}

// describe puts the tools where the template takes them, or else into the first message.
func (s *toolStyle) describe(turns []turn, tools []Tool, vars map[string]any) ([]turn, error) {
	if s.toolsIn != "" && s.toolsIn != onSystemTurn {
		if len(tools) > 0 {
			vars[s.toolsIn] = listOf(tools, func(tool Tool) any { return block("function", s.toolFields(tool)) })
		}
		return turns, nil
	}
	if len(tools) > 0 {
		if !turns[0].isSystem() {
			turns = slices.Insert(turns, 0, turn{role: "system", content: []any{""}})
		}
		description, err := fill(s.format.describeTools, listOf(tools, s.toolFields))
		if err != nil {
			return nil, err
		}
		if s.toolsIn == onSystemTurn {
			turns[0].extra = []jinja.Field{{Name: "tools", Value: description}}
		} else {
			turns[0].add("\n\n", description)
		}
	}
	if !s.hasSystem && turns[0].isSystem() {
		turns[0].role = "user"
		if len(turns) > 1 && turns[1].role == "user" {
			turns[0].add("\n\n", turns[1].content...)
			turns = slices.Delete(turns, 1, 2)
		}
	}
	return turns, nil
}

func (s *toolStyle) toolFields(tool Tool) any {
	fields := []jinja.Field{{Name: "name", Value: jinja.Sealed(tool.Name)}}
	if tool.Description != "" || s.needsAllKeys {
		fields = append(fields, jinja.Field{Name: "description", Value: jinja.Sealed(tool.Description)})
	}
	if len(tool.Parameters) > 0 || s.needsAllKeys {
		parameters := cmp.Or(string(tool.Parameters), `{"type": "object", "properties": {}}`)
		fields = append(fields, jinja.Field{Name: "parameters", Value: jinja.SealedJSON(parameters)})
	}
	return fields
}

func (s *toolStyle) callFields(call Call) any {
	var arguments any = jinja.SealedJSON(call.Arguments)
	if s.callShape == argumentsAsString {
		arguments = jinja.Sealed(call.Arguments)
	}
	fields, function := []jinja.Field{{Name: "id", Value: s.id(call)}}, functionFields(call, arguments)
	if s.callShape == withoutFunction {
		return append(fields, function...)
	}
	return append(fields, block("function", function)...)
}

func functionFields(call Call, arguments any) []jinja.Field {
	return []jinja.Field{{Name: "name", Value: jinja.Sealed(call.Name)}, {Name: "arguments", Value: arguments}}
}

func (s *toolStyle) id(call Call) jinja.Sealed {
	if s.format.shortIDs {
		return jinja.Sealed(shortID(call.ID))
	}
	return jinja.Sealed(call.ID)
}

// fill renders one of this package's own snippets of Jinja on a list of items.
func fill(snippet string, items jinja.List) (jinja.Text, error) {
	compiled, err := jinja.Compile(snippet)
	if err != nil {
		return jinja.Text{}, err
	}
	return compiled.Render(map[string]any{"items": items}, time.Time{})
}
