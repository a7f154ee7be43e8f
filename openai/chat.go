package openai

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/weft/weft/llm"
)

type chatRequest struct {
	request
	messages []llm.Message
}

func parseChat(body []byte) (*chatRequest, error) {
	f, err := parseBody(body)
	if err != nil {
		return nil, err
	}
	f.lack("tools", "[]")
	f.lack("functions", "[]")
	f.lack("tool_choice", `"none"`, `"auto"`)
	f.lack("function_call", `"none"`, `"auto"`)
	f.flag("parallel_tool_calls") // means nothing without tools
	f.lack("response_format", `{"type":"text"}`)
	f.lack("modalities", `["text"]`)
	f.lack("store", "false")
	for _, name := range []string{"audio", "prediction", "reasoning_effort", "verbosity", "web_search_options"} {
		f.lack(name)
	}

	r := &chatRequest{request: parseRequest(f, 0), messages: parseMessages(f)}
	o := &r.options
	o.MaxTokens = f.integer("max_completion_tokens", o.MaxTokens, 1, math.MaxInt32)
	o.Logprobs = f.flag("logprobs")
	if o.TopLogprobs = f.integer("top_logprobs", 0, 0, maxTopLogprobs); o.TopLogprobs > 0 && !o.Logprobs {
		f.reject("invalid_value", "top_logprobs", "needs 'logprobs' to be true")
	}
	f.take("chat_template_kwargs", "an object", &o.TemplateVars)
	return r, f.done()
}

func parseMessages(f fields) (messages []llm.Message) {
	var list []json.RawMessage
	if f.need("messages"); f.take("messages", "a list of messages", &list) && len(list) == 0 {
		f.reject("invalid_value", "messages", "must hold at least one message")
	}
	for i := 0; i < len(list) && !f.failed(); i++ {
		messages = append(messages, parseMessage(f.child(fmt.Sprintf("messages[%d]", i), list[i])))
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
	f.lack("name", `""`)
	f.lack("function_call")
	f.lack("audio")
	if role != "assistant" {
		f.need("content")
	}
	message := llm.Message{Role: role, Content: parseContent(f)}
	_ = f.done() // its fault is the request's too
	return message
}

// parseContent joins text parts with nothing between them, as chat templates that take parts do.
func parseContent(f fields) (text string) {
	raw := f.raw("content")
	if raw == nil || json.Unmarshal(raw, &text) == nil {
		return text
	}
	var parts []json.RawMessage
	if json.Unmarshal(raw, &parts) != nil {
		f.reject("invalid_type", "content", "must be a string or a list of text parts")
	}
	var joined strings.Builder
	for i := 0; i < len(parts) && !f.failed(); i++ {
		part := f.child(fmt.Sprintf("content[%d]", i), parts[i])
		part.need("type")
		if kind := part.text("type"); kind != "text" {
			part.reject("unsupported_value", "type", "is %.40q, which is not supported by this server: only text is", kind)
		}
		part.need("text")
		joined.WriteString(part.text("text"))
		_ = part.done()
	}
	return joined.String()
}

func (h *Handler) chat(x *exchange) error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	r, err := parseChat(body)
	if err != nil {
		return err
	}
	return h.complete(x, r.request, completion{
		idPrefix: "chatcmpl-", object: "chat.completion", chunkObject: "chat.completion.chunk",
		choices: r.n,
		start: func(ctx context.Context, choice int) llm.Stream {
			return h.model.Chat(ctx, r.messages, r.optionsFor(choice))
		},
		whole:  r.whole,
		pieces: r.pieces,
	})
}

func (r *chatRequest) whole(choice int, result *llm.Result) object {
	return object{
		"index":         choice,
		"message":       object{"role": "assistant", "content": result.Text, "refusal": nil},
		"logprobs":      r.logprobs(result.Tokens),
		"finish_reason": result.FinishReason,
	}
}

// pieces follows OpenAI's order: the role alone, the text, then the finish reason alone.
func (r *chatRequest) pieces(choice int, first bool, chunk llm.Chunk) (pieces []object) {
	add := func(delta object, logprobs, finish any) {
		pieces = append(pieces, object{"index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": finish})
	}
	if first {
		add(object{"role": "assistant", "content": ""}, nil, nil)
	}
	if chunk.Text != "" || r.options.Logprobs && len(chunk.Tokens) > 0 {
		add(object{"content": chunk.Text}, r.logprobs(chunk.Tokens), nil)
	}
	if chunk.Result != nil {
		add(object{}, nil, chunk.Result.FinishReason)
	}
	return pieces
}

func (r *chatRequest) logprobs(tokens []llm.Token) any {
	if !r.options.Logprobs {
		return nil
	}
	content := make([]object, len(tokens))
	for i, token := range tokens {
		top := make([]object, len(token.Top))
		for j, alternative := range token.Top {
			top[j] = chatToken(alternative)
		}
		content[i] = chatToken(token)
		content[i]["top_logprobs"] = top
	}
	return object{"content": content, "refusal": nil}
}

func chatToken(token llm.Token) object {
	bytes := make([]int, len(token.Text)) // a []byte would be written in base64
	for i := range bytes {
		bytes[i] = int(token.Text[i])
	}
	return object{"token": tokenText(token), "logprob": logprob(token), "bytes": bytes}
}
