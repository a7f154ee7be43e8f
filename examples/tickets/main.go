// Tickets sorts support tickets, one a line of standard input, into Go structs.
//
//	echo "I was charged twice this month." | go run ./examples/tickets
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/weft/weft/llm"
)

// Ticket is what the model makes of a customer's message.
type Ticket struct {
	Topic  string `json:"topic" enum:"billing,shipping,login,bug"`
	Urgent bool   `json:"urgent" jsonschema:"the customer cannot wait"`
}

// A model as small as the default one learns more from examples than from instructions.
var examples = []llm.Message{
	{Role: "system", Content: "You sort support tickets."},
	{Role: "user", Content: "Please send me last month's invoice."},
	{Role: "assistant", Content: `{"topic": "billing", "urgent": false}`},
	{Role: "user", Content: "I am locked out of my account and need it now!"},
	{Role: "assistant", Content: `{"topic": "login", "urgent": true}`},
	{Role: "user", Content: "When will my order be delivered?"},
	{Role: "assistant", Content: `{"topic": "shipping", "urgent": false}`},
	{Role: "user", Content: "The app crashes on start, and nobody can work!"},
	{Role: "assistant", Content: `{"topic": "bug", "urgent": true}`},
}

func classify(ctx context.Context, model llm.Runner, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		messages := slices.Concat(examples, []llm.Message{{Role: "user", Content: lines.Text()}})
		ticket, err := llm.ChatAs[Ticket](ctx, model, messages, llm.GenerateOptions{MaxTokens: 100})
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%+v\n", ticket); err != nil {
			return err
		}
	}
	return lines.Err()
}

func main() {
	name := flag.String("m", llm.DefaultModel, "the model")
	flag.Parse()
	ctx := context.Background()
	model, err := llm.Open(ctx, *name, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(classify(ctx, model, os.Stdin, os.Stdout), model.Close()); err != nil {
		log.Fatal(err)
	}
}
