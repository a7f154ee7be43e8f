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
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/weft/weft/internal/printable"
)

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

func oneLine(err error) string {
	return printable.Text(strings.NewReplacer("weft: ", "", "\r", "", "\n", "; ").Replace(err.Error()))
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
