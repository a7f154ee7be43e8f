package llm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/tinymodel"
)

// This downloads the default model, once, and streams an answer.
func Example() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.DefaultModel, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	messages := []llm.Message{{Role: "user", Content: "Why is the sky blue?"}}
	for chunk, err := range model.Chat(ctx, messages, llm.GenerateOptions{MaxTokens: 200}) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Print(chunk.Text)
	}
}

// A model can come from any file system, such as an embed.FS. This one is a toy with a token for each byte.
func ExampleOpenFS() {
	ctx := context.Background()
	model, err := llm.OpenFS(ctx, tinymodel.Chat(), ".", llm.Options{Backend: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	result, err := model.Generate(ctx, "Hello", llm.GenerateOptions{MaxTokens: 8, Temperature: 0.7, Seed: new(int64(42))}).Collect()
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("%s %+v\n", result.FinishReason, result.Usage)
	// Output: length {PromptTokens:5 CachedTokens:0 CompletionTokens:8 ReasoningTokens:0}
}

// Two ranks each load half of the model. With no Backend, they would be GPUs 0 and 1.
func ExampleGroup() {
	options := llm.Options{Backend: "cpu", Group: &llm.Group{GPUs: []int{0, 1}}}
	model, err := llm.OpenFS(context.Background(), tinymodel.Chat(), ".", options)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()
	fmt.Println(model.Info().Ranks)
	// Output: 2
}

// This is rank 1 of a model that the machine 10.0.0.1 opens with the same Group. Both have the key in $WEFT_GROUP_KEY.
func ExampleWork() {
	options := llm.Options{Group: &llm.Group{Ranks: 2, Leader: "10.0.0.1:7070"}}
	if err := llm.Work(context.Background(), "meta-llama/Llama-3.3-70B-Instruct", 1, options); err != nil {
		log.Fatal(err)
	}
}

// A fake stands in for the model here. With a real one, the answer is held to the schema of Review.
func ExampleChatAs() {
	type Review struct {
		Stars  int      `json:"stars" enum:"1,2,3,4,5"`
		Faults []string `json:"faults" jsonschema:"what the writer disliked"`
	}
	model := llmtest.Script(llmtest.Answer{Text: `{"stars": 4, "faults": ["loud"]}`})

	messages := []llm.Message{{Role: "user", Content: "A fine kettle, if a little loud."}}
	review, err := llm.ChatAs[Review](context.Background(), model, messages, llm.GenerateOptions{MaxTokens: 200})
	fmt.Printf("%+v %v\n", review, err)
	// Output: {Stars:4 Faults:[loud]} <nil>
}

func ExampleChatWithTools() {
	type Pair struct{ A, B int }
	add := llm.NewTool("add", "Adds two numbers.", func(_ context.Context, p Pair) (int, error) { return p.A + p.B, nil })
	model := llmtest.Script(
		llmtest.Answer{ToolCalls: []llm.ToolCall{{Name: "add", Arguments: `{"A": 19, "B": 23}`}}},
		llmtest.Answer{Text: "It is 42."},
	)

	messages := []llm.Message{{Role: "user", Content: "What is 19 + 23?"}}
	result, messages, err := llm.ChatWithTools(context.Background(), model, messages, 5, llm.GenerateOptions{Tools: []llm.Tool{add}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("The tool said %s. %s\n", messages[2].Content, result.Text)
	// Output: The tool said 42. It is 42.
}

// Even a toy with random weights keeps to a constraint, if it is given the tokens to finish.
func ExampleConstraint() {
	ctx := context.Background()
	model, err := llm.OpenFS(ctx, tinymodel.Chat(), ".", llm.Options{Backend: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	for _, maxTokens := range []int{10, 2} {
		opt := llm.GenerateOptions{Constraint: llm.Constraint{Pattern: "a{4}"}, MaxTokens: maxTokens}
		result, err := model.Generate(ctx, "Say a:", opt).Collect()
		_, isCutOff := errors.AsType[*llm.CutOffError](err)
		fmt.Println(result.Text, isCutOff)
	}
	// Output:
	// aaaa false
	// aa true
}

func ExampleModel_Render() {
	ctx := context.Background()
	model, err := llm.OpenFS(ctx, tinymodel.Chat(), ".", llm.Options{Backend: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	prompt, err := model.Render(ctx, []llm.Message{{Role: "user", Content: "Hi"}}, llm.GenerateOptions{})
	fmt.Printf("%d %q %v\n", len(prompt.Tokens), prompt.Text, err)
	// Output: 21 "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n" <nil>
}

// With llm.Open and llm.DefaultEmbedder, the dot product of two vectors says how alike their texts are. This model is a toy.
func ExampleModel_Embed() {
	ctx := context.Background()
	model, err := llm.OpenFS(ctx, tinymodel.Embedder(), ".", llm.Options{Backend: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	result, err := model.Embed(ctx, []string{"The cat sleeps.", "the cat sleeps ."}, llm.EmbedOptions{PromptName: "document"})
	if err != nil {
		log.Print(err)
		return
	}
	var cosine float32
	for i, value := range result.Vectors[0] {
		cosine += value * result.Vectors[1][i]
	}
	fmt.Printf("%d vectors of %d values, with a cosine of %.2f\n", len(result.Vectors), model.Info().Dimensions, cosine)
	// Output: 2 vectors of 32 values, with a cosine of 1.00
}

// This downloads the default reranker, once, and prints the documents from the best to the worst.
func ExampleModel_Rerank() {
	ctx := context.Background()
	model, err := llm.Open(ctx, llm.DefaultReranker, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	documents := []string{"Berlin is well known for its museums.", "Berlin has 3.7 million inhabitants."}
	ranking, err := model.Rerank(ctx, "How many people live in Berlin?", documents, llm.RerankOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	for _, result := range ranking.Results {
		fmt.Printf("%.2f %s\n", result.Relevance, documents[result.Index])
	}
}
