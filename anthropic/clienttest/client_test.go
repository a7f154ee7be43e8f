// Package clienttest checks the handler with the official Go client. It is a
// module of its own, so that Weft's users do not depend on that client.
package clienttest

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	server "github.com/weft/weft/anthropic"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/tinymodel"
)

func connect(t *testing.T, model llm.Service) *anthropic.Client {
	s := httptest.NewServer(server.NewHandler(model, server.Options{APIKey: "key", ModelName: "tiny", Strict: true}))
	t.Cleanup(s.Close)
	return new(anthropic.NewClient(option.WithBaseURL(s.URL), option.WithAPIKey("key"), option.WithMaxRetries(0)))
}

func ask(text string, maxTokens int64) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: "tiny", MaxTokens: maxTokens, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(text))},
	}
}

type sender func(*anthropic.Client, anthropic.MessageNewParams) (*anthropic.Message, error)

// bothWays runs a test with and without streaming.
func bothWays(t *testing.T, test func(*testing.T, sender)) {
	t.Run("whole", func(t *testing.T) {
		test(t, func(client *anthropic.Client, params anthropic.MessageNewParams) (*anthropic.Message, error) {
			return client.Messages.New(t.Context(), params)
		})
	})
	t.Run("streamed", func(t *testing.T) {
		test(t, func(client *anthropic.Client, params anthropic.MessageNewParams) (*anthropic.Message, error) {
			var message anthropic.Message
			stream := client.Messages.NewStreaming(t.Context(), params)
			for stream.Next() {
				if err := message.Accumulate(stream.Current()); err != nil {
					t.Fatalf("the client cannot add %s: %v", stream.Current().RawJSON(), err)
				}
			}
			return &message, stream.Err()
		})
	})
}

var lookUp = llmtest.Answer{
	Reasoning: "Hm.", Text: "Wait.", ToolCalls: []llm.ToolCall{{ID: "a", Name: "weather", Arguments: `{"city":"Tromsø","days":2}`}},
}

func TestToolRoundTrip(t *testing.T) {
	bothWays(t, func(t *testing.T, send sender) {
		fake := llmtest.Script(lookUp, llmtest.Answer{Text: "Snow."})
		client, params := connect(t, fake), ask("Weather?", 2048)
		params.Thinking = anthropic.ThinkingConfigParamOfEnabled(1024)
		params.Tools = []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: map[string]any{}}, "weather")}
		first, err := send(client, params)
		if err != nil || first.StopReason != anthropic.StopReasonToolUse || len(first.Content) != 3 {
			t.Fatal(first, err)
		}

		params.Messages = append(params.Messages, first.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(first.Content[2].ID, "snow", false)))
		second, err := send(client, params)
		if err != nil || second.StopReason != anthropic.StopReasonEndTurn || second.Content[0].Text != "Snow." {
			t.Fatal(second, err)
		}
		said := llm.Message{Role: "assistant", Content: lookUp.Text, Reasoning: lookUp.Reasoning, ToolCalls: llm.NewToolCalls(lookUp.ToolCalls...)}
		if got := fake.Requests()[1].Prompts[0].Messages; got[1] != said || got[2] != (llm.Message{Role: "tool", ToolCallID: "a", Content: "snow"}) {
			t.Errorf("the model was given %+v", got)
		}
	})
}

func TestACallThatIsCutOff(t *testing.T) {
	bothWays(t, func(t *testing.T, send sender) {
		message, err := send(connect(t, llmtest.Script(lookUp)), ask("Weather?", 36))
		if err != nil || message.StopReason != anthropic.StopReasonMaxTokens || string(message.Content[1].Input) != `{"city":"Tromsø"}` {
			t.Error(message, err)
		}
	})
}

func TestAnErrorAfterTheFirstToken(t *testing.T) {
	bothWays(t, func(t *testing.T, send sender) {
		_, err := send(connect(t, llmtest.Script(llmtest.Answer{Text: "So", Err: llm.ErrClosed})), ask("Hi", 10))
		if err == nil || !strings.Contains(err.Error(), "overloaded_error") {
			t.Errorf("got %v", err)
		}
	})
}

func openTiny(t *testing.T) *llm.Model {
	model, err := llm.OpenFS(t.Context(), tinymodel.Chat(), ".", llm.Options{Backend: "ref", Context: 256})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close() })
	return model
}

func TestUsageAddsUpToTheCount(t *testing.T) {
	bothWays(t, func(t *testing.T, send sender) {
		client, params := connect(t, openTiny(t)), ask(strings.Repeat("a", 150), 0)
		count, err := client.Messages.CountTokens(t.Context(), anthropic.MessageCountTokensParams{Model: params.Model, Messages: params.Messages})
		if err != nil {
			t.Fatal(err)
		}
		for _, warm := range []bool{false, true} { // max_tokens 0 only fills the cache
			message, err := send(client, params)
			if err != nil {
				t.Fatal(err)
			}
			if u := message.Usage; u.InputTokens+u.CacheReadInputTokens != count.InputTokens || warm != (u.CacheReadInputTokens > 0) {
				t.Errorf("counted %d, and used %s", count.InputTokens, u.RawJSON())
			}
			params.MaxTokens = 2
		}
	})
}

func TestALongPrompt(t *testing.T) {
	bothWays(t, func(t *testing.T, send sender) {
		_, err := send(connect(t, openTiny(t)), ask(strings.Repeat("a", 300), 10))
		if e, ok := errors.AsType[*anthropic.Error](err); !ok || e.StatusCode != 400 || e.RequestID == "" || !strings.Contains(e.RawJSON(), "tokens > 256 maximum") {
			t.Errorf("got %v", err)
		}
	})
}

func TestModels(t *testing.T) {
	page, err := connect(t, llmtest.Script()).Models.List(t.Context(), anthropic.ModelListParams{})
	if err != nil || len(page.Data) != 1 || page.Data[0].ID != "tiny" {
		t.Error(page, err)
	}
}
