package clienttest

import (
	"context"
	"reflect"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

var (
	schema = map[string]any{
		"type": "object", "properties": map[string]any{"wet": map[string]any{"type": "boolean"}},
		"required": []string{"wet"}, "additionalProperties": false,
	}
	tools = []openai.ChatCompletionToolUnionParam{
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "note", Parameters: schema, Strict: openai.Bool(true)}),
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "now"}),
	}
)

// An asker gets the choices of an answer, in one of the client's two ways.
type asker func(*testing.T, *openai.Client, openai.ChatCompletionNewParams, ...option.RequestOption) []openai.ChatCompletionChoice

var askers = map[string]asker{"whole": askWhole, "streamed": askStreamed}

func askWhole(t *testing.T, client *openai.Client, params openai.ChatCompletionNewParams, options ...option.RequestOption) []openai.ChatCompletionChoice {
	completion, err := client.Chat.Completions.New(t.Context(), params, options...)
	if err != nil {
		t.Fatal(err)
	}
	return completion.Choices
}

// askStreamed also holds that the client reports each call as finished once, and only when it is.
func askStreamed(t *testing.T, client *openai.Client, params openai.ChatCompletionNewParams, options ...option.RequestOption) []openai.ChatCompletionChoice {
	var sum openai.ChatCompletionAccumulator
	finished := map[int64][]llm.ToolCall{}
	stream := client.Chat.Completions.NewStreaming(t.Context(), params, options...)
	for stream.Next() {
		chunk := stream.Current()
		if !sum.AddChunk(chunk) {
			t.Fatalf("the client cannot add %s", chunk.RawJSON())
		}
		if call, ok := sum.JustFinishedToolCall(); ok {
			choice := chunk.Choices[0].Index
			finished[choice] = append(finished[choice], llm.ToolCall{ID: call.ID, Name: call.Name, Arguments: call.Arguments})
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	for _, choice := range sum.Choices {
		if !reflect.DeepEqual(finished[choice.Index], callsOf(choice)) {
			t.Errorf("the client saw %+v finish, of %+v", finished[choice.Index], callsOf(choice))
		}
	}
	return sum.Choices
}

func callsOf(choice openai.ChatCompletionChoice) (calls []llm.ToolCall) {
	for _, call := range choice.Message.ToolCalls {
		calls = append(calls, llm.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
	}
	return calls
}

func TestARoundOfTools(t *testing.T) {
	calls := []llm.ToolCall{{ID: "a", Name: "note", Arguments: `{"wet": true}`}, {ID: "b", Name: "now", Arguments: "{}"}}
	for name, ask := range askers {
		t.Run(name, func(t *testing.T) {
			fake := llmtest.Func(func(_ context.Context, prompt llm.Prompt, _ llm.GenerateOptions) llmtest.Answer {
				if last := prompt.Messages[len(prompt.Messages)-1]; last.Role == "tool" {
					return llmtest.Answer{Text: "It is " + last.Content}
				}
				return llmtest.Answer{Reasoning: "Hm.", ToolCalls: calls}
			})
			client, params := clientOf(t, fake), chat("Rain?")
			params.Tools, params.N, params.MaxCompletionTokens = tools, openai.Int(2), openai.Int(100)
			first := ask(t, client, params)[1]
			if first.FinishReason != "tool_calls" || first.Message.Content != "" || !reflect.DeepEqual(callsOf(first), calls) {
				t.Fatalf("got %+v", first)
			}

			params.Messages = append(params.Messages, first.Message.ToParam(), openai.ToolMessage("noted", "a"), openai.ToolMessage("noon", "b"))
			if second := ask(t, client, params)[0]; second.FinishReason != "stop" || second.Message.Content != "It is noon" {
				t.Errorf("then got %+v", second)
			}
			if sent := fake.Requests()[1].Prompts[0].Messages; sent[2].ToolCalls != llm.NewToolCalls(calls...) || sent[4].ToolCallID != "b" {
				t.Errorf("the model was sent %+v", sent)
			}
		})
	}
}
