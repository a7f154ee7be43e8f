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

// The exit statuses.
const (
	exitClean       = 0
	exitDebt        = 1 // or a stale report
	exitCannotGrade = 2
)

// options are the flags of the same names.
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
	flags.StringVar(&opts.check, "check", "", "fail if this `file` is not today's Markdown report, apart from its date")
	flags.StringVar(&opts.workspace, "workspace", ".", "grade the checkout that holds this `folder`")
	if flags.Parse(args) != nil {
		return exitCannotGrade
	}
	if flags.NArg() > 0 || (opts.markdown && opts.json) {
		fmt.Fprintln(stderr, "scorecard: takes no argument, and at most one of --markdown and --json")
		return exitCannotGrade
	}
	r, err := grade(opts)
	if err == nil {
		err = r.write(stdout, opts)
	}
	if err != nil {
		fmt.Fprintln(stderr, "scorecard:", err)
		return exitCannotGrade
	}
	if opts.check != "" {
		if err := r.matches(opts.check); err != nil {
			fmt.Fprintf(stderr, "scorecard: %v: run make scorecard\n", err)
			return exitDebt
		}
	}
	if r.ProcessDebt > 0 {
		return exitDebt
	}
	return exitClean
}

func grade(opts options) (*report, error) {
	var base *report
	if opts.compare != "" {
		var err error
		if base, err = readReport(opts.compare); err != nil {
			return nil, err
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

// readReport reads a file that --json wrote.
func readReport(file string) (*report, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var r report
	if err := json.Unmarshal(text, &r); err != nil || len(r.KPIs) == 0 {
		return nil, errors.Join(fmt.Errorf("%s is not the output of --json", file), err)
	}
	return &r, nil
}

// matches returns an error unless the file is this report in Markdown. Two differences are allowed: the date, and the
// advisory about unmeasured spills, which depends only on whether the machine that graded had the CUDA toolkit.
func (r *report) matches(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	committed := strings.ReplaceAll(string(text), "\r\n", "\n")
	hadToolkit := !strings.Contains(committed, spillsUnmeasured)
	expected := r.withSpillsMeasured(hadToolkit).markdown()
	if withoutDate(committed) != withoutDate(expected) {
		return fmt.Errorf("%s is stale", file)
	}
	return nil
}
