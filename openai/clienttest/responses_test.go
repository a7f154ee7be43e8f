package clienttest

import (
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	server "github.com/weft/weft/openai"
)

func responsesOn(t *testing.T, fake *llmtest.Fake) *responses.ResponseService {
	s := httptest.NewTLSServer(server.NewServiceHandler(fake, server.Options{Strict: true}))
	t.Cleanup(s.Close)
	client := openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithHTTPClient(s.Client()), option.WithAPIKey("key"))
	return &client.Responses
}

var sayHi = responses.ResponseNewParamsInputUnion{OfString: openai.String("Hi")}

func TestResponsesOfAModel(t *testing.T) {
	client := newClient(t)
	params := responses.ResponseNewParams{Input: sayHi, MaxOutputTokens: openai.Int(12), Temperature: openai.Float(0)}
	whole, err := client.Responses.New(t.Context(), params, toTheLimit)
	if err != nil || whole.Status != "incomplete" || whole.IncompleteDetails.Reason != "max_output_tokens" || whole.Usage.OutputTokens != 12 {
		t.Fatal(whole, err)
	}
	var text, last string
	stream := client.Responses.NewStreaming(t.Context(), params, toTheLimit)
	for stream.Next() {
		text, last = text+stream.Current().Delta, stream.Current().Type
	}
	if stream.Err() != nil || text != whole.OutputText() || last != "response.incomplete" {
		t.Errorf("streamed %q to %s, %v; want %q", text, last, stream.Err(), whole.OutputText())
	}
	count, err := client.Responses.InputTokens.Count(t.Context(), responses.InputTokenCountParams{
		Input: responses.InputTokenCountParamsInputUnion{OfString: sayHi.OfString},
	})
	if err != nil || count.InputTokens != whole.Usage.InputTokens {
		t.Errorf("counted %v, %v; want %d", count, err, whole.Usage.InputTokens)
	}
}

func TestResponsesCallATool(t *testing.T) {
	call := llm.ToolCall{ID: "c", Name: "add", Arguments: `{"a":1}`}
	fake := llmtest.Script(llmtest.Answer{Reasoning: "Hm.", Text: "Wait.", ToolCalls: []llm.ToolCall{call}}, llmtest.Answer{Text: "Two."})
	service := responsesOn(t, fake)
	params := responses.ResponseNewParams{
		Input: sayHi, Tools: []responses.ToolUnionParam{responses.ToolParamOfFunction("add", map[string]any{"type": "object"}, true)},
	}
	var output []responses.ResponseOutputItemUnion
	stream := service.NewStreaming(t.Context(), params)
	for stream.Next() {
		output = stream.Current().Response.Output
	}
	if stream.Err() != nil || len(output) != 3 {
		t.Fatal(output, stream.Err())
	}
	params.Input = responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{
		{OfReasoning: new(output[0].AsReasoning().ToParam())},
		{OfOutputMessage: new(output[1].AsMessage().ToParam())},
		{OfFunctionCall: new(output[2].AsFunctionCall().ToParam())},
		{OfFunctionCallOutput: &responses.ResponseInputItemFunctionCallOutputParam{
			CallID: openai.String(output[2].CallID), Output: responses.ResponseInputItemFunctionCallOutputOutputUnionParam{OfString: openai.String("2")},
		}},
	}}
	if second, err := service.New(t.Context(), params); err != nil || second.OutputText() != "Two." {
		t.Fatal(second, err)
	}
	want := []llm.Message{
		{Role: "assistant", Content: "Wait.", Reasoning: "Hm.", ToolCalls: llm.NewToolCalls(call)}, {Role: "tool", Content: "2", ToolCallID: "c"},
	}
	if got := fake.Requests()[1].Prompts[0].Messages; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestResponsesErrors(t *testing.T) {
	service := responsesOn(t, llmtest.Script(llmtest.Answer{Text: "a", Err: errors.New("the device fell over")}))
	stream := service.NewStreaming(t.Context(), responses.ResponseNewParams{Input: sayHi})
	for stream.Next() {
	}
	if err := stream.Err(); err == nil || !strings.Contains(err.Error(), "fell over") {
		t.Errorf("a failure in mid-stream: %v", err)
	}
	_, err := service.New(t.Context(), responses.ResponseNewParams{Input: sayHi, PreviousResponseID: openai.String("resp_1")})
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.Param != "previous_response_id" {
		t.Errorf("a stored response: %v", err)
	}
}
