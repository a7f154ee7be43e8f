// This program carries its model inside, and fails unless the model gives llama.cpp's greedy text.
// WEFT_BACKEND chooses the device.
package main

import (
	"context"
	"embed"
	"fmt"
	"log"
	"strings"

	"github.com/weft/weft/llm"
)

//go:embed stories260K.gguf
var files embed.FS

const want = ", there was a little girl named Lily. She loved to play outside in the park. One day, she saw a big, red ball."

func main() {
	ctx := context.Background()
	model, err := llm.OpenFS(ctx, files, "stories260K.gguf", llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	result, err := model.Generate(ctx, "Once upon a time", llm.GenerateOptions{MaxTokens: 48}).Collect()
	if err != nil || !strings.HasPrefix(result.Text, want) {
		log.Fatalf("got %q, %v; want %q", result.Text, err, want)
	}
	fmt.Printf("%+v\n%s\n", model.Device(), result.Text)
}
