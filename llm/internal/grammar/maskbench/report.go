package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A tally is one engine's results. As in MaskBench, a schema passes if it compiles and all its instances are judged rightly.
type tally struct {
	engine  string
	verbose bool

	schemas, passed                int
	validRejected, invalidAccepted int            // schemas with such an instance
	refused                        map[string]int // by cause
	firsts, masks                  []time.Duration
}

func (t *tally) add(c benchCase, o outcome) {
	note := func(what any) {
		if t.verbose {
			fmt.Fprintf(os.Stderr, "%s: %.200v\n", c.Name, what)
		}
	}
	t.schemas++
	if o.Refusal != "" {
		if t.refused == nil {
			t.refused = map[string]int{}
		}
		t.refused[cause(o.Refusal)]++
		note(o.Refusal)
		return
	}
	t.firsts, t.masks = append(t.firsts, o.First), append(t.masks, o.Masks...)
	if len(o.Masks) > 0 && slices.Max(o.Masks) > 5*time.Millisecond {
		note("a mask took " + slices.Max(o.Masks).String())
	}
	var rejected, accepted bool
	for i, test := range c.Tests {
		rejected, accepted = rejected || test.Valid && !o.Accepted[i], accepted || !test.Valid && o.Accepted[i]
	}
	switch {
	case accepted:
		t.invalidAccepted++
		note("an invalid instance is accepted")
	case rejected:
		t.validRejected++
		note("a valid instance is rejected")
	default:
		t.passed++
	}
}

var keyword = regexp.MustCompile(`"([$\w]+)"`)

// cause returns the first keyword that a refusal quotes, or else its opening words.
func cause(refusal string) string {
	line, _, _ := strings.Cut(refusal, "\n")
	if groups := keyword.FindStringSubmatch(line); groups != nil {
		return groups[1]
	}
	words, _, _ := strings.Cut(line, ":")
	return fmt.Sprintf("%.40s", words)
}

func mean(times []time.Duration) (sum time.Duration) {
	for _, d := range times {
		sum += d
	}
	return sum / time.Duration(max(1, len(times)))
}

func percentile(sorted []time.Duration, p float64) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(p/100*float64(len(sorted)-1))]
}

func micros(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1e6) }

// report prints a Markdown table, and the commonest causes of refusal.
func report(w io.Writer, tallies []*tally) {
	row := func(name string, cell func(*tally) any) {
		fmt.Fprint(w, "| ", name)
		for _, t := range tallies {
			fmt.Fprint(w, " | ", cell(t))
		}
		fmt.Fprintln(w, " |")
	}
	for _, t := range tallies {
		slices.Sort(t.firsts)
		slices.Sort(t.masks)
	}
	row("", func(t *tally) any { return t.engine })
	row("---", func(*tally) any { return "---:" })
	row("Schemas", func(t *tally) any { return t.schemas })
	row("Passed", func(t *tally) any {
		return fmt.Sprintf("%d (%.1f%%)", t.passed, 100*float64(t.passed)/float64(t.schemas))
	})
	row("Refused", func(t *tally) any { return t.schemas - len(t.firsts) })
	row("A valid instance rejected", func(t *tally) any { return t.validRejected })
	row("An invalid instance accepted", func(t *tally) any { return t.invalidAccepted })
	row("Masks", func(t *tally) any { return len(t.masks) })
	row("Mask, mean, µs", func(t *tally) any { return micros(mean(t.masks)) })
	for _, p := range []float64{50, 99, 99.9} {
		row(fmt.Sprintf("Mask, p%v, µs", p), func(t *tally) any { return micros(percentile(t.masks, p)) })
	}
	for _, p := range []float64{50, 99} {
		row(fmt.Sprintf("First mask, p%v, µs", p), func(t *tally) any { return micros(percentile(t.firsts, p)) })
	}

	for _, t := range tallies {
		causes := slices.SortedFunc(maps.Keys(t.refused), func(a, b string) int {
			return cmp.Or(t.refused[b]-t.refused[a], strings.Compare(a, b))
		})
		for i, cause := range causes {
			causes[i] = fmt.Sprintf("%s (%d)", cause, t.refused[cause])
		}
		fmt.Fprintf(w, "\n%s refused: %s\n", t.engine, cmp.Or(strings.Join(causes[:min(20, len(causes))], "; "), "nothing"))
	}
}
