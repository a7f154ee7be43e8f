package openai

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// A turnList joins items into a conversation. Items of one role in a row make one turn, as templates expect: an
// assistant's reasoning, text and calls, say, or the instructions and a developer's message. Each result is a turn of its own.
type turnList struct {
	finished []llm.Message

	// The open turn.
	role, callID    string
	texts, thoughts []string
	calls           []llm.ToolCall
}

// enter makes the open turn one of that role.
func (t *turnList) enter(role string) {
	if role == t.role && role != "tool" {
		return
	}
	if t.role != "" {
		t.finished = append(t.finished, llm.Message{
			Role: t.role, Content: paragraphs(t.texts), Reasoning: paragraphs(t.thoughts),
			ToolCalls: llm.NewToolCalls(t.calls...), ToolCallID: t.callID,
		})
	}
	*t = turnList{finished: t.finished, role: role}
}

func (t *turnList) say(role, text string) {
	t.enter(role)
	t.texts = append(t.texts, text)
}

func (t *turnList) finish() []llm.Message {
	t.enter("")
	return t.finished
}

func paragraphs(texts []string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

func parseInput(f fields, instructions string) []llm.Message {
	const name = "input"
	var turns turnList
	if instructions != "" {
		turns.say("system", instructions)
	}
	f.Need(name)
	if !f.Starts(name, '[') {
		var text string
		f.Take(name, "a string or a list of items", &text)
		turns.say("user", text)
	}
	for i, item := range f.Objects(name, httpapi.MaxMessages+1) {
		if i == httpapi.MaxMessages { // by this code, clients know to drop old turns
			f.Reject("context_length_exceeded", name, "has more than %d items, so the prompt is too long", httpapi.MaxMessages)
		}
		turns.parseItem(item)
	}
	messages := turns.finish()
	if len(messages) == 0 {
		f.Reject("invalid_value", name, "must hold at least one message")
	}
	return messages
}

func (t *turnList) parseItem(f fields) {
	untyped := "message"
	if f.Peek("id") != nil && f.Peek("role") == nil && f.Peek("content") == nil {
		untyped = "item_reference"
	}
	f.Skip("id", "status", "phase")
	switch kind := cmp.Or(f.Text("type"), untyped); kind {
	case "message":
		f.Need("role")
		f.Need("content")
		role := f.OneOf("role", "system", "developer", "user", "assistant")
		if role == "developer" {
			role = "system"
		}
		t.say(role, strings.Join(itemTexts(f, "content"), ""))
	case "reasoning":
		if thoughts := parseThoughts(f); thoughts != "" {
			t.enter("assistant")
			t.thoughts = append(t.thoughts, thoughts)
		}
	case "function_call":
		t.parseCall(f)
	case "function_call_output":
		f.Need("output")
		t.say("tool", strings.Join(itemTexts(f, "output"), ""))
		t.callID = f.Text("call_id")
		f.Skip("name", "namespace")
	case "item_reference":
		f.Reject("unsupported_value", "type", "is item_reference, which %s", needsStoredState)
	default:
		f.Reject("unsupported_value", "type",
			"is %.40q, which is not supported by this server: message, reasoning, function_call and function_call_output are", kind)
	}
	f.Done()
}

func (t *turnList) parseCall(f fields) {
	if t.enter("assistant"); len(t.calls) == httpapi.MaxTools {
		f.Reject("invalid_value", "type", "makes more than %d calls in one turn", httpapi.MaxTools)
	}
	namespace := f.Text("namespace")
	call := parseCall(f.Text("call_id"), f)
	call.Name = qualified(namespace, call.Name)
	t.calls = append(t.calls, call)
}

// itemTexts reads a string, or a list of parts that are all text.
func itemTexts(f fields, name string) (texts []string) {
	if !f.Starts(name, '[') {
		var text string
		f.Take(name, "a string or a list of text parts", &text)
		return []string{text}
	}
	for _, part := range f.Objects(name, httpapi.MaxParts) {
		texts = append(texts, partText(part, "input_text", "output_text", "reasoning_text", "summary_text", "text"))
	}
	return texts
}

// sealPrefix marks an encrypted_content as ours. What follows is only encoded: the client is shown the same thoughts.
const sealPrefix = "weft:"

func sealed(thoughts string) string {
	return sealPrefix + base64.StdEncoding.EncodeToString([]byte(thoughts))
}

// parseThoughts takes the fullest form that a client has sent back. Another server's encrypted_content cannot be read.
func parseThoughts(f fields) string {
	var unsealed []byte
	if encoded, ours := strings.CutPrefix(f.Text("encrypted_content"), sealPrefix); ours {
		var err error
		if unsealed, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			f.Reject("invalid_value", "encrypted_content", "has been changed since this server sent it")
		}
	}
	return cmp.Or(paragraphs(itemTexts(f, "content")), strings.ToValidUTF8(string(unsealed), "\uFFFD"), paragraphs(itemTexts(f, "summary")))
}
