package eino

import (
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/llm"
)

// wholeMessage is what the messages of the answer's chunks would join to.
func (c *call) wholeMessage(result *llm.Result) *schema.Message {
	whole := llm.Chunk{Text: result.Text, Reasoning: result.Reasoning, Tokens: result.Tokens, Result: result}
	for i, tc := range result.ToolCalls {
		whole.ToolCalls = append(whole.ToolCalls, llm.ToolCallDelta{Index: i, ID: tc.ID, Name: tc.Name, Arguments: tc.Arguments})
	}
	return c.chunkMessage(whole)
}

// chunkMessage returns nil for a chunk with nothing to show.
func (c *call) chunkMessage(chunk llm.Chunk) *schema.Message {
	message := &schema.Message{Role: schema.Assistant, Content: chunk.Text, ReasoningContent: chunk.Reasoning}
	for _, delta := range chunk.ToolCalls {
		message.ToolCalls = append(message.ToolCalls, schema.ToolCall{
			Index: &delta.Index, ID: delta.ID, Type: "function",
			Function: schema.FunctionCall{Name: delta.Name, Arguments: delta.Arguments},
		})
	}
	var meta schema.ResponseMeta
	if (c.options.Logprobs || c.options.TopLogprobs > 0) && len(chunk.Tokens) > 0 {
		meta.LogProbs = logProbs(chunk.Tokens)
	}
	if result := chunk.Result; result != nil {
		meta.FinishReason, meta.Usage = string(result.FinishReason), usage(result.Usage)
	}
	if meta != (schema.ResponseMeta{}) {
		message.ResponseMeta = &meta
	} else if chunk.Text == "" && chunk.Reasoning == "" && len(chunk.ToolCalls) == 0 {
		return nil
	}
	return message
}

func usage(u llm.Usage) *schema.TokenUsage {
	return &schema.TokenUsage{
		PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens, TotalTokens: u.PromptTokens + u.CompletionTokens,
		PromptTokenDetails:      schema.PromptTokenDetails{CachedTokens: u.CachedTokens},
		CompletionTokensDetails: schema.CompletionTokensDetails{ReasoningTokens: u.ReasoningTokens},
	}
}

func logProbs(tokens []llm.Token) *schema.LogProbs {
	content := make([]schema.LogProb, len(tokens))
	for i, token := range tokens {
		content[i] = schema.LogProb{Token: token.Text, LogProb: token.Logprob}
		for _, top := range token.Top {
			content[i].TopLogProbs = append(content[i].TopLogProbs, schema.TopLogProb{Token: top.Text, LogProb: top.Logprob})
		}
	}
	return &schema.LogProbs{Content: content}
}

// output is what the callbacks are told of a message.
func (c *call) output(message *schema.Message) *model.CallbackOutput {
	output := &model.CallbackOutput{Message: message, Config: c.config}
	if message.ResponseMeta != nil && message.ResponseMeta.Usage != nil {
		u := message.ResponseMeta.Usage
		output.TokenUsage = &model.TokenUsage{
			PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens, TotalTokens: u.TotalTokens,
			PromptTokenDetails:      model.PromptTokenDetails(u.PromptTokenDetails),
			CompletionTokensDetails: model.CompletionTokensDetails(u.CompletionTokensDetails),
		}
	}
	return output
}
