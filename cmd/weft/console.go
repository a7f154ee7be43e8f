package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/term"
)

// console is the standard streams.
type console struct {
	in       io.Reader
	out, err io.Writer

	midProgress atomic.Bool // the cursor is at the end of a download's line
}

func (c *console) print(text string) error {
	_, err := io.WriteString(c.out, text)
	return err
}

func (c *console) printJSON(v any) error { return json.NewEncoder(c.out).Encode(v) }

// status writes to standard error, where a failure has nowhere to be reported.
func (c *console) status(format string, args ...any) { _, _ = fmt.Fprintf(c.err, format, args...) }

// note is status for a whole line.
func (c *console) note(format string, args ...any) {
	c.endProgress()
	c.status(format+"\n", args...)
}

// logger returns a log on standard error.
func (c *console) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(c.err, &slog.HandlerOptions{Level: level, ReplaceAttr: withoutFallback}))
}

// withoutFallback drops the library's reason for taking the CPU, which is noise on a machine with no GPU.
func withoutFallback(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == "fallback" {
		return slog.Attr{}
	}
	return attr
}

func (c *console) endProgress() {
	if c.midProgress.Swap(false) {
		c.status("\n")
	}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// interruptible returns what read does, unless ctx ends first: nothing else ends a read of a terminal.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// read returns the contents of a file, or of standard input for "-".
func (c *console) read(ctx context.Context, name string) ([]byte, error) {
	if name != "-" {
		return os.ReadFile(name)
	}
	return interruptible(ctx, func() ([]byte, error) { return io.ReadAll(c.in) })
}

// flags starts the flags of a command whose arguments are as usage says.
func (c *console) flags(name, usage string) *flag.FlagSet {
	fs := flag.NewFlagSet(name+" "+usage, flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	return fs
}

// parse reads flags, before or after the other arguments, which it leaves in fs.Args.
// After "--" nothing is a flag.
func (c *console) parse(fs *flag.FlagSet, args []string) error {
	operands := []string{"--"}
	for len(args) > 0 && args[0] != "--" {
		n := flagWords(fs, args)
		if n == 0 {
			operands, args = append(operands, args[0]), args[1:]
			continue
		}
		if err := fs.Parse(args[:n]); err != nil {
			return c.parseError(fs, err)
		}
		args = args[n:]
	}
	return fs.Parse(append(operands, args[min(1, len(args)):]...))
}

// flagWords returns how many of args make up a flag: none for a prompt, even one that starts with a dash.
func flagWords(fs *flag.FlagSet, args []string) int {
	name, _, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
	if !strings.HasPrefix(args[0], "-") || name == "" || strings.ContainsAny(name, " \n") {
		return 0
	}
	f := fs.Lookup(name)
	if f == nil || hasValue {
		return 1
	}
	if _, isBool := f.Value.(interface{ IsBoolFlag() bool }); isBool {
		return 1
	}
	return min(2, len(args))
}

func (c *console) parseError(fs *flag.FlagSet, err error) error {
	if !errors.Is(err, flag.ErrHelp) {
		name, _, _ := strings.Cut(fs.Name(), " ")
		return usagef("%v (see weft help %s)", err, name)
	}
	var text strings.Builder
	fs.SetOutput(&text)
	fs.PrintDefaults()
	if err := c.print("Usage: weft " + fs.Name() + "\n\n" + text.String()); err != nil {
		return err
	}
	return flag.ErrHelp
}

// parseFlagsOnly is parse for a command that takes no other arguments.
func (c *console) parseFlagsOnly(fs *flag.FlagSet, args []string) error {
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if fs.NArg() > 0 {
		return usagef("unexpected argument %q (usage: weft %s)", fs.Arg(0), fs.Name())
	}
	return nil
}

func formatBytes(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.2f GB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	}
	return fmt.Sprintf("%.1f kB", float64(n)/1e3)
}
