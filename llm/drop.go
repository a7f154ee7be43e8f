package llm

import (
	"context"
	"errors"
	"slices"

	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/tokenizer"
)

// maxDefaultRoom is the most tokens that DropOldTurns sets aside for an answer of no stated length.
const maxDefaultRoom = 4096

// answerRoom returns the tokens that DropOldTurns leaves for the answer. Clients send a MaxTokens that no prompt leaves
// room for, and mean no limit by it.
func answerRoom(maxTokens, context int) int {
	if maxTokens > 0 && maxTokens < context {
		return maxTokens
	}
	return min(context/4, maxDefaultRoom)
}

// renderNewest renders as many of the newest turns as fit in room tokens, and returns the number of messages that it left
// out. If not even the last turn fits, it renders that alone, within limit.
//
// It doubles the number of turns until they are too many, and then bisects. So it renders about 2·log₂(turns that fit) times,
// and but for the first never much more than fits, however long the conversation is.
func (c *conversation) renderNewest(ctx context.Context, room, limit int) (*chat.Prompt, int, error) {
	starts := turnStarts(c.messages)
	room = max(room, 1) // a limit of 0 would be none
	// A failure of any kind is left to the search, since a template may give up on a long conversation for other reasons.
	if len(c.messages) <= room {
		if prompt, err := c.render(c.messages, room); err == nil {
			return prompt, 0, nil
		}
	}
	var best *chat.Prompt
	var dropped int
	fit, tooMany := 0, len(starts)+1 // numbers of turns
	for fit+1 < tooMany {
		if err := ctx.Err(); err != nil {
			return nil, 0, err
		}
		turns := (fit + tooMany) / 2
		if tooMany > len(starts) {
			turns = min(max(2*fit, 1), len(starts))
		}
		kept := keepFrom(c.messages, starts[len(starts)-turns])
		switch prompt, err := c.render(kept, room); {
		case err == nil:
			best, dropped, fit = prompt, len(c.messages)-len(kept), turns
		case errors.Is(err, tokenizer.ErrTooLong):
			tooMany = turns
		default:
			return nil, 0, err
		}
	}
	if best != nil {
		return best, dropped, nil
	}
	kept := keepFrom(c.messages, starts[len(starts)-1])
	prompt, err := c.render(kept, limit)
	return prompt, len(c.messages) - len(kept), err
}

// turnStarts returns the index at which each turn starts, and the first is 0. A turn starts with a user's message, unless
// that stands between a call and its result.
func turnStarts(messages []chat.Message) (starts []int) {
	resultFollows := false
	for i, m := range slices.Backward(messages) {
		if m.Role == "tool" || m.Role == "assistant" {
			resultFollows = m.Role == "tool"
		}
		if i == 0 || m.Role == "user" && !resultFollows {
			starts = append(starts, i)
		}
	}
	slices.Reverse(starts)
	return starts
}

// keepFrom returns the messages from start on, after the system messages that came before.
func keepFrom(messages []chat.Message, start int) (kept []chat.Message) {
	for _, m := range messages[:start] {
		if isSystem(m.Role) {
			kept = append(kept, m)
		}
	}
	return append(kept, messages[start:]...)
}
