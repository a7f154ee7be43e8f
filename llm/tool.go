package llm

import (
	"context"
	"encoding/json"
)

// Tool is a function that the model may ask to have called. [NewTool] makes one of a Go function.
type Tool struct {
	Name        string
	Description string
	// Parameters is the JSON Schema of the arguments, which are an object. Empty means that there are none.
	Parameters json.RawMessage
	// Strict holds the arguments to Parameters, as a [Constraint] holds an answer. A call that is forced is always held.
	Strict bool
	// Call is what [ChatWithTools] runs. It takes the arguments as JSON, and returns the text that the model is shown.
	Call func(ctx context.Context, arguments string) (string, error)

	err error // of NewTool
}

// ToolChoice says whether the model must call a tool. The zero value leaves that to the model.
type ToolChoice struct {
	// None shows the model the tools, but has it answer in text.
	None bool
	// Required has it call at least one.
	Required bool
	// Name has it call that one, once.
	Name string
	// Single allows at most one call in an answer.
	Single bool
}

// ToolCall is a model's request to call a tool.
type ToolCall struct {
	ID        string // which the message with the result repeats
	Name      string
	Arguments string // a JSON object
}

// ToolCallDelta is the next piece of a call, in a [Chunk]. A call is finished before the next begins.
type ToolCallDelta struct {
	Index     int    // of the call in its answer
	ID, Name  string // in a call's first piece alone
	Arguments string // the pieces join to ToolCall.Arguments
}

// ToolCalls is a list of calls in a form that == can compare, so that a [Message] can be too. It is their JSON.
type ToolCalls string

// NewToolCalls returns the list of those calls.
func NewToolCalls(calls ...ToolCall) ToolCalls {
	if len(calls) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(calls) // strings cannot fail
	return ToolCalls(encoded)
}

// List returns the calls, or nil if the value is not one that [NewToolCalls] makes.
func (c ToolCalls) List() []ToolCall {
	var calls []ToolCall
	if json.Unmarshal([]byte(c), &calls) != nil {
		return nil
	}
	return calls
}

// NewTool makes a strict tool of a function, whose parameters' schema is taken from the struct In.
func NewTool[In, Out any](name, description string, f func(context.Context, In) (Out, error)) Tool {
	return Tool{err: ErrUnsupported} // PLACEHOLDER
}

// ChatWithTools answers a conversation, calling opt.Tools as the model asks, in at most that many rounds. It returns the
// final answer, and the conversation with all that was added to it.
func ChatWithTools(ctx context.Context, r Runner, messages []Message, rounds int, opt GenerateOptions) (Result, []Message, error) {
	return Result{}, nil, ErrUnsupported // PLACEHOLDER
}
