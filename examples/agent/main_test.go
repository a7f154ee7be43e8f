package main

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/modeltest"
)

func TestOnAFake(t *testing.T) {
	fake := llmtest.Script(
		llmtest.Answer{ToolCalls: []llm.ToolCall{{Name: "find_order", Arguments: `{"number":7}`}, {Name: "count_stock", Arguments: `{"product":"kettle"}`}}},
		llmtest.Answer{Text: "Done."},
	)
	const want = `user: Well?
assistant calls find_order {"number":7}
assistant calls count_stock {"product":"kettle"}
tool: Error: there is no order 7
tool: 12
assistant: Done.
`
	var out strings.Builder
	if err := ask(t.Context(), fake, "Well?", &out); err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

// forced makes the default model, which is too small to think of it, call a tool in its first answer.
type forced struct{ llm.Runner }

func (f forced) Run(ctx context.Context, r llm.Request) iter.Seq2[llm.Piece, error] {
	isFirst := len(r.Prompts[0].Messages) == 1
	r.Options.ToolChoice = llm.ToolChoice{Required: isFirst, Single: true, None: !isFirst}
	return f.Runner.Run(ctx, r)
}

func TestOnTheDefaultModel(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_HUB")
	model, err := llm.Open(t.Context(), "", llm.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = ask(t.Context(), forced{model}, "Where is order 1042?", &out)
	if err := errors.Join(err, model.Close()); err != nil || !strings.Contains(out.String(), "\ntool: {\"status\"") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
