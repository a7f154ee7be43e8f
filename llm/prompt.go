package llm

import (
	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/tokenizer"
)

func (t text) encode(prompt string) ([]int32, error) {
	if t.tokenizer == nil {
		return nil, invalid("%w, so it takes only token ids", tokenizer.ErrNotFound)
	}
	ids, err := t.tokenizer.Encode(prompt, tokenizer.EncodeOptions{AddSpecial: true, ParseSpecial: true})
	if err != nil {
		return nil, invalid("%w", err)
	}
	return ids, nil
}

func (t text) encodeChat(messages []Message, vars map[string]any) ([]int32, error) {
	switch {
	case t.tokenizer == nil:
		return t.encode("")
	case t.templateErr != nil:
		return nil, invalid("%w", t.templateErr)
	case len(messages) == 0:
		return nil, invalid("the conversation has no messages")
	}
	turns := make([]chat.Message, len(messages))
	for i, message := range messages {
		switch message.Role {
		case "system", "developer", "user", "assistant":
			turns[i] = chat.Message(message)
		default:
			return nil, invalid("message %d has role %q; want system, developer, user or assistant", i, message.Role)
		}
	}
	ids, err := t.template.Encode(turns, chat.Options{Vars: vars})
	if err != nil {
		return nil, invalid("%w", err)
	}
	return ids, nil
}
