package eino_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/contrib/eino"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

type options = llm.GenerateOptions

var hello = []*schema.Message{schema.UserMessage("Hi")}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOptions(t *testing.T) {
	defaults := options{MaxTokens: 9, Temperature: 1, Stop: []string{"x"}, MinP: 0.1}
	parameters := schema.NewParamsOneOfByParams(map[string]*schema.ParameterInfo{"a": {Type: schema.Integer, Required: true}})
	tools := model.WithTools([]*schema.ToolInfo{{Name: "f", Desc: "d"}, {Name: "g", ParamsOneOf: parameters}})
	f := llm.Tool{Name: "f", Description: "d"}
	g := llm.Tool{Name: "g", Parameters: json.RawMessage(`{"properties":{"a":{"type":"integer"}},"required":["a"],"type":"object"}`)}
	for name, c := range map[string]struct {
		defaults options
		given    []model.Option
		want     options
	}{
		"defaults": {defaults, nil, defaults},
		"sampling": {
			defaults, []model.Option{model.WithTemperature(0), model.WithTopP(0.5), model.WithMaxTokens(7), model.WithStop([]string{"y"})},
			options{MaxTokens: 7, TopP: 0.5, Stop: []string{"y"}, MinP: 0.1},
		},
		"greedy": {options{SuggestedSampling: true}, []model.Option{model.WithTemperature(0)}, options{SuggestedSampling: true, TopK: 1}},
		"ours": {
			given: []model.Option{eino.WithConstraint(llm.Constraint{JSON: true}), eino.WithReasoning(llm.Reasoning{Off: true})},
			want:  options{Constraint: llm.Constraint{JSON: true}, Reasoning: llm.Reasoning{Off: true}},
		},
		"forbidden": {
			given: []model.Option{tools, model.WithToolChoice(schema.ToolChoiceForbidden)},
			want:  options{Tools: []llm.Tool{f, g}, ToolChoice: llm.ToolChoice{None: true}},
		},
		"forced": {
			given: []model.Option{tools, model.WithToolChoice(schema.ToolChoiceForced, "f")},
			want:  options{Tools: []llm.Tool{f}, ToolChoice: llm.ToolChoice{Required: true}},
		},
	} {
		fake := llmtest.Script(llmtest.Answer{})
		must(eino.New(fake, c.defaults).Generate(t.Context(), hello, c.given...))
		if got := fake.Requests()[0].Options; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWithToolsLeavesTheOriginal(t *testing.T) {
	fake := llmtest.Script(make([]llmtest.Answer, 3)...)
	plain := eino.New(fake, options{})
	bound := must(plain.WithTools([]*schema.ToolInfo{{Name: "f"}}))
	must(bound.Generate(t.Context(), hello))
	must(plain.Generate(t.Context(), hello))
	must(bound.Generate(t.Context(), hello, model.WithTools(nil)))
	for i, want := range []int{1, 0, 0} {
		if got := fake.Requests()[i].Options.Tools; len(got) != want {
			t.Errorf("call %d had the tools %v", i, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		message *schema.Message
		option  model.Option
	}{
		"is nil":            {},
		"image_url":         {message: &schema.Message{UserInputMultiContent: []schema.MessageInputPart{{Type: "text"}, {Type: "image_url"}}}},
		"audio_url":         {message: &schema.Message{AssistantGenMultiContent: []schema.MessageOutputPart{{Type: "audio_url"}}}},
		"WithDeferredTools": {hello[0], model.WithDeferredTools([]*schema.ToolInfo{{}})},
		"tool 0 is nil":     {hello[0], model.WithTools([]*schema.ToolInfo{nil})},
		"absent":            {hello[0], model.WithToolChoice(schema.ToolChoiceForced, "absent")},
		"sometimes":         {hello[0], model.WithToolChoice("sometimes")},
	} {
		_, err := eino.New(llmtest.Script(), options{}).Generate(t.Context(), []*schema.Message{c.message}, c.option)
		if !errors.Is(err, llm.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestAStreamJoinsToTheWholeAnswerWhichCanBeSentBack(t *testing.T) {
	calls := []llm.ToolCall{{ID: "1", Name: "f", Arguments: `{"a":1}`}, {ID: "2", Name: "g", Arguments: "{}"}}
	answer := llmtest.Answer{Reasoning: "hm", Text: "é!", ToolCalls: calls}
	fake := llmtest.Script(answer, answer, answer)
	chat := eino.New(fake, options{TopLogprobs: 1})
	whole := must(chat.Generate(t.Context(), hello))
	if joined := must(schema.ConcatMessageStream(must(chat.Stream(t.Context(), hello)))); !reflect.DeepEqual(joined, whole) {
		t.Errorf("the stream joins to %v, want %v", joined, whole)
	}
	usage := schema.TokenUsage{PromptTokens: 9, CompletionTokens: 16, TotalTokens: 25, CompletionTokensDetails: schema.CompletionTokensDetails{ReasoningTokens: 2}}
	if meta := whole.ResponseMeta; meta.FinishReason != "tool_calls" || *meta.Usage != usage || len(meta.LogProbs.Content) != 16 {
		t.Errorf("got %v", whole)
	}

	parts := &schema.Message{Role: schema.User, UserInputMultiContent: []schema.MessageInputPart{{Type: "text", Text: "a"}, {Type: "text", Text: "b"}}}
	must(chat.Generate(t.Context(), []*schema.Message{parts, whole, schema.ToolMessage("ok", "2")}))
	want := []llm.Message{
		{Role: "user", Content: "ab"},
		{Role: "assistant", Content: "é!", Reasoning: "hm", ToolCalls: llm.NewToolCalls(calls...)},
		{Role: "tool", Content: "ok", ToolCallID: "2"},
	}
	if got := fake.Requests()[2].Prompts[0].Messages; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCallbacksAndErrors(t *testing.T) {
	var events []string
	handler := callbacks.NewHandlerBuilder().
		OnStartFn(func(ctx context.Context, info *callbacks.RunInfo, in callbacks.CallbackInput) context.Context {
			events = append(events, info.Type+" "+model.ConvCallbackInput(in).Config.Model)
			return ctx
		}).
		OnEndFn(func(ctx context.Context, _ *callbacks.RunInfo, out callbacks.CallbackOutput) context.Context {
			events = append(events, fmt.Sprint("tokens ", model.ConvCallbackOutput(out).TokenUsage.TotalTokens))
			return ctx
		}).
		OnEndWithStreamOutputFn(func(ctx context.Context, _ *callbacks.RunInfo, out *schema.StreamReader[callbacks.CallbackOutput]) context.Context {
			events = append(events, "stream of "+model.ConvCallbackOutput(must(out.Recv())).Message.Content)
			out.Close()
			return ctx
		}).
		OnErrorFn(func(ctx context.Context, _ *callbacks.RunInfo, _ error) context.Context {
			events = append(events, "error")
			return ctx
		}).Build()
	ctx := callbacks.InitCallbacks(t.Context(), nil, handler)
	chat := eino.New(llmtest.Script(
		llmtest.Answer{Text: "a"}, llmtest.Answer{Text: "bc", Err: llm.ErrClosed}, llmtest.Answer{Err: llm.ErrBusy}, llmtest.Answer{Text: "{}"},
	), options{})

	must(chat.Generate(ctx, hello))
	if _, err := schema.ConcatMessageStream(must(chat.Stream(ctx, hello))); !errors.Is(err, llm.ErrClosed) {
		t.Errorf("a failure in mid-stream: %v", err)
	}
	if _, err := chat.Stream(ctx, hello); !errors.Is(err, llm.ErrBusy) {
		t.Errorf("a refused stream: %v", err)
	}
	if _, err := chat.Generate(ctx, hello, model.WithMaxTokens(1), eino.WithConstraint(llm.Constraint{JSON: true})); !errors.As(err, new(*llm.CutOffError)) {
		t.Errorf("JSON that is cut off: %v", err)
	}
	if got := strings.Join(events, ", "); got != "Weft fake, tokens 10, Weft fake, stream of b, Weft fake, error, Weft fake, error" {
		t.Errorf("the handler saw: %s", got)
	}
}

// silent never ends its answer, and never shows any of it.
type silent struct{ left bool }

func (s *silent) Run(context.Context, llm.Request) iter.Seq2[llm.Piece, error] {
	return func(yield func(llm.Piece, error) bool) {
		for yield(llm.Piece{}, nil) {
		}
		s.left = true
	}
}

func TestClosingAStreamEndsItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runner := &silent{}
		must(eino.New(runner, options{}).Stream(t.Context(), hello)).Close()
		synctest.Wait()
		if !runner.left {
			t.Error("the request goes on")
		}
	})
}
