package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/llm/internal/chat"
)

// description returns what Describe tells the model, or "".
func (c *Constraint) description(hasTools bool) (string, error) {
	answer := "Answer with "
	if hasTools {
		answer = "Call tools if you need to. Then answer with "
	}
	switch {
	case !c.Describe || !c.isSet():
		return "", nil
	case c.JSON:
		return answer + "a JSON object, and nothing else.", nil
	case c.Pattern != "":
		return answer + "text that matches this regular expression, and nothing else:\n" + strings.TrimSpace(c.Pattern), nil
	case c.Choices != nil:
		return answer + "one of these, and nothing else:\n" + strings.TrimSpace(strings.Join(c.Choices, "\n")), nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, bytes.TrimPrefix(c.Schema, []byte("\uFEFF"))); err != nil {
		return "", refused(fmt.Errorf("the schema is not JSON: %w", err))
	}
	return answer + "JSON that fits this schema, and nothing else:\n" + compact.String(), nil
}

// addToSystem returns a copy of a conversation whose first message is a system message that ends with text.
func addToSystem(messages []chat.Message, text string) []chat.Message {
	if !isSystem(messages[0].Role) {
		return slices.Concat([]chat.Message{{Role: "system", Content: text}}, messages)
	}
	messages = slices.Clone(messages)
	messages[0].Content = paragraphs(messages[0].Content, text)
	return messages
}

// addToUser returns a copy of a conversation whose first user message starts with text.
func addToUser(messages []chat.Message, text string) []chat.Message {
	messages = slices.Clone(messages)
	first := max(slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == "user" }), 0)
	messages[first].Content = paragraphs(text, messages[first].Content)
	return messages
}

func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return cmp.Or(first, second)
	}
	return first + "\n\n" + second
}
