// Mutate tests the witnesses. It plants faults in the kernels and their launchers, one at a time, runs
// the witnesses on the emulator, and lists the faults that none of them noticed.
//
//	mutate [-family F] [-rule R] [-match REGEXP] [-seed N] [-count N] [-jobs N] [-list] [-v]
//
// It runs in a checkout's root. It exits 0 if at least 95% of the mutants that change something died,
// 1 if fewer did, and 2 if it could not tell.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"time"
)

const sourceFolder = "cuda"

const (
	exitPass = iota
	exitFail
	exitError
)

type options struct {
	family, rule      string
	match             *regexp.Regexp
	seed, count, jobs int
	timeLimit         time.Duration
	list, verbose     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var opt options
	flags := flag.NewFlagSet("mutate", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opt.family, "family", "", "only the files of this family")
	flags.StringVar(&opt.rule, "rule", "", "only one kind of fault: sync, offset, bound, term or constant")
	flags.Func("match", "only the mutants whose line in the report matches this regular expression", func(text string) (err error) {
		opt.match, err = regexp.Compile(text)
		return err
	})
	flags.IntVar(&opt.seed, "seed", 1, "chooses the sample")
	flags.IntVar(&opt.count, "count", 20, "how many mutants to try, besides those that are listed as harmless")
	flags.IntVar(&opt.jobs, "jobs", runtime.GOMAXPROCS(0), "how many to try at once")
	flags.DurationVar(&opt.timeLimit, "time", 30*time.Second, "after this long a case counts as hung")
	flags.BoolVar(&opt.list, "list", false, "print the mutants in the seed's order, and try none")
	flags.BoolVar(&opt.verbose, "v", false, "print the case that each mutant died of")
	if flags.Parse(args) != nil {
		return exitError
	}
	if flags.NArg() > 0 || opt.count < 1 || opt.jobs < 1 {
		fmt.Fprintln(stderr, "mutate: want only flags, and a count and jobs of at least 1")
		return exitError
	}
	status, err := opt.mutate(ctx, stdout)
	if err != nil {
		fmt.Fprintln(stderr, "mutate:", err)
		return exitError
	}
	return status
}

func (opt options) mutate(ctx context.Context, out io.Writer) (int, error) {
	mutants, excuses, err := opt.choose(os.DirFS(sourceFolder))
	if err != nil {
		return 0, err
	}
	if opt.list {
		for _, m := range mutants {
			fmt.Fprintln(out, m)
		}
		return exitPass, nil
	}
	l, err := newLoop(cmp.Or(os.Getenv("GO"), "go"), opt.timeLimit)
	if err != nil {
		return 0, err
	}
	fmt.Fprintf(out, "Drawing from %d mutants with seed %d.\n", len(mutants), opt.seed)
	c := &campaign{excuses: excuses, wanted: opt.count, jobs: opt.jobs, verbose: opt.verbose, out: out}
	if err := c.run(ctx, mutants, l.try); err != nil {
		return 0, err
	}
	if killers := c.killers(); killers != "" {
		if err := l.passes(ctx, killers); err != nil {
			return 0, err
		}
	}
	return c.conclude(), nil
}

// choose returns the selected mutants in the seed's order.
func (opt options) choose(sources fs.FS) ([]mutant, []excuse, error) {
	text, err := fs.ReadFile(sources, harmlessFile)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: run this in the root of a checkout", err)
	}
	excuses, err := parseExcuses(string(text))
	if err != nil {
		return nil, nil, err
	}
	all, err := population(sources, "")
	if err = cmp.Or(err, checkExcuses(excuses, all)); err != nil {
		return nil, nil, err
	}
	mutants, err := population(sources, opt.family)
	if err != nil {
		return nil, nil, err
	}
	mutants = slices.DeleteFunc(mutants, func(m mutant) bool {
		return opt.rule != "" && m.rule != opt.rule || opt.match != nil && !opt.match.MatchString(m.String())
	})
	if len(mutants) == 0 {
		return nil, nil, errors.New("no mutant has this -rule and -match")
	}
	shuffle(mutants, opt.seed)
	return mutants, excuses, nil
}
