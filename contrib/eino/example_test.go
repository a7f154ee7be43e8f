package eino_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/contrib/eino"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

// A ReAct agent with one tool. A program passes the model from llm.Open where this passes a fake.
func Example() {
	ctx := context.Background()
	runner := llmtest.Script(
		llmtest.Answer{ToolCalls: []llm.ToolCall{{Name: "multiply", Arguments: `{"A": 6, "B": 7}`}}},
		llmtest.Answer{Text: "It is 42."},
	)
	multiply, err := utils.InferTool("multiply", "Multiplies two numbers.", func(_ context.Context, in struct{ A, B int }) (int, error) {
		return in.A * in.B, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	agent, err := react.NewAgent(ctx, &react.AgentConfig{
		ToolCallingModel: eino.New(runner, llm.GenerateOptions{MaxTokens: 256}),
		ToolsConfig:      compose.ToolsNodeConfig{Tools: []tool.BaseTool{multiply}},
	})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := agent.Generate(ctx, []*schema.Message{schema.UserMessage("What is 6 times 7?")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer.Content)
	// Output: It is 42.
}
