package llmtest

import (
	"cmp"
	"context"
	"strings"

	"github.com/weft/weft/llm"
)

// choice is one answer, cut into the chunks that are still to come.
type choice struct {
	index   int
	options *llm.GenerateOptions

	chunks   []llm.Chunk
	result   llm.Result
	err      error // comes in place of the result
	finished bool
}

func (c *choice) done() bool { return c.finished }

func (c *choice) next(ctx context.Context) (llm.Piece, error) {
	piece := llm.Piece{Choice: c.index, PromptTokens: c.result.Usage.PromptTokens}
	switch {
	case ctx.Err() != nil:
		return llm.Piece{}, ctx.Err()
	case len(c.chunks) > 0:
		piece.Chunk, c.chunks = c.chunks[0], c.chunks[1:]
	case c.err != nil:
		return llm.Piece{}, c.err
	default:
		piece.Result, c.finished = &c.result, true
	}
	return piece, nil
}

func (c *choice) say(a Answer) {
	c.err = a.Err
	for _, r := range a.Reasoning {
		c.add(string(r), llm.Chunk{Reasoning: string(r)})
	}
	c.result.Usage.ReasoningTokens = c.result.Usage.CompletionTokens

	text, stop := cutAtStop(a.Text, c.options.Stop)
	for _, r := range text {
		c.add(string(r), llm.Chunk{Text: string(r)})
	}
	if stop != "" && c.add(stop, llm.Chunk{}) {
		c.result.FinishReason, c.result.StopString = llm.FinishStop, stop
		return
	}

	for i, call := range a.ToolCalls {
		c.add(call.Name, llm.Chunk{ToolCalls: []llm.ToolCallDelta{{Index: i, ID: call.ID, Name: call.Name}}})
		for _, r := range cmp.Or(call.Arguments, "{}") {
			c.add(string(r), llm.Chunk{ToolCalls: []llm.ToolCallDelta{{Index: i, Arguments: string(r)}}})
		}
	}
	if len(a.ToolCalls) > 0 {
		c.result.FinishReason = cmp.Or(c.result.FinishReason, llm.FinishToolCalls)
	}
	c.result.FinishReason = cmp.Or(c.result.FinishReason, llm.FinishStop)
}

// add queues a chunk whose tokens are the bytes of spelling, and reports whether MaxTokens left room for it.
func (c *choice) add(spelling string, chunk llm.Chunk) bool {
	used := c.result.Usage.CompletionTokens + len(spelling)
	if c.result.FinishReason != "" || c.options.MaxTokens > 0 && used > c.options.MaxTokens {
		c.result.FinishReason = llm.FinishLength
		return false
	}
	for i := range len(spelling) {
		token := llm.Token{ID: int32(spelling[i])}
		if c.options.Logprobs || c.options.TopLogprobs > 0 {
			token.Text = spelling[i : i+1]
		}
		if c.options.TopLogprobs > 0 {
			token.Top = []llm.Token{token}
		}
		chunk.Tokens = append(chunk.Tokens, token)
	}
	c.chunks, c.result.Usage.CompletionTokens = append(c.chunks, chunk), used
	return true
}

// cutAtStop returns the text before the earliest stop string, and that string.
func cutAtStop(text string, stops []string) (before, found string) {
	before = text
	for _, stop := range stops {
		if at := strings.Index(text, stop); at >= 0 && at < len(before) && stop != "" {
			before, found = text[:at], stop
		}
	}
	return before, found
}
