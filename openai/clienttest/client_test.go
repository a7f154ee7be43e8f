// Package clienttest checks the handler with the official Go client. It is a
// module of its own, so that Weft's users do not depend on that client.
package clienttest

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/weft/weft/llm"
	server "github.com/weft/weft/openai"
	"github.com/weft/weft/tools/tinymodel"
)

func newClient(t *testing.T) *openai.Client {
	model, err := llm.OpenFS(t.Context(), tinymodel.Chat(), ".", llm.Options{Backend: "ref", Context: 128})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close() })
	return clientOf(t, model)
}

func clientOf(t *testing.T, model llm.Service) *openai.Client {
	s := httptest.NewTLSServer(server.NewServiceHandler(model, server.Options{APIKey: "key", ModelName: "org/tiny", Strict: true}))
	t.Cleanup(s.Close)
	return new(openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithHTTPClient(s.Client()), option.WithAPIKey("key"),
		option.WithMaxRetries(0)))
}

var toTheLimit = option.WithJSONSet("ignore_eos", true)

func chat(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "org/tiny",
		Messages: []openai.ChatCompletionMessageParamUnion{
			openai.DeveloperMessage("Hi"),
			openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{openai.TextContentPart(text)}),
		},
		MaxCompletionTokens: openai.Int(12), Seed: openai.Int(1), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(2),
	}
}

func TestModels(t *testing.T) {
	client := newClient(t)
	page, err := client.Models.List(t.Context())
	if err != nil || len(page.Data) != 1 {
		t.Fatal(page, err)
	}
	if model, err := client.Models.Get(t.Context(), page.Data[0].ID); err != nil || model.ID != "org/tiny" {
		t.Error(model, err)
	}
}

func TestChat(t *testing.T) {
	client, params := newClient(t), chat("é")
	whole, err := client.Chat.Completions.New(t.Context(), params, toTheLimit)
	if err != nil {
		t.Fatal(err)
	}
	want := whole.Choices[0]
	if want.FinishReason != "length" || len(want.Logprobs.Content) != 12 || len(want.Logprobs.Content[0].TopLogprobs) != 2 {
		t.Errorf("got %s", whole.RawJSON())
	}

	params.StreamOptions.IncludeUsage = openai.Bool(true)
	var sum openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(t.Context(), params, toTheLimit)
	for stream.Next() {
		if !sum.AddChunk(stream.Current()) {
			t.Fatalf("the client cannot add %s", stream.Current().RawJSON())
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	if got := sum.Choices[0]; got.Message.Content != want.Message.Content || got.FinishReason != "length" ||
		len(got.Logprobs.Content) != 12 || sum.Usage.TotalTokens != whole.Usage.TotalTokens {
		t.Errorf("streamed %+v, unstreamed %s", sum.ChatCompletion, whole.RawJSON())
	}

	params = chat("é")
	params.Messages = append(params.Messages, want.Message.ToParam(), openai.UserMessage("more"))
	if _, err := client.Chat.Completions.New(t.Context(), params); err != nil {
		t.Errorf("sending the answer back: %v", err)
	}
}

func TestCompletions(t *testing.T) {
	client := newClient(t)
	params := openai.CompletionNewParams{
		Model: "org/tiny", Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("Once")},
		Temperature: openai.Float(0), Logprobs: openai.Int(1),
	}
	whole, err := client.Completions.New(t.Context(), params, toTheLimit)
	if err != nil || whole.Usage.CompletionTokens != 16 || len(whole.Choices[0].Logprobs.TokenLogprobs) != 16 {
		t.Fatal(whole, err)
	}
	var text strings.Builder
	stream := client.Completions.NewStreaming(t.Context(), params, toTheLimit)
	for stream.Next() {
		text.WriteString(stream.Current().Choices[0].Text)
	}
	if stream.Err() != nil || text.String() != whole.Choices[0].Text {
		t.Errorf("streamed %q (%v), unstreamed %q", text.String(), stream.Err(), whole.Choices[0].Text)
	}
}

func TestErrors(t *testing.T) {
	client := newClient(t)
	tools := chat("a")
	tools.Tools = []openai.ChatCompletionToolUnionParam{openai.ChatCompletionCustomTool(openai.ChatCompletionCustomToolCustomParam{Name: "f"})}
	for _, tc := range []struct {
		params      openai.ChatCompletionNewParams
		option      option.RequestOption
		status      int
		code, param string
	}{
		{chat("a"), option.WithAPIKey("wrong"), 401, "invalid_api_key", ""},
		{chat("a"), option.WithJSONSet("model", "other"), 404, "model_not_found", "model"},
		{chat(strings.Repeat("a", 200)), toTheLimit, 400, "context_length_exceeded", ""},
		{tools, toTheLimit, 400, "unsupported_value", "tools[0].type"},
	} {
		_, err := client.Chat.Completions.New(t.Context(), tc.params, tc.option)
		if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != tc.status || e.Code != tc.code || e.Param != tc.param {
			t.Errorf("got %v, want %d %s", err, tc.status, tc.code)
		}
	}
}
