// Agent answers a question about a shop's orders, by calling Go functions.
//
//	go run ./examples/agent -m HuggingFaceTB/SmolLM2-1.7B-Instruct "Where is order 1042?"
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/weft/weft/llm"
)

type orderQuery struct {
	Number int `json:"number" jsonschema:"the order's number"`
}

type order struct {
	Status  string `json:"status"`
	Arrives string `json:"arrives"`
}

func findOrder(_ context.Context, q orderQuery) (order, error) {
	if q.Number != 1042 {
		return order{}, fmt.Errorf("there is no order %d", q.Number)
	}
	return order{Status: "shipped from Rotterdam", Arrives: "Thursday"}, nil
}

type stockQuery struct {
	Product string `json:"product" enum:"kettle,toaster"`
}

func countStock(_ context.Context, q stockQuery) (int, error) {
	return map[string]int{"kettle": 12, "toaster": 0}[q.Product], nil
}

var tools = []llm.Tool{
	llm.NewTool("find_order", "Says where an order is and when it arrives.", findOrder),
	llm.NewTool("count_stock", "Counts the items of a product in stock.", countStock),
}

// ask prints the conversation, even one that ends in an error.
func ask(ctx context.Context, model llm.Runner, question string, out io.Writer) error {
	const rounds = 4
	messages := []llm.Message{{Role: "user", Content: question}}
	_, messages, err := llm.ChatWithTools(ctx, model, messages, rounds, llm.GenerateOptions{Tools: tools, MaxTokens: 200})

	var transcript strings.Builder
	for _, m := range messages {
		if m.Content != "" {
			fmt.Fprintf(&transcript, "%s: %s\n", m.Role, m.Content)
		}
		for _, call := range m.ToolCalls.List() {
			fmt.Fprintf(&transcript, "%s calls %s %s\n", m.Role, call.Name, call.Arguments)
		}
	}
	_, writeErr := io.WriteString(out, transcript.String())
	return errors.Join(err, writeErr)
}

func main() {
	name := flag.String("m", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "the model")
	flag.Parse()
	ctx := context.Background()
	model, err := llm.Open(ctx, *name, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	question := cmp.Or(strings.Join(flag.Args(), " "), "Where is order 1042?")
	if err := errors.Join(ask(ctx, model, question, os.Stdout), model.Close()); err != nil {
		log.Fatal(err)
	}
}
