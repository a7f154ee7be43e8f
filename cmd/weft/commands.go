package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// command is one verb of the program.
type command struct {
	summary string
	run     func(ctx context.Context, c *console, args []string) error
}

var commands = map[string]command{
	"run":        {"answer a prompt, or chat", runPrompt},
	"embed":      {"turn texts into vectors", embed},
	"rerank":     {"put documents in order of relevance to a query", rerank},
	"worker":     {"run ranks of a model whose leader is another process", work},
	"tokenize":   {"turn standard input into token ids", tokenize},
	"logits":     {"print the logits that follow a list of ids", logits},
	"perplexity": {"measure how well a model predicts a text", perplexity},
	"bench":      {"measure speed", bench},
	"pull":       {"download a model", pull},
	"list":       {"list the downloaded models", list},
	"rm":         {"remove a downloaded model", remove},
	"version":    {"print this program's version", version},
	"info":       {"describe a model and the memory that it needs", info},
	"doctor":     {"say what this program and this machine can run on", doctor},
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
	if args[0] == "-version" || args[0] == "--version" {
		return version(ctx, c, args[1:])
	}
	cmd, ok := commands[args[0]]
	if !ok {
		return usagef("unknown command %q: use one of %s", args[0], strings.Join(names, ", "))
	}
	return cmd.run(ctx, c, args[1:])
}
