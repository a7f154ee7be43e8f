package anthropic

import "encoding/json"

// A blockType is a kind of content, with the names that its deltas have in a stream.
type blockType struct{ name, delta, member string }

var (
	textBlock     = blockType{name: "text", delta: "text_delta", member: "text"}
	thinkingBlock = blockType{name: "thinking", delta: "thinking_delta", member: "thinking"}
	toolUseBlock  = blockType{name: "tool_use", delta: "input_json_delta", member: "partial_json"}
)

// A block is one part of an answer's content.
type block struct {
	kind    blockType
	content []byte // what the client has been given

	// A thought's.
	packed    []byte // what it has not
	signature string

	// A call's.
	id, name string
	input    input
}

// object is the block as it stands: empty at its start, and whole at its end.
func (b *block) object() object {
	switch b.kind {
	case thinkingBlock:
		return object{"type": b.kind.name, "thinking": string(b.content), "signature": b.signature}
	case toolUseBlock:
		input := json.RawMessage(b.content)
		if len(input) == 0 {
			input = json.RawMessage("{}")
		}
		return object{"type": b.kind.name, "id": b.id, "name": b.name, "input": input}
	}
	return object{"type": b.kind.name, "text": string(b.content)}
}
