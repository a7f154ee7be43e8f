package eino_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/contrib/eino"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/modeltest"
)

type place struct {
	City string `json:"city" jsonschema:"enum=Oslo"`
}

var weather = compose.ToolsNodeConfig{Tools: []tool.BaseTool{
	must(utils.InferTool("weather", "Tells the weather.", func(_ context.Context, p place) (string, error) { return "Snow in " + p.City, nil })),
}}

func streamReAct(ctx context.Context, chat *eino.ChatModel) *schema.Message {
	agent := must(react.NewAgent(ctx, &react.AgentConfig{ToolCallingModel: chat, ToolsConfig: weather}))
	return must(schema.ConcatMessageStream(must(agent.Stream(ctx, hello))))
}

func streamADK(ctx context.Context, chat *eino.ChatModel) (last *schema.Message) {
	agent := must(adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "forecaster", Description: "Forecasts.", Model: chat, ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: weather},
	}))
	events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, EnableStreaming: true}).Run(ctx, hello)
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		last = must(must(event.Output, event.Err).MessageOutput.GetMessage())
	}
	return last
}

func TestAgents(t *testing.T) {
	call := llm.ToolCall{ID: "c", Name: "weather", Arguments: `{"city": "Oslo"}`}
	for name, run := range map[string]func(context.Context, *eino.ChatModel) *schema.Message{"ReAct": streamReAct, "ADK": streamADK} {
		fake := llmtest.Script(llmtest.Answer{Reasoning: "Ask.", ToolCalls: []llm.ToolCall{call}}, llmtest.Answer{Text: "Cold."})
		if got := run(t.Context(), eino.New(fake, options{})); got.Content != "Cold." {
			t.Fatalf("%s: got %v", name, got)
		}
		second := fake.Requests()[1]
		turns := second.Prompts[0].Messages
		if len(second.Options.Tools) != 1 || len(turns) != 3 ||
			turns[1] != (llm.Message{Role: "assistant", Reasoning: "Ask.", ToolCalls: llm.NewToolCalls(call)}) ||
			turns[2] != (llm.Message{Role: "tool", Content: "Snow in Oslo", ToolCallID: "c"}) {
			t.Errorf("%s: the second request is %+v", name, second)
		}
	}
}

func TestDefaultModel(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_HUB")
	ctx := t.Context()
	opened := must(llm.Open(ctx, llm.DefaultModel, llm.Options{Context: 1024}))
	defer opened.Close() //nolint:errcheck // nothing is left to lose
	chat := eino.New(opened, options{MaxTokens: 64})

	stream := must(chat.Stream(ctx, []*schema.Message{schema.UserMessage("What is the capital of France?")}, model.WithMaxTokens(12)))
	if got := must(schema.ConcatMessageStream(stream)); !strings.Contains(got.Content, "Paris") {
		t.Errorf("the stream joins to %v", got)
	}
	if got := must(chat.Generate(ctx, hello, eino.WithConstraint(llm.Constraint{Pattern: "[0-9]{3}"}))).Content; len(got) != 3 || strings.Trim(got, "0123456789") != "" {
		t.Errorf("the pattern gave %q", got)
	}

	// So small a model must be made to call the tool, whose result then ends the run.
	agent := must(react.NewAgent(ctx, &react.AgentConfig{
		ToolCallingModel: eino.New(opened, options{MaxTokens: 64, ToolChoice: llm.ToolChoice{Name: "weather"}}),
		ToolsConfig:      weather, ToolReturnDirectly: map[string]struct{}{"weather": {}},
	}))
	if got := must(agent.Generate(ctx, []*schema.Message{schema.UserMessage("What is the weather in Oslo?")})); got.Content != "Snow in Oslo" {
		t.Errorf("the agent answered %v", got)
	}
}
