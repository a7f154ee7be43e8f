package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// parseMessages also reports whether the last message is marked as the start of the answer.
func parseMessages(f fields) (messages []llm.Message, isPrefix bool) {
	f.Need("messages")
	for i, m := range f.Objects("messages", httpapi.MaxMessages+1) {
		if i == httpapi.MaxMessages { // by this code, clients know to drop old turns
			f.Reject("context_length_exceeded", "messages", "has more than %d elements, so the prompt is too long", httpapi.MaxMessages)
		}
		if isPrefix {
			f.Reject("invalid_value", fmt.Sprintf("messages[%d].prefix", i-1), "is for the last message alone")
		}
		message := parseMessage(m)
		if isPrefix = m.Flag("prefix"); isPrefix && message.Role != "assistant" {
			m.Reject("invalid_value", "prefix", "is for the assistant's message alone")
		}
		m.Done()
		messages = append(messages, message)
	}
	if len(messages) == 0 {
		f.Reject("invalid_value", "messages", "must hold at least one message")
	}
	return messages, isPrefix
}

func parseMessage(f fields) (m llm.Message) {
	f.Need("role")
	switch m.Role = f.OneOf("role", "system", "developer", "user", "assistant", "tool", "function"); m.Role {
	case "assistant":
		m.Reasoning = earlierThoughts(f)
		m.ToolCalls = llm.NewToolCalls(parseCalls(f)...)
	case "tool", "function":
		m.Role, m.ToolCallID = "tool", f.Text("tool_call_id")
	case "developer":
		m.Role = "system"
		fallthrough
	default:
		f.Need("content")
	}
	m.Content = cmp.Or(parseContent(f), f.Text("refusal")) // which another server's answer may have in its place

	// Clients send an earlier answer back whole, with these members empty. Some give every role the same members.
	f.Lack("tool_calls", "[]")
	f.Lack("function_call")
	f.Lack("audio")
	f.Lack("images", "[]")
	f.Skip("name", "id", "parsed", "annotations", "reasoning_content", "reasoning", "tool_call_id")
	return m
}

// earlierThoughts takes only a string, since some servers have a structure of their own under these names.
func earlierThoughts(f fields) (thoughts string) {
	for _, name := range []string{"reasoning_content", "reasoning"} {
		if f.Starts(name, '"') {
			thoughts = cmp.Or(thoughts, f.Text(name))
		}
	}
	return thoughts
}

// parseContent joins text parts with nothing between them, as chat templates that take parts do.
func parseContent(f fields) (text string) {
	if !f.Starts("content", '[') {
		f.Take("content", "a string or a list of text parts", &text)
		return text
	}
	var joined strings.Builder
	for _, part := range f.Objects("content", httpapi.MaxParts) {
		joined.WriteString(partText(part, "text"))
	}
	return joined.String()
}

// partText reads the whole of a part that is a refusal, or text under one of those types.
func partText(part fields, textTypes ...string) string {
	defer part.Done()
	part.Need("type")
	member := "text"
	if kind := part.Text("type"); kind == "refusal" {
		member = "refusal"
	} else if !slices.Contains(textTypes, kind) {
		part.Reject("unsupported_value", "type", "is %.40q, which is not supported by this server: only text is", kind)
	}
	part.Need(member)
	part.Skip("annotations", "logprobs", "parsed")
	return part.Text(member)
}

// needKind refuses an object whose type, if it has one, is any other.
func needKind(f fields, want string) {
	if kind := cmp.Or(f.Text("type"), want); kind != want {
		f.Reject("unsupported_value", "type", "is %.40q, which is not supported by this server: only %s is", kind, want)
	}
}

// parseCalls reads the calls of an earlier answer.
func parseCalls(f fields) (calls []llm.ToolCall) {
	if function, ok := f.Object("function_call"); ok {
		calls = append(calls, parseCall("", function))
	}
	for _, call := range f.Objects("tool_calls", httpapi.MaxTools) {
		calls = append(calls, parseCall(call.Text("id"), functionOf(call)))
		call.Skip("index") // which a client's sum of a stream keeps
		call.Done()
	}
	return calls
}

func parseCall(id string, f fields) llm.ToolCall {
	call := llm.ToolCall{ID: id, Name: parseName(f)}
	if raw := f.Raw("arguments"); raw != nil && raw[0] == '{' { // as chat templates and Ollama have them
		call.Arguments = string(raw)
	} else if raw != nil && json.Unmarshal(raw, &call.Arguments) != nil {
		f.Reject("invalid_type", "arguments", "must be a string that holds a JSON object")
	}
	call.Arguments = cmp.Or(call.Arguments, "{}")
	f.CountCall("arguments", call.Arguments)
	f.Skip("parsed_arguments")
	f.Done()
	return call
}
