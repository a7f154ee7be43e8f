package llm_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

type division struct{ A, B int }

var divide = llm.NewTool("divide", "Divides A by B.", func(_ context.Context, in division) (map[string]any, error) {
	if in.B == 0 {
		return nil, errors.New("division by zero")
	}
	return map[string]any{"<is>": in.A / in.B}, nil
})

var hello = []llm.Message{{Role: "user", Content: "Hello"}}

func calling(name string, arguments ...string) (a llmtest.Answer) {
	for _, text := range arguments {
		a.ToolCalls = append(a.ToolCalls, llm.ToolCall{Name: name, Arguments: text})
	}
	return a
}

func TestTheLoopTellsTheModelWhatWentWrong(t *testing.T) {
	fake := llmtest.Script(
		calling("divide", `{"A":6,"B":3}`, `{"A":1,"B":0}`, `{"A":1}`, `{"A":`), calling("multiply", "{}"), calling("echo", ""), llmtest.Answer{Text: "2"},
	)
	echo := llm.NewTool("echo", "", func(context.Context, struct{}) (string, error) { return `"as it is"`, nil })
	given := append(make([]llm.Message, 0, 20), hello...)
	opt := llm.GenerateOptions{Tools: []llm.Tool{divide, echo}, ToolChoice: llm.ToolChoice{Name: "divide", Single: true}}
	result, messages, err := llm.ChatWithTools(t.Context(), fake, given, 4, opt)
	if err != nil || result.Text != "2" || len(messages) != 11 || messages[10] != result.Message() || given[:2][1] != (llm.Message{}) {
		t.Fatalf("got %+v, %+v and %v", result, messages, err)
	}
	for i, want := range map[int]string{
		2: `{"<is>":2}`, 3: "Error: division by zero", 4: "Error: invalid arguments", 5: "Error: invalid arguments",
		7: `Error: there is no tool "multiply". The tools are: divide, echo`, 9: `"as it is"`,
	} {
		if m := messages[i]; m.Role != "tool" || m.ToolCallID == "" || !strings.HasPrefix(m.Content, want) {
			t.Errorf("message %d is %+v, want %q", i, m, want)
		}
	}
	promptTokens := 0
	for i, r := range fake.Requests() {
		promptTokens += len(must(fake.Render(t.Context(), r.Prompts[0].Messages, opt)).Tokens)
		if choice := r.Options.ToolChoice; (choice.Name != "") != (i == 0) || !choice.Single {
			t.Errorf("round %d had %+v", i, choice)
		}
	}
	if result.Usage.PromptTokens != promptTokens {
		t.Errorf("got %+v, want %d prompt tokens", result.Usage, promptTokens)
	}
}

func TestTheLoopReturnsTheConversationWithAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stop := llm.NewTool("stop", "", func(context.Context, struct{}) (string, error) { cancel(); return "", nil })
	opt := llm.GenerateOptions{Tools: []llm.Tool{divide, stop}}
	again := calling("divide", `{"A":1,"B":1}`)
	for _, c := range []struct {
		second   llmtest.Answer
		want     error
		messages int
	}{
		{again, llm.ErrRoundLimit, 5},
		{llmtest.Answer{Err: llm.ErrBusy}, llm.ErrBusy, 3},
		{calling("stop", "", ""), context.Canceled, 5}, // the second call is not made
	} {
		if _, messages, err := llm.ChatWithTools(ctx, llmtest.Script(again, c.second), hello, 2, opt); !errors.Is(err, c.want) || len(messages) != c.messages {
			t.Errorf("got %v and %+v, want %v", err, messages, c.want)
		}
	}
}

func TestToolsThatCannotRunAreRefused(t *testing.T) {
	for want, tool := range map[string]llm.Tool{
		"no Call":       {Name: "a"},
		"want a struct": llm.NewTool("a", "", func(context.Context, string) (string, error) { return "", nil }),
		"chan int":      llm.NewTool("a", "", func(context.Context, struct{ C chan int }) (string, error) { return "", nil }),
	} {
		_, _, err := llm.ChatWithTools(t.Context(), llmtest.Script(), hello, 1, llm.GenerateOptions{Tools: []llm.Tool{tool}})
		if wantError(t, err, want); !errors.Is(err, llm.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	}
	_, _, err := llm.ChatWithTools(t.Context(), llmtest.Script(), hello, 0, llm.GenerateOptions{})
	wantError(t, err, "rounds is 0")
}

func TestChatAsRunsToolsAndContinues(t *testing.T) {
	fake := llmtest.Script(calling("divide", `{"A":6,"B":3}`), llmtest.Answer{Text: `{"A":2,"B":0}`}, llmtest.Answer{Text: `2]`})
	if got, err := llm.ChatAs[*division](t.Context(), fake, hello, llm.GenerateOptions{Tools: []llm.Tool{divide}}); err != nil || *got != (division{A: 2}) {
		t.Errorf("got %v, %v", got, err)
	}
	own := json.RawMessage(`{"type":"array"}`)
	started := append(slices.Clone(hello), llm.Message{Role: "assistant", Content: "[1,"})
	got, err := llm.ChatAs[[]int](t.Context(), fake, started, llm.GenerateOptions{Continue: true, Constraint: llm.Constraint{Schema: own}})
	if err != nil || !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v, %v", got, err)
	}
	for i, want := range []json.RawMessage{divide.Parameters, divide.Parameters, own} {
		if c := fake.Requests()[i].Options.Constraint; !c.Describe || !slices.Equal(c.Schema, want) {
			t.Errorf("request %d had %s, %v", i, c.Schema, c.Describe)
		}
	}
}

func TestACutOffAnswerIsATypedError(t *testing.T) {
	_, err := llm.ChatAs[division](t.Context(), llmtest.Script(llmtest.Answer{Text: `{"A":2,"B":0}`}), hello, llm.GenerateOptions{MaxTokens: 4})
	if cut, ok := errors.AsType[*llm.CutOffError](err); !ok || cut.Result.Text != `{"A"` {
		t.Errorf("got %v", err)
	}
	result, err := llm.Chat(t.Context(), llmtest.Script(calling("f", `{"A":2}`)), hello, llm.GenerateOptions{MaxTokens: 3}).Collect()
	if wantError(t, err, "cut off after 3 tokens", "tool calls"); len(result.ToolCalls) != 1 || result.ToolCalls[0].Arguments != `{"` {
		t.Errorf("got %+v", result)
	}
}
