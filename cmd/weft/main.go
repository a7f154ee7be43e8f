// Weft runs, serves, inspects and measures language models.
//
// Usage:
//
//	weft COMMAND [flags] [arguments]
//
// "weft help" lists the commands. Generated text and JSON go to standard output, progress and
// timings to standard error. A failure exits 1, or 2 for wrong usage, with one line naming the cause.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// command is one verb of the program.
type command struct {
	summary string
	run     func(ctx context.Context, c *console, args []string) error
}

var commands = map[string]command{
	"run":        {"answer a prompt, or chat", runPrompt},
	"tokenize":   {"turn standard input into token ids", tokenize},
	"logits":     {"print the logits that follow a list of ids", logits},
	"perplexity": {"measure how well a model predicts a text", perplexity},
	"bench":      {"measure speed", bench},
	"pull":       {"download a model", pull},
	"info":       {"describe a model and the memory that it needs", info},
	"doctor":     {"say what this program and this machine can run on", doctor},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], &console{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

// run runs a command line and returns the exit status.
func run(ctx context.Context, args []string, c *console) int {
	err := dispatch(ctx, args, c)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	c.note("weft: %s", oneLine(err))
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func dispatch(ctx context.Context, args []string, c *console) error {
	names := slices.Sorted(maps.Keys(commands))
	if len(args) == 0 {
		return usagef("name a command: %s (see weft help)", strings.Join(names, ", "))
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		if len(args) > 1 {
			return dispatch(ctx, []string{args[1], "-h"}, c)
		}
		text := "Usage: weft COMMAND [flags] [arguments]\n\n"
		for _, name := range names {
			text += fmt.Sprintf("  %-11s %s\n", name, commands[name].summary)
		}
		return c.print(text + "\n\"weft help COMMAND\" lists a command's flags.\n")
	}
	cmd, ok := commands[args[0]]
	if !ok {
		return usagef("unknown command %q: use one of %s", args[0], strings.Join(names, ", "))
	}
	return cmd.run(ctx, c, args[1:])
}

func oneLine(err error) string {
	return strings.NewReplacer("weft: ", "", "\r", "", "\n", "; ").Replace(err.Error())
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
