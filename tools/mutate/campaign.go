package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// leastDeadPercent is the share of the mutants that change something which must die.
const leastDeadPercent = 95

// campaign tries mutants in order until `wanted` of them count. One that does not compile, or that
// survives and is listed as harmless, does not count and is replaced by the next.
type campaign struct {
	excuses      []excuse
	wanted, jobs int
	verbose      bool
	out          io.Writer

	dead                []tried
	survivors, harmless []mutant
	uncompilable        int
}

type tried struct {
	mutant
	outcome
	err error
}

func (c *campaign) counted() int { return len(c.dead) + len(c.survivors) }

// run never has more in flight than may still count, so the sample does not depend on the number of jobs.
func (c *campaign) run(ctx context.Context, mutants []mutant, try func(context.Context, mutant) (outcome, error)) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan tried)
	for inFlight := 0; ; inFlight-- {
		for ; err == nil && len(mutants) > 0 && inFlight < min(c.jobs, c.wanted-c.counted()); inFlight++ {
			m := mutants[0]
			mutants = mutants[1:]
			go func() {
				o, err := try(ctx, m)
				done <- tried{m, o, err}
			}()
		}
		if inFlight == 0 {
			return err
		}
		if t := <-done; t.err == nil {
			c.note(t)
		} else if err == nil {
			err = fmt.Errorf("%v: %w", t.mutant, t.err)
			cancel()
		}
	}
}

func (c *campaign) note(t tried) {
	switch {
	case t.fate == uncompilable:
		c.uncompilable++
	case t.fate == died:
		c.dead = append(c.dead, t)
		fmt.Fprintln(c.out, "died    ", t.mutant)
		if c.verbose {
			fmt.Fprintln(c.out, "           of", t.killer)
		}
	case reasonFor(t.mutant, c.excuses) != "":
		c.harmless = append(c.harmless, t.mutant)
		fmt.Fprintln(c.out, "harmless", t.mutant)
	default:
		c.survivors = append(c.survivors, t.mutant)
		fmt.Fprintln(c.out, "SURVIVED", t.mutant)
	}
}

// killers returns a pattern for the cases that mutants died of, or "" if there are none.
func (c *campaign) killers() string {
	var names []string
	for _, t := range c.dead {
		if strings.Contains(t.killer, "/") { // and not a crash or a time limit
			names = append(names, "^"+regexp.QuoteMeta(t.killer)+"$")
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "|")
}

func (c *campaign) conclude() int {
	byPlace := func(a, b mutant) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line)) }
	if len(c.harmless) > 0 {
		fmt.Fprintln(c.out, "\nSurvivors that change nothing:")
	}
	for _, m := range slices.SortedFunc(slices.Values(c.harmless), byPlace) {
		fmt.Fprintf(c.out, "  %v\n      %s\n", m, reasonFor(m, c.excuses))
	}
	if len(c.survivors) > 0 {
		fmt.Fprintf(c.out, "\nSurvivors. Add a case that kills each, or its reason to %s/%s:\n", sourceFolder, harmlessFile)
	}
	for _, m := range slices.SortedFunc(slices.Values(c.survivors), byPlace) {
		fmt.Fprintf(c.out, "  %v\n", m)
	}
	verdict, status := "PASS", exitPass
	if c.counted() == 0 || 100*len(c.dead) < leastDeadPercent*c.counted() {
		verdict, status = "FAIL", exitFail
	}
	fmt.Fprintf(c.out, "\n%s: %d of %d mutants died, and %d%% must. Not counted: %d that change nothing, and %d that do not compile.\n",
		verdict, len(c.dead), c.counted(), leastDeadPercent, len(c.harmless), c.uncompilable)
	return status
}
