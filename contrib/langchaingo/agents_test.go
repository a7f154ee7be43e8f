package langchaingo_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/prompts"
	"github.com/tmc/langchaingo/tools"

	"github.com/weft/weft/contrib/langchaingo"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/modeltest"
)

var calculator = []tools.Tool{tools.Calculator{}}

func TestFunctionsAgent(t *testing.T) {
	call := llm.ToolCall{ID: "c", Name: "calculator", Arguments: `{"__arg1":"6*7"}`}
	fake := llmtest.Script(llmtest.Answer{ToolCalls: []llm.ToolCall{call}}, llmtest.Answer{Text: "Done."})
	agent := agents.NewOpenAIFunctionsAgent(langchaingo.New(fake, options{}), calculator, agents.NewOpenAIOption().WithSystemMessage("Count."))
	if got := must(chains.Run(t.Context(), agents.NewExecutor(agent), "6*7?")); got != "Done." {
		t.Errorf("got %q", got)
	}
	wantMessages(t, fake, []llm.Message{
		{Role: "system", Content: "Count."}, {Role: "user", Content: "6*7?"},
		{Role: "assistant", ToolCalls: llm.NewToolCalls(call)}, {Role: "tool", Content: "42", ToolCallID: "c"},
	})
}

// This agent parses plain text, and counts on stop words to keep the model from making up a tool's result.
func TestOneShotAgent(t *testing.T) {
	fake := llmtest.Script(
		llmtest.Answer{Text: "Action: calculator\nAction Input: 6*7\nObservation: 41\nFinal Answer: 41"}, llmtest.Answer{Text: "Final Answer: 42"},
	)
	got := must(chains.Run(t.Context(), agents.NewExecutor(agents.NewOneShotAgent(langchaingo.New(fake, options{}), calculator)), "6*7?"))
	if strings.TrimSpace(got) != "42" || !strings.Contains(fake.Requests()[1].Prompts[0].Messages[0].Content, "Observation: 42") {
		t.Errorf("got %q after %+v", got, fake.Requests())
	}
}

func TestDefaultModel(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_HUB")
	opened := must(llm.Open(t.Context(), llm.DefaultModel, llm.Options{Context: 1024}))
	defer opened.Close() //nolint:errcheck // nothing is left to lose
	model := langchaingo.New(opened, options{MaxTokens: 64})

	chain := chains.NewLLMChain(model, prompts.NewPromptTemplate("What is the capital of {{.country}}?", []string{"country"}))
	if got := must(chains.Run(t.Context(), chain, "France", chains.WithMaxTokens(12))); !strings.Contains(got, "Paris") {
		t.Errorf("the chain answered %q", got)
	}
	if got := must(model.Call(t.Context(), "Is ice hot?", langchaingo.WithConstraint(llm.Constraint{Choices: []string{"aye", "nay"}}))); got != "aye" && got != "nay" {
		t.Errorf("the choice is %q", got)
	}

	parameters := json.RawMessage(`{"type":"object","properties":{"city":{"enum":["Oslo"]}},"required":["city"],"additionalProperties":false}`)
	weather := llms.WithTools([]llms.Tool{{Type: "function", Function: &llms.FunctionDefinition{Name: "weather", Parameters: parameters}}})
	question := llms.TextParts(llms.ChatMessageTypeHuman, "What is the weather in Oslo?")
	response := must(model.GenerateContent(t.Context(), []llms.MessageContent{question}, weather,
		llms.WithToolChoice(llms.ToolChoice{Type: "function", Function: &llms.FunctionReference{Name: "weather"}})))
	calls := response.Choices[0].ToolCalls
	if len(calls) != 1 || strings.Join(strings.Fields(calls[0].FunctionCall.Arguments), "") != `{"city":"Oslo"}` {
		t.Fatalf("the forced call is %+v", response.Choices[0])
	}
	result := llms.MessageContent{Role: llms.ChatMessageTypeTool, Parts: []llms.ContentPart{llms.ToolCallResponse{ToolCallID: calls[0].ID, Content: "Snow."}}}
	response = must(model.GenerateContent(t.Context(), []llms.MessageContent{question, response.AssistantMessage(), result},
		weather, llms.WithToolChoice("none"), llms.WithMaxTokens(12)))
	if got := response.Choices[0]; got.Content == "" || len(got.ToolCalls) > 0 {
		t.Errorf("the answer after the call is %+v", got)
	}
}
