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
	Topic string `json:"topic" enum:"payment,delivery,password,crash"`
}

func question(text string) llm.Message {
	return llm.Message{Role: "user", Content: "Ticket: " + text + "\nTopic?"}
}

// A model as small as the default one learns from examples, not from instructions, and still errs. Pass -m for a better one.
var examples = []llm.Message{
	question("Please send me last month's invoice."), {Role: "assistant", Content: `{"topic": "payment"}`},
	question("When will my order be delivered?"), {Role: "assistant", Content: `{"topic": "delivery"}`},
	question("I am locked out of my account."), {Role: "assistant", Content: `{"topic": "password"}`},
	question("The app closes on start."), {Role: "assistant", Content: `{"topic": "crash"}`},
}

func classify(ctx context.Context, model llm.Runner, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		messages := slices.Concat(examples, []llm.Message{question(lines.Text())})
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
