package main

import (
	"context"
	"errors"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

const (
	markerTokens  = 8    // about what a chat template puts around one message
	maxAnswerRoom = 4096 // tokens set aside for an answer, unless -n asks for more
)

// turn is a question and its answer.
type turn struct {
	question, answer string
	tokens           int // an estimate
}

// conversation is the turns of a chat, of which it keeps as many as the context has room for.
type conversation struct {
	*session
	turns []turn
	// dropEarly drops turns once an answer would be short of room, and not only once a prompt is refused.
	dropEarly bool
	// otherTokens is what the last prompt had beyond the estimates of its messages: mostly the system message.
	otherTokens int
}

// reply prints the answer to a question, and remembers both. An answer that ctx cuts short is
// remembered as far as it came. A question that is refused leaves the conversation as it was.
func (c *conversation) reply(ctx context.Context, question string) (*llm.Result, error) {
	asked, kept := c.estimate(question), c.turns
	if c.dropEarly && c.promptTokens(kept, asked) > c.promptLimit() {
		kept = c.dropOldest(kept, asked)
	}
	begin := func() {
		if dropped := len(c.turns) - len(kept); dropped > 0 {
			c.note("the context is full: dropped the oldest %d of %d turns", dropped, len(c.turns))
		}
		c.turns = kept
	}
	result, err := c.show(c.ask(ctx, kept, question), begin)
	for errors.Is(err, llm.ErrContextLength) && len(kept) > 0 {
		kept = c.dropOldest(kept, asked)
		result, err = c.show(c.ask(ctx, kept, question), begin)
	}
	if c.raw || err != nil && result.Text == "" {
		return result, err
	}
	if err == nil {
		c.otherTokens += result.Usage.PromptTokens - c.promptTokens(kept, asked)
	}
	c.turns = append(kept, turn{question, result.Text, asked + c.estimate(result.Text)})
	return result, err
}

// dropOldest drops at least one turn, and enough to leave room for an answer. The model must then
// read all the others again, so it also makes room for the next few, though not at the cost of the latest.
func (c *conversation) dropOldest(turns []turn, asked int) []turn {
	for len(turns) > 0 {
		turns = turns[1:]
		tokens, limit := c.promptTokens(turns, asked), c.promptLimit()
		if tokens <= limit*3/4 || tokens <= limit && len(turns) == 1 {
			break
		}
	}
	return turns
}

// promptLimit is the longest prompt that leaves room for an answer.
func (c *conversation) promptLimit() int {
	size := c.model.Info().Context
	if c.options.MaxTokens > 0 {
		return size - min(c.options.MaxTokens, size/2)
	}
	return size - min(maxAnswerRoom, size/4)
}

// promptTokens estimates the length of a prompt whose last message has asked tokens.
func (c *conversation) promptTokens(earlier []turn, asked int) int {
	tokens := c.otherTokens + asked
	for _, t := range earlier {
		tokens += t.tokens
	}
	return tokens
}

// estimate returns about how many tokens a message adds to a prompt.
func (c *conversation) estimate(text string) int {
	t := c.model.Tokenizer()
	if t == nil {
		return 0 // the request will say that the model has no tokenizer
	}
	ids, _ := t.Encode(text, tokenizer.EncodeOptions{}) // the request will report this error too
	return len(ids) + markerTokens
}
