package langchaingo

import (
	"github.com/tmc/langchaingo/llms"

	"github.com/weft/weft/llm"
)

// newResponse gives each choice the usage of the whole call, under the keys of langchaingo's OpenAI model.
func newResponse(results []llm.Result) *llms.ContentResponse {
	usage := results[0].Usage
	for _, result := range results[1:] {
		usage.CompletionTokens += result.Usage.CompletionTokens
		usage.ReasoningTokens += result.Usage.ReasoningTokens
	}
	response := &llms.ContentResponse{}
	for _, result := range results {
		choice := &llms.ContentChoice{
			Content: result.Text, ReasoningContent: result.Reasoning, StopReason: string(result.FinishReason),
			GenerationInfo: map[string]any{
				"PromptTokens":              usage.PromptTokens,
				"PromptCachedTokens":        usage.CachedTokens,
				"CompletionTokens":          usage.CompletionTokens,
				"TotalTokens":               usage.PromptTokens + usage.CompletionTokens,
				"ReasoningTokens":           usage.ReasoningTokens,
				"CompletionReasoningTokens": usage.ReasoningTokens,
				"ThinkingTokens":            usage.ReasoningTokens,
				"ThinkingContent":           result.Reasoning,
			},
		}
		for _, call := range result.ToolCalls {
			function := &llms.FunctionCall{Name: call.Name, Arguments: call.Arguments}
			choice.ToolCalls = append(choice.ToolCalls, llms.ToolCall{ID: call.ID, Type: "function", FunctionCall: function})
		}
		if len(choice.ToolCalls) > 0 {
			choice.FuncCall = choice.ToolCalls[0].FunctionCall
		}
		response.Choices = append(response.Choices, choice)
	}
	// ContentResponse.AssistantMessage joins the Parts of all choices into the next turn, so only one may have any.
	response.Choices[0].Parts = partsOf(response.Choices[0])
	return response
}

func partsOf(choice *llms.ContentChoice) (parts []llms.ContentPart) {
	if choice.ReasoningContent != "" {
		parts = append(parts, llms.ThinkingContent{Thinking: choice.ReasoningContent})
	}
	if choice.Content != "" {
		parts = append(parts, llms.TextPart(choice.Content))
	}
	for _, call := range choice.ToolCalls {
		parts = append(parts, call)
	}
	return parts
}
