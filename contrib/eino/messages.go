package eino

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/llm"
)

func convertMessages(input []*schema.Message) ([]llm.Message, error) {
	messages := make([]llm.Message, len(input))
	for i, in := range input {
		var err error
		if messages[i], err = convertMessage(in); err != nil {
			return nil, invalid("message %d %w", i, err)
		}
	}
	return messages, nil
}

// convertMessage reads a message's parts in place of its Content if it has both, as eino's own models do.
func convertMessage(in *schema.Message) (llm.Message, error) {
	if in == nil {
		return llm.Message{}, errors.New("is nil")
	}
	var texts, thoughts []string
	for _, p := range partsOf(in) {
		switch p.kind {
		case schema.ChatMessagePartTypeText:
			texts = append(texts, p.text)
		case schema.ChatMessagePartTypeReasoning:
			thoughts = append(thoughts, p.text)
		default:
			return llm.Message{}, fmt.Errorf("has a part of type %.40q, but Weft takes only text", p.kind)
		}
	}
	calls := make([]llm.ToolCall, len(in.ToolCalls))
	for i, c := range in.ToolCalls {
		calls[i] = llm.ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: cmp.Or(c.Function.Arguments, "{}")}
	}
	return llm.Message{
		Role:       string(in.Role),
		Content:    cmp.Or(strings.Join(texts, ""), in.Content),
		Reasoning:  cmp.Or(strings.Join(thoughts, ""), in.ReasoningContent),
		ToolCalls:  llm.NewToolCalls(calls...),
		ToolCallID: in.ToolCallID,
	}, nil
}

type part struct {
	kind schema.ChatMessagePartType
	text string
}

// partsOf joins the three lists in which a message can have parts.
func partsOf(in *schema.Message) (parts []part) {
	for _, p := range in.MultiContent { // deprecated, but an image in it must not be dropped in silence
		parts = append(parts, part{p.Type, p.Text})
	}
	for _, p := range in.UserInputMultiContent {
		parts = append(parts, part{p.Type, p.Text})
	}
	for _, p := range in.AssistantGenMultiContent {
		if p.Reasoning != nil {
			p.Text = p.Reasoning.Text
		}
		parts = append(parts, part{p.Type, p.Text})
	}
	return parts
}
