package chat

import (
	"slices"
	"strings"
	"time"
)

// What a template can do is found out by having it render these, and looking for their words in the output.
var (
	probeQuestion = exchange{Message: Message{Role: "user", Content: "A question"}}
	probeTool     = Tool{
		Name: "probe", Description: "probe_description",
		Parameters: []byte(`{"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}, "required": ["key"]}`),
	}
	probeCalls = []Call{{"aaaaaaaaa", "probe", `{"key": "probe_first"}`}, {"bbbbbbbbb", "other", `{"key": "probe_second"}`}}
)

// try returns the output for some exchanges without its white space, or nothing if the template fails.
func (t *Template) try(s toolStyle, tools []Tool, exchanges ...exchange) string {
	text, _ := t.renderTools(&s, exchanges, tools, map[string]any{}, time.Time{})
	return strings.Join(strings.Fields(text.String()), "")
}

// tryCalls is try for a turn with so many calls, and some results.
func (t *Template) tryCalls(s toolStyle, calls int, results ...result) string {
	return t.try(s, []Tool{probeTool}, probeQuestion, exchange{Message{Role: "assistant", Calls: probeCalls[:calls]}, results})
}

func (t *Template) probeSwitch() bool {
	render := func(on bool) string {
		question := listOf([]Message{probeQuestion.Message}, func(m Message) any { return t.fields(t.newTurn(m), nil) })
		text, _ := t.run(question, thinkingVars(on), time.Time{})
		return text.String()
	}
	return render(true) != render(false)
}

func (t *Template) probeTools() *toolStyle {
	// Each ability is assumed until it has been tried. Phi's is the one format that can put tools on the system turn.
	s := toolStyle{format: phiFormat, hasSystem: true, showsCalls: true, parallel: true, showsResults: true, labelsResults: true}
	s.toolsIn = t.probeToolsIn(s)
	native := t.probeFormat(&s)
	if native == nil || s.toolsIn == "" || native == harmonyFormat && t.thought != harmonyChannels {
		generic := toolStyle{format: genericFormat(t.vocabulary), hasSystem: true}
		system := exchange{Message: Message{Role: "system", Content: "probe_system"}}
		generic.hasSystem = strings.Contains(t.try(generic, nil, system, probeQuestion), system.Content)
		return &generic
	}
	s.format = native
	s.needsAllKeys = t.try(s, []Tool{{Name: probeTool.Name}}, probeQuestion) == ""
	s.parallel = strings.Contains(t.tryCalls(s, 2), "probe_second")
	s.showsResults = strings.Contains(t.tryCalls(s, 1, result{0, "probe_result"}), "probe_result")
	s.labelsResults = s.parallel && t.tryCalls(s, 2, result{0, "A result"}) != t.tryCalls(s, 2, result{1, "A result"})
	answered := exchange{Message{Role: "assistant", Calls: probeCalls[:1]}, []result{{0, "A result"}}}
	s.needsAnswer = t.try(s, []Tool{probeTool}, probeQuestion, answered, probeQuestion) == ""
	return &s
}

func (t *Template) probeToolsIn(s toolStyle) string {
	for _, where := range []string{"tools", "xml_tools", onSystemTurn} {
		s.toolsIn = where
		if strings.Contains(t.try(s, []Tool{probeTool}, probeQuestion), probeTool.Description) {
			return where
		}
	}
	return ""
}

// probeFormat returns the format in which the template writes calls or, if it writes none, that which it asks the model
// for. It is nil if that is none of ours. It sets the style's showsCalls and callShape.
func (t *Template) probeFormat(s *toolStyle) *callFormat {
	for _, shape := range []callShape{argumentsAsMapping, argumentsAsString, withoutFunction} {
		s.callShape = shape
		written := t.tryCalls(*s, 1)
		// A template that wants a string prints a mapping as Python does.
		if !strings.Contains(written, "probe_first") || strings.Contains(written, "{'key'") {
			continue
		}
		return findCallFormat(func(f *callFormat) bool { return f.sign != "" && strings.Contains(written, f.sign) })
	}
	s.showsCalls = false
	return findCallFormat(func(f *callFormat) bool {
		return slices.ContainsFunc(f.hints, func(hint string) bool { return strings.Contains(t.source, hint) })
	})
}
