package langchaingo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/tools"

	"github.com/weft/weft/contrib/langchaingo"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

// An agent with a calculator. A program passes the model from llm.Open where this passes a fake.
func Example() {
	runner := llmtest.Script(
		llmtest.Answer{ToolCalls: []llm.ToolCall{{Name: "calculator", Arguments: `{"__arg1": "6 * 7"}`}}},
		llmtest.Answer{Text: "It is 42."},
	)
	model := langchaingo.New(runner, llm.GenerateOptions{MaxTokens: 256})
	agent := agents.NewOpenAIFunctionsAgent(model, []tools.Tool{tools.Calculator{}})
	answer, err := chains.Run(context.Background(), agents.NewExecutor(agent), "What is 6 times 7?")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
	// Output: It is 42.
}

func ExampleWithConstraint() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.DefaultModel, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close() //nolint:errcheck // nothing is left to lose
	yesOrNo := langchaingo.WithConstraint(llm.Constraint{Choices: []string{"yes", "no"}})
	fmt.Println(langchaingo.New(model, llm.GenerateOptions{}).Call(ctx, "Is the sky blue?", yesOrNo))
}
