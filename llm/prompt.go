package llm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/weft/weft/internal/budget"
	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/tokenizer"
)

// Prompt is a conversation as for [Model.Chat], a list of ids as for [Model.GenerateTokens] or, if both are nil, a text
// as for [Model.Generate].
type Prompt struct {
	Messages []Message
	Tokens   []int32
	Text     string
}

// What rendering and encoding a prompt take at most, in bytes.
const (
	encodingPerByte    = 12
	encodingPerMessage = 1 << 10
	// A template may write a variable for every message, until the prompt is this much longer than its data.
	maxRepeatedBytes = 4 << 20
	// A variable's values take as much memory as this many repeats of their JSON.
	repeatsPerVariable = 50
)

// encoding is the memory of all the prompts that the process is turning into ids.
var encoding = budget.New(64<<20, 1<<20)

// encodingBytes estimates the memory that encoding the prompt takes.
func (p Prompt) encodingBytes(vars map[string]any) int64 {
	var text, variables int64
	for _, message := range p.Messages {
		text += int64(len(message.Content))
	}
	for _, value := range vars {
		raw, _ := value.(json.RawMessage) // as a server passes them
		variables += int64(len(raw))
	}
	messages := int64(len(p.Messages))
	text += int64(len(p.Text)) + variables + min(variables*(messages+repeatsPerVariable), maxRepeatedBytes)
	return encodingPerByte*text + encodingPerMessage*messages
}

// encode returns the ids of a prompt, in a slice of their own. It gives up on one that is far past the context.
func (m *Model) encode(ctx context.Context, p Prompt, r *Request) (ids []int32, err error) {
	vars := r.Options.TemplateVars
	if p.Tokens != nil && p.Messages != nil || p.Text != "" && (p.Tokens != nil || p.Messages != nil) {
		return nil, invalid("a Prompt has more than one of Messages, Tokens and Text")
	}
	if len(p.Tokens) > m.info.Context {
		return nil, m.tooLong(len(p.Tokens), r.answerRoom())
	}
	if p.Tokens != nil {
		return slices.Clone(p.Tokens), nil
	}

	lease := encoding.Lease()
	defer lease.Release()
	if lease.Resize(ctx, p.encodingBytes(vars)) != nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	limit := 2 * m.info.Context // a caller who is nearly within it learns by how much to cut
	if p.Messages != nil {
		ids, err = m.text.encodeChat(p.Messages, vars, limit)
	} else {
		ids, err = m.text.encode(p.Text, limit)
	}
	if errors.Is(err, tokenizer.ErrTooLong) {
		return nil, m.farTooLong(limit, r.answerRoom())
	}
	return ids, err
}

func (t text) encode(prompt string, limit int) ([]int32, error) {
	if t.tokenizer == nil {
		return nil, invalid("%w, so it takes only token ids", tokenizer.ErrNotFound)
	}
	ids, err := t.tokenizer.Encode(prompt, tokenizer.EncodeOptions{AddSpecial: true, ParseSpecial: true, Limit: limit})
	if err != nil {
		return nil, invalid("%w", err)
	}
	return ids, nil
}

func (t text) encodeChat(messages []Message, vars map[string]any, limit int) ([]int32, error) {
	switch {
	case t.tokenizer == nil:
		return t.encode("", limit)
	case t.templateErr != nil:
		return nil, invalid("%w", t.templateErr)
	case len(messages) == 0:
		return nil, invalid("the conversation has no messages")
	}
	turns := make([]chat.Message, len(messages))
	for i, message := range messages {
		switch message.Role {
		case "system", "developer", "user", "assistant":
			turns[i] = chat.Message{Role: message.Role, Content: message.Content}
		default:
			return nil, invalid("message %d has role %.40q; want system, developer, user or assistant", i, message.Role)
		}
	}
	ids, err := t.template.Encode(turns, chat.Options{Vars: vars, Limit: limit})
	if err != nil {
		return nil, invalid("%w", err)
	}
	return ids, nil
}
