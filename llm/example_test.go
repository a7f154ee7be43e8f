package llm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/llm"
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
