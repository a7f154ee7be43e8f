package chat

import (
	"slices"
	"strings"

	"github.com/weft/weft/llm/internal/chat/jinja"
)

// A turn is a message as the template is given it.
type turn struct {
	role      string
	content   []any // to be joined: see jinja.Concat
	reasoning string
	calls     []Call
	extra     []jinja.Field
}

func (t *Template) newTurn(m Message) turn {
	if m.Role == "developer" && !t.knowsDeveloper {
		m.Role = "system"
	}
	// These templates know a thought only by their own markers, and their models are trained to see none from earlier turns.
	if m.Role == "assistant" && t.thought != nil && !t.thought.usesThinkTags() && strings.HasPrefix(m.Content, openThought) {
		_, m.Content, _ = strings.Cut(m.Content, closeThought)
	}
	// gpt-oss's template shows the text before a call as reasoning, and refuses to take both.
	if t.thought == harmonyChannels && len(m.Calls) > 0 && m.Content != "" && m.Reasoning != "" {
		m.Content, m.Reasoning = "", m.Reasoning+"\n\n"+m.Content
	}
	return turn{role: m.Role, content: []any{m.Content}, reasoning: m.Reasoning, calls: m.Calls}
}

// add puts more text after the turn's, with a separator if both have some.
func (u *turn) add(separator string, more ...any) {
	if len(u.content) == 1 && u.content[0] == any("") {
		u.content = more
		return
	}
	u.content = append(append(u.content, separator), more...)
}

func (u *turn) isSystem() bool { return u.role == "system" || u.role == "developer" }

// fields returns the mapping that the template sees. style is needed only if the turn has calls.
func (t *Template) fields(u turn, style *toolStyle) []jinja.Field {
	content := u.content[0]
	if len(u.content) > 1 {
		content = jinja.Concat(u.content...)
	}
	fields := []jinja.Field{{Name: "role", Value: roleValue(u.role)}, {Name: "content", Value: content}}
	if u.reasoning != "" && u.role == "assistant" {
		for _, key := range []string{"reasoning_content", "thinking", "reasoning"} {
			fields = append(fields, jinja.Field{Name: key, Value: jinja.Sealed(u.reasoning)})
		}
		if t.thought == mistralThought && quotes(t.source, "thinking") {
			fields[1].Value = listOf([]any{block("thinking", jinja.Sealed(u.reasoning)), block("text", content)}, func(b any) any { return b })
		}
	}
	if len(u.calls) > 0 {
		fields = append(fields, jinja.Field{Name: "tool_calls", Value: listOf(u.calls, style.callFields)})
	}
	return append(fields, u.extra...)
}

// block is one part of a message's content.
func block(kind string, text any) []jinja.Field {
	return []jinja.Field{{Name: "type", Value: kind}, {Name: kind, Value: text}}
}

// roleValue trusts the usual names, because templates build markers from them, as in '<|' + role + '|>'.
func roleValue(name string) any {
	if slices.Contains([]string{"system", "developer", "user", "assistant", "tool", phiResultRole}, name) {
		return jinja.Trusted(name)
	}
	return name
}

func listOf[T any](items []T, value func(T) any) jinja.List {
	return jinja.List{Len: len(items), Item: func(i int) any { return value(items[i]) }}
}
