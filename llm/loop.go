package llm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// ChatWithTools answers a conversation, calling opt.Tools as the model asks. A round is one answer and then its calls, which
// run in order. If the model still calls tools in the last of that many rounds, the error is [ErrRoundLimit].
//
// It returns the last answer, with the Usage and Timings of all rounds, and a copy of the conversation with all that was
// added to it, even with an error. A tool's error, an unknown tool and bad arguments are not errors here: the model is told of
// them, and can try again. A ToolChoice that forces a call, and Continue, apply to the first round alone.
func ChatWithTools(ctx context.Context, r Runner, messages []Message, rounds int, opt GenerateOptions) (Result, []Message, error) {
	messages = slices.Clone(messages)
	if err := checkLoop(rounds, &opt); err != nil {
		return Result{}, messages, err
	}
	var last Result
	for range rounds {
		result, err := Chat(ctx, r, messages, opt).Collect()
		result.addCosts(&last)
		if last = result; err != nil {
			return last, messages, err
		}
		if opt.Continue && len(messages) > 0 {
			messages[len(messages)-1].extend(&result)
		} else {
			messages = append(messages, result.Message())
		}
		if len(result.ToolCalls) == 0 {
			return last, messages, nil
		}
		for _, call := range result.ToolCalls {
			if ctx.Err() != nil {
				break
			}
			messages = append(messages, Message{Role: "tool", Content: runCall(ctx, opt.Tools, call), ToolCallID: call.ID})
		}
		if ctx.Err() != nil {
			return last, messages, ctx.Err()
		}
		opt.ToolChoice.Required, opt.ToolChoice.Name, opt.Continue = false, "", false
	}
	return last, messages, fmt.Errorf("%w: the model was still calling tools after %d", ErrRoundLimit, rounds)
}

func checkLoop(rounds int, opt *GenerateOptions) error {
	if rounds < 1 {
		return invalid("the number of rounds is %d; want 1 or more", rounds)
	}
	if err := opt.checkTools(); err != nil {
		return err
	}
	for _, tool := range opt.Tools {
		if tool.Call == nil && !opt.ToolChoice.None {
			return invalid("tool %q has no Call to run", tool.Name)
		}
	}
	return nil
}

// runCall returns what the model is to be shown for a call.
func runCall(ctx context.Context, tools []Tool, call ToolCall) string {
	var names []string
	for _, tool := range tools {
		if tool.Name != call.Name || tool.Call == nil {
			names = append(names, tool.Name)
			continue
		}
		if !jsonfile.IsObject([]byte(call.Arguments)) {
			return fmt.Sprintf("Error: invalid arguments: %.200q is not a JSON object", call.Arguments)
		}
		text, err := tool.Call(ctx, call.Arguments)
		if err != nil {
			return "Error: " + err.Error()
		}
		return text
	}
	return fmt.Sprintf("Error: there is no tool %.200q. The tools are: %s", call.Name, strings.Join(names, ", "))
}

// extend adds to a message the answer that continued it.
func (m *Message) extend(r *Result) {
	m.Content += r.Text
	m.Reasoning += r.Reasoning
	m.ToolCalls = NewToolCalls(append(m.ToolCalls.List(), r.ToolCalls...)...)
}

func (r *Result) addCosts(earlier *Result) {
	r.Usage.PromptTokens += earlier.Usage.PromptTokens
	r.Usage.CachedTokens += earlier.Usage.CachedTokens
	r.Usage.CompletionTokens += earlier.Usage.CompletionTokens
	r.Usage.ReasoningTokens += earlier.Usage.ReasoningTokens
	r.Timings.Queue += earlier.Timings.Queue
	r.Timings.Prompt += earlier.Timings.Prompt
	r.Timings.Decode += earlier.Timings.Decode
}
