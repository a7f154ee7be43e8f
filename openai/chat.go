package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

func chat(x *httpapi.Exchange) error { return generate(x, parseChat) }

func parseChat(x *httpapi.Exchange, f fields) *request {
	r := parseRequest(x, f, -1)
	if r.NoAnswer {
		f.Reject("invalid_value", "max_tokens", "must be at least 1 in a chat")
	}
	r.Prompts = []llm.Prompt{{Messages: parseMessages(f)}}
	o := &r.Options
	o.Logprobs = f.Flag("logprobs")
	if o.TopLogprobs = f.Integer("top_logprobs", 0, 0, maxTopLogprobs); o.TopLogprobs > 0 && !o.Logprobs {
		f.Reject("invalid_value", "top_logprobs", "needs 'logprobs' to be true")
	}
	o.TemplateVars = f.TemplateVars()
	o.Reasoning.Off = string(f.Peek("reasoning_effort")) == `"none"`
	f.Flag("parallel_tool_calls") // means nothing without tools

	r.dialect = chatDialect{logprobs: o.Logprobs}
	r.idPrefix, r.wholeKind, r.chunkKind = "chatcmpl-", "chat.completion", "chat.completion.chunk"
	return r
}

func parseMessages(f fields) (messages []llm.Message) {
	f.Need("messages")
	raw := f.Raw("messages")
	if !bytes.HasPrefix(raw, []byte("[")) {
		f.Reject("invalid_type", "messages", "must be a list of messages")
	}
	for i, item := range f.Elements("messages", raw, httpapi.MaxMessages+1) {
		if i == httpapi.MaxMessages { // by this code, clients know to drop old turns
			f.Reject("context_length_exceeded", "messages", "has more than %d elements, so the prompt is too long", httpapi.MaxMessages)
		}
		messages = append(messages, parseMessage(f.Child(fmt.Sprintf("messages[%d]", i), item)))
	}
	if len(messages) == 0 {
		f.Reject("invalid_value", "messages", "must hold at least one message")
	}
	return messages
}

func parseMessage(f fields) llm.Message {
	f.Need("role")
	role := f.Text("role")
	switch role {
	case "system", "user", "assistant":
	case "developer":
		role = "system"
	case "tool", "function":
		f.Reject("unsupported_value", "role", "is %q, but tools are not supported by this server", role)
	default:
		f.Reject("invalid_value", "role", "must be system, developer, user or assistant, not %.40q", role)
	}
	// Clients send an earlier answer back whole, with these members empty.
	f.Lack("tool_calls", "[]")
	f.Lack("annotations", "[]")
	f.Lack("refusal", `""`)
	f.Lack("function_call")
	f.Lack("audio")
	f.Lack("images", "[]")
	f.Lack("prefix", "false")
	f.Skip("name", "id", "reasoning_content", "reasoning")
	if role != "assistant" {
		f.Need("content")
	}
	message := llm.Message{Role: role, Content: parseContent(f)}
	f.Done()
	return message
}

// parseContent joins text parts with nothing between them, as chat templates that take parts do.
func parseContent(f fields) (text string) {
	raw := f.Raw("content")
	if raw == nil {
		return ""
	}
	if raw[0] != '[' {
		if json.Unmarshal(raw, &text) != nil {
			f.Reject("invalid_type", "content", "must be a string or a list of text parts")
		}
		return text
	}
	var joined strings.Builder
	for i, item := range f.Elements("content", raw, httpapi.MaxParts) {
		part := f.Child(fmt.Sprintf("content[%d]", i), item)
		part.Need("type")
		if kind := part.Text("type"); kind != "text" {
			part.Reject("unsupported_value", "type", "is %.40q, which is not supported by this server: only text is", kind)
		}
		part.Need("text")
		joined.WriteString(part.Text("text"))
		part.Done()
	}
	return joined.String()
}
