package llmtest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tokenizer"
)

var hello = []llm.Message{{Role: "user", Content: "Hello"}}

func TestAScriptIsStreamedInTurnAndThenRunsOut(t *testing.T) {
	calls := []llm.ToolCall{{Name: "now"}, {ID: "mine", Name: "add", Arguments: `{"a":1}`}}
	fake := llmtest.Script(llmtest.Answer{Reasoning: "hm", Text: "é!", ToolCalls: calls}, llmtest.Answer{Text: "so", Err: llm.ErrClosed})

	got, err := llm.Chat(t.Context(), fake, hello, llm.GenerateOptions{}).Collect()
	want := []llm.ToolCall{{ID: "call_1", Name: "now", Arguments: "{}"}, calls[1]}
	if err != nil || got.Text != "é!" || got.Reasoning != "hm" || !slices.Equal(got.ToolCalls, want) || got.FinishReason != llm.FinishToolCalls {
		t.Errorf("got %+v, %v", got, err)
	}
	if want := (llm.Usage{PromptTokens: 12, CompletionTokens: 20, ReasoningTokens: 2}); got.Usage != want {
		t.Errorf("got %+v, want %+v", got.Usage, want)
	}
	if got, err = llm.Chat(t.Context(), fake, hello, llm.GenerateOptions{}).Collect(); got.Text != "so" || !errors.Is(err, llm.ErrClosed) {
		t.Errorf("got %q, %v", got.Text, err)
	}
	if _, err = llm.Chat(t.Context(), fake, hello, llm.GenerateOptions{}).Collect(); err == nil {
		t.Error("the script did not run out")
	}
	if requests := fake.Requests(); len(requests) != 3 || !slices.Equal(requests[0].Prompts[0].Messages, hello) {
		t.Errorf("recorded %+v", requests)
	}
}

func TestChoicesKeepToMaxTokensAndStop(t *testing.T) {
	fake := llmtest.Script(llmtest.Answer{Text: "abcdef"}, llmtest.Answer{Text: "x.y"})
	request := llm.Request{Prompts: []llm.Prompt{{Text: "a"}}, Choices: 2, Options: llm.GenerateOptions{MaxTokens: 4, Stop: []string{"."}}}
	var got [2]string
	for piece, err := range fake.Run(t.Context(), request) {
		if err != nil {
			t.Fatal(err)
		}
		if got[piece.Choice] += piece.Text; piece.Result != nil {
			got[piece.Choice] += " " + string(piece.Result.FinishReason) + piece.Result.StopString
		}
	}
	if want := [2]string{"abcd length", "x stop."}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheContextEndsAnAnswer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range llm.Chat(ctx, llmtest.Script(llmtest.Answer{Text: "abc"}), hello, llm.GenerateOptions{}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("got %v", last)
	}
}

func TestRenderAgreesWithTheTokenizer(t *testing.T) {
	fake := llmtest.Script()
	rendered, _ := fake.Render(t.Context(), []llm.Message{{Role: "user", Content: "é ▁a"}}, llm.GenerateOptions{})
	ids, err := fake.Tokenizer().Encode(rendered.Text, tokenizer.EncodeOptions{})
	if text := fake.Tokenizer().Decode(ids, tokenizer.DecodeOptions{}); err != nil || !slices.Equal(ids, rendered.Tokens) || text != rendered.Text {
		t.Errorf("got %v, %q, %v for %+v", ids, text, err, rendered)
	}
}
