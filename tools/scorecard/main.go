// Command scorecard grades Weft's kernel development loop from the files that git tracks. It needs git, make and bash,
// and measures spills if there is a CUDA toolkit too. docs/scorecard.md has the rules.
//
// It exits 0 with no debt, 1 with debt or a stale report, and 2 if it could not grade.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
)

type options struct {
	markdown, json                   bool
	stamp, compare, check, workspace string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("scorecard: ")
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) int {
	var opts options
	flags := flag.NewFlagSet("scorecard", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&opts.markdown, "markdown", false, "print the report as Markdown")
	flags.BoolVar(&opts.json, "json", false, "print the report as JSON")
	flags.StringVar(&opts.stamp, "stamp", "", "the `date` to put on the report")
	flags.StringVar(&opts.compare, "compare", "", "show what has changed since this `file` of --json output")
	flags.StringVar(&opts.check, "check", "", "fail if this `file` is not today's Markdown report, but for its date")
	flags.StringVar(&opts.workspace, "workspace", ".", "grade the checkout that holds this `folder`")
	if flags.Parse(args) != nil {
		return 2
	}
	if flags.NArg() > 0 || opts.markdown && opts.json {
		fmt.Fprintln(stderr, "scorecard: takes no argument, and at most one of --markdown and --json")
		return 2
	}
	r, err := grade(opts)
	if err == nil {
		err = r.write(stdout, opts)
	}
	if err != nil {
		fmt.Fprintln(stderr, "scorecard:", err)
		return 2
	}
	if opts.check != "" {
		if err := r.matches(opts.check); err != nil {
			fmt.Fprintf(stderr, "scorecard: %v: run make scorecard\n", err)
			return 1
		}
	}
	return min(1, r.ProcessDebt)
}

func grade(opts options) (*report, error) {
	var base *report
	if opts.compare != "" {
		text, err := os.ReadFile(opts.compare)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &base); err != nil || base == nil || len(base.KPIs) == 0 {
			return nil, errors.Join(fmt.Errorf("%s is not the output of --json", opts.compare), err)
		}
	}
	w, err := snapshot(opts.workspace)
	if err != nil {
		return nil, err
	}
	defer w.remove()
	r := evaluate(w)
	r.Stamp = opts.stamp
	if base != nil {
		r.Comparison = compare(base, r)
	}
	return r, nil
}

// matches allows for the date, and for a page that was written where there was a toolkit or none, unlike here.
func (r *report) matches(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	committed := stampLine.ReplaceAllString(strings.ReplaceAll(string(text), "\r\n", "\n"), "")
	expected := r.withSpillsMeasured(!strings.Contains(committed, spillsUnmeasured))
	if committed != stampLine.ReplaceAllString(expected.markdown(), "") {
		return fmt.Errorf("%s is stale", file)
	}
	return nil
}
