package openai

import (
	"encoding/json"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

func chat(x *httpapi.Exchange) error { return generate(x, parseChat) }

func parseChat(x *httpapi.Exchange, f fields) *request {
	r := parseRequest(x, f, -1)
	if r.NoAnswer {
		f.Reject("invalid_value", "max_tokens", "must be at least 1 in a chat")
	}
	o := &r.Options
	o.Logprobs = f.Flag("logprobs")
	if o.TopLogprobs = f.Integer("top_logprobs", 0, 0, maxTopLogprobs); o.TopLogprobs > 0 && !o.Logprobs {
		f.Reject("invalid_value", "top_logprobs", "needs 'logprobs' to be true")
	}
	style := r.parseConversation(f)

	r.dialect = &chatDialect{chatStyle: style, logprobs: o.Logprobs, hasTools: len(o.Tools) > 0, idle: map[int]object{}}
	r.idPrefix, r.wholeKind, r.chunkKind = "chatcmpl-", "chat.completion", "chat.completion.chunk"
	return r
}

// parseConversation reads the members that shape a chat's prompt, and returns how they want the answer spelt.
func (r *request) parseConversation(f fields) (style chatStyle) {
	o := &r.Options
	messages, isPrefix := parseMessages(f)
	r.Prompts = []llm.Prompt{{Messages: messages}}
	o.TemplateVars = f.TemplateVars()
	parseEnding(f, o, messages, isPrefix)
	o.Constraint, r.params[constraintPart] = parseConstraint(f)
	style.legacyCalls = r.parseTools(f)
	o.Reasoning, style.reasoningKeys = parseReasoning(f)
	return style
}

// parseEnding reads vLLM's members that say where the prompt ends: in the last message, after it, or in a new one.
func parseEnding(f fields, o *llm.GenerateOptions, messages []llm.Message, isPrefix bool) {
	o.Continue = f.Flag("continue_final_message") || isPrefix
	opensTurn := !o.Continue
	f.Take("add_generation_prompt", "true or false", &opensTurn)
	switch {
	case f.Failed():
	case o.Continue && opensTurn:
		f.Reject("invalid_value", "add_generation_prompt", "must be false when the last message is continued")
	case o.Continue && messages[len(messages)-1].Role != "assistant":
		f.Reject("invalid_value", "continue_final_message", "needs the last message to be the assistant's")
	case !o.Continue && !opensTurn:
		if o.TemplateVars == nil {
			o.TemplateVars = map[string]any{}
		}
		o.TemplateVars["add_generation_prompt"] = json.RawMessage("false")
	}
}
