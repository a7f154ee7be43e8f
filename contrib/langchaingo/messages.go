package langchaingo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/weft/weft/llm"
)

var roles = map[llms.ChatMessageType]string{
	llms.ChatMessageTypeSystem:   "system",
	llms.ChatMessageTypeHuman:    "user",
	llms.ChatMessageTypeGeneric:  "user",
	llms.ChatMessageTypeAI:       "assistant",
	llms.ChatMessageTypeTool:     "tool",
	llms.ChatMessageTypeFunction: "tool",
}

func convertMessages(input []llms.MessageContent) ([]llm.Message, error) {
	messages := []llm.Message{}
	for i, in := range input {
		turns, err := convertMessage(in)
		if err != nil {
			return nil, invalid("message %d %w", i, err)
		}
		messages = append(messages, turns...)
	}
	return messages, nil
}

// convertMessage returns a turn for each result of a tool in the message, and then one for the rest of it.
func convertMessage(in llms.MessageContent) (turns []llm.Message, err error) {
	role, ok := roles[in.Role]
	if !ok {
		return nil, fmt.Errorf("has the unknown role %.40q", in.Role)
	}
	var texts, thoughts []string
	var calls []llm.ToolCall
	for _, part := range in.Parts {
		switch p := part.(type) {
		case llms.TextContent:
			texts = append(texts, p.Text)
		case llms.ThinkingContent:
			thoughts = append(thoughts, p.Thinking)
		case llms.ToolCall:
			if p.FunctionCall == nil {
				return nil, errors.New("has a ToolCall with no FunctionCall")
			}
			calls = append(calls, llm.ToolCall{ID: p.ID, Name: p.FunctionCall.Name, Arguments: asObject(p.FunctionCall.Arguments)})
		case llms.ToolCallResponse:
			turns = append(turns, llm.Message{Role: "tool", Content: p.Content, ToolCallID: p.ToolCallID})
		default:
			return nil, fmt.Errorf("has a part of type %T, but Weft takes only text", part)
		}
	}
	if len(turns) > 0 && len(turns) == len(in.Parts) {
		return turns, nil
	}
	return append(turns, llm.Message{
		Role: role, Content: strings.Join(texts, ""), Reasoning: strings.Join(thoughts, ""), ToolCalls: llm.NewToolCalls(calls...),
	}), nil
}

// asObject undoes what langchaingo's functions agent does to a call: it gives every tool the one parameter __arg1, and
// sends back the bare value in place of the arguments.
func asObject(arguments string) string {
	arguments = cmp.Or(arguments, "{}")
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments)) {
		return arguments
	}
	encoded, _ := json.Marshal(map[string]string{"__arg1": arguments}) // strings cannot fail
	return string(encoded)
}
