package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
)

const (
	maxMessages       = 1 << 16
	maxParts          = 1 << 16 // of one message
	maxTemplateValues = 1 << 14
)

func (h *Handler) chat(x *exchange) error { return h.generate(x, parseChat) }

func parseChat(f fields) *request {
	r := parseRequest(f, -1)
	if r.NoAnswer {
		f.reject("invalid_value", "max_tokens", "must be at least 1 in a chat")
	}
	r.Prompts = []llm.Prompt{{Messages: parseMessages(f)}}
	o := &r.Options
	o.Logprobs = f.flag("logprobs")
	if o.TopLogprobs = f.integer("top_logprobs", 0, 0, maxTopLogprobs); o.TopLogprobs > 0 && !o.Logprobs {
		f.reject("invalid_value", "top_logprobs", "needs 'logprobs' to be true")
	}
	o.TemplateVars = parseTemplateVars(f)
	f.flag("parallel_tool_calls") // means nothing without tools

	r.dialect = chatDialect{logprobs: o.Logprobs}
	r.idPrefix, r.wholeKind, r.chunkKind = "chatcmpl-", "chat.completion", "chat.completion.chunk"
	return r
}

func parseTemplateVars(f fields) map[string]any {
	const name = "chat_template_kwargs"
	vars := map[string]any{}
	if string(f.members["reasoning_effort"]) == `"none"` {
		vars["enable_thinking"] = json.RawMessage("false")
	}
	if raw := f.raw(name); raw != nil {
		if jsonfile.Values(raw) > maxTemplateValues {
			f.reject("invalid_value", name, "holds more than %d values", maxTemplateValues)
			return nil
		}
		for variable, value := range f.child(name, raw).members {
			vars[variable] = json.RawMessage(bytes.Clone(value)) // which lets go of the body
		}
	}
	if len(vars) == 0 {
		return nil
	}
	return vars
}

func parseMessages(f fields) (messages []llm.Message) {
	f.need("messages")
	raw := f.raw("messages")
	if !bytes.HasPrefix(raw, []byte("[")) {
		f.reject("invalid_type", "messages", "must be a list of messages")
	}
	for i, item := range f.elements("messages", raw, maxMessages+1) {
		if i == maxMessages { // by this code, clients know to drop old turns
			f.reject("context_length_exceeded", "messages", "has more than %d elements, so the prompt is too long", maxMessages)
		}
		messages = append(messages, parseMessage(f.child(fmt.Sprintf("messages[%d]", i), item)))
	}
	if len(messages) == 0 {
		f.reject("invalid_value", "messages", "must hold at least one message")
	}
	return messages
}

func parseMessage(f fields) llm.Message {
	f.need("role")
	role := f.text("role")
	switch role {
	case "system", "user", "assistant":
	case "developer":
		role = "system"
	case "tool", "function":
		f.reject("unsupported_value", "role", "is %q, but tools are not supported by this server", role)
	default:
		f.reject("invalid_value", "role", "must be system, developer, user or assistant, not %.40q", role)
	}
	// Clients send an earlier answer back whole, with these members empty.
	f.lack("tool_calls", "[]")
	f.lack("annotations", "[]")
	f.lack("refusal", `""`)
	f.lack("function_call")
	f.lack("audio")
	f.lack("images", "[]")
	f.lack("prefix", "false")
	f.skip("name", "id", "reasoning_content", "reasoning")
	if role != "assistant" {
		f.need("content")
	}
	message := llm.Message{Role: role, Content: parseContent(f)}
	f.done()
	return message
}

// parseContent joins text parts with nothing between them, as chat templates that take parts do.
func parseContent(f fields) (text string) {
	raw := f.raw("content")
	if raw == nil {
		return ""
	}
	if raw[0] != '[' {
		if json.Unmarshal(raw, &text) != nil {
			f.reject("invalid_type", "content", "must be a string or a list of text parts")
		}
		return text
	}
	var joined strings.Builder
	for i, item := range f.elements("content", raw, maxParts) {
		part := f.child(fmt.Sprintf("content[%d]", i), item)
		part.need("type")
		if kind := part.text("type"); kind != "text" {
			part.reject("unsupported_value", "type", "is %.40q, which is not supported by this server: only text is", kind)
		}
		part.need("text")
		joined.WriteString(part.text("text"))
		part.done()
	}
	return joined.String()
}
