package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/tools/internal/witness"
)

// timer is a device that can be timed.
type timer interface {
	Ceiling(budget time.Duration) (witness.Ceiling, error)
	Bench(s witness.Selection, budget time.Duration) iter.Seq[witness.Measurement]
}

// bencher is one run of `witness bench`.
type bencher struct {
	*command
	budget        time.Duration
	path          string // of the baseline; empty for the card's own
	save, compare bool
	passes        int
	tolerance     float64

	timer  timer
	text   io.Writer // discards under -json
	result benchResult
}

type benchResult struct {
	Device      device                `json:"device"`
	Ceiling     witness.Ceiling       `json:"ceiling"`
	Benchmarks  []witness.Measurement `json:"benchmarks"`
	Baseline    string                `json:"baseline,omitempty"` // the file that was saved, or compared with
	Comparisons []comparison          `json:"comparisons,omitempty"`
}

func (c *command) bench(args []string) int {
	b := &bencher{command: c}
	if !b.parseFlags(args) {
		return exitUsage
	}
	names := witness.BenchmarkNames(c.selection)
	if len(names) == 0 {
		fmt.Fprintln(c.stderr, "SKIP: no benchmark matches; `witness bench -list` names them")
		return exitSkip
	}
	if c.list {
		fmt.Fprintln(c.stdout, strings.Join(names, "\n"))
		return exitPass
	}
	targets, status := c.open()
	if targets == nil {
		return status
	}
	if targets[0].Info.Emulated {
		fmt.Fprintln(c.stderr, "SKIP: the emulator's speed says nothing about a GPU")
		return exitSkip
	}
	b.timer, b.result.Device = targets[0], describe(targets[0])
	return b.run(cardOf(targets[0]))
}

func (b *bencher) parseFlags(args []string) bool {
	flags := b.flags("witness bench")
	flags.BoolVar(&b.list, "list", false, "print the benchmarks")
	flags.DurationVar(&b.budget, "time", 25*time.Millisecond, "how long to time each benchmark")
	flags.StringVar(&b.path, "baseline", "", "the baseline's `file` (default "+baselineFolder+"/CARD.json)")
	flags.BoolVar(&b.save, "save", false, "save the selected benchmarks in the baseline, instead of comparing")
	flags.IntVar(&b.passes, "passes", 3, "with -save, how often to time everything; the median is saved")
	flags.BoolVar(&b.compare, "compare", true, "compare with the baseline, and exit 1 on a regression")
	flags.Float64Var(&b.tolerance, "tolerance", defaultTolerance, "the `share` by which a steady benchmark may be slower")
	switch {
	case !b.parse(flags, args):
	case b.passes < 1:
		fmt.Fprintf(b.stderr, "witness: -passes is %d; want 1 or more\n", b.passes)
	case !(b.tolerance >= 0 && b.tolerance <= 1):
		fmt.Fprintf(b.stderr, "witness: -tolerance is %v; want a share from 0 to 1, such as 0.05\n", b.tolerance)
	default:
		return true
	}
	return false
}

func (b *bencher) run(card string) int {
	if b.text = b.stdout; b.json {
		b.text = io.Discard
	}
	path := cmp.Or(b.path, baselinePath(card))
	var saved *baseline
	var err error
	if b.save || b.compare {
		saved, err = readBaseline(path, card)
		mayBeAbsent := b.save || b.path == ""
		if err != nil && (!mayBeAbsent || !errors.Is(err, fs.ErrNotExist)) {
			fmt.Fprintln(b.stderr, "witness:", err)
			return exitUsage
		}
	}

	fmt.Fprintln(b.text, b.result.Device)
	status := exitPass
	switch {
	case b.save:
		err = b.record(cmp.Or(saved, &baseline{Card: card}), path)
	case saved != nil:
		status, err = b.judge(saved, path)
	default:
		b.result.Ceiling, b.result.Benchmarks, _, err = b.pass(b.selection, nil)
		if b.compare {
			fmt.Fprintf(b.text, "Nothing was compared: there is no %s. -save records it.\n", path)
		}
	}
	if err = cmp.Or(err, failures(b.result.Benchmarks)); err != nil {
		fmt.Fprintln(b.stderr, "FAIL:", err)
		status = exitFail
	}
	if b.json && !b.printJSON(b.result) {
		return exitFail
	}
	return status
}

// pass measures the ceiling and then the selection, printing as it goes. Given a baseline, it compares them all with it.
func (b *bencher) pass(s witness.Selection, saved *baseline) (ceiling witness.Ceiling, ran []witness.Measurement, verdicts []comparison, err error) {
	if ceiling, err = b.timer.Ceiling(b.budget); err != nil {
		return ceiling, nil, nil, err
	}
	fmt.Fprintf(b.text, "ceilings: %.0f GB/s, %.3g TFLOP/s and %.2f µs a launch, from %s\n", ceiling.GBps, ceiling.TFLOPs, ceiling.LaunchMicros, ceiling.Source)
	var y *yardstick
	if saved != nil {
		if y, err = newYardstick(saved, ceiling, b.tolerance); err != nil {
			return ceiling, nil, nil, err
		}
		verdicts = y.ceilings()
		for _, v := range verdicts {
			fmt.Fprintf(b.text, "%-117s %v\n", v.Name, v)
		}
	}
	for m := range b.timer.Bench(s, b.budget) {
		ran = append(ran, m)
		line := fmt.Sprintf("%-60s %s", m.Name, speed(m, ceiling))
		if y != nil && m.Error == "" {
			v := y.benchmark(m)
			verdicts, line = append(verdicts, v), fmt.Sprintf("%-117s %v", line, v)
		}
		fmt.Fprintln(b.text, line)
	}
	return ceiling, ran, verdicts, nil
}

// record times the selection several times over, and saves it.
func (b *bencher) record(saved *baseline, path string) error {
	var probes, benchmarks [][]witness.Measurement
	for i := range b.passes {
		fmt.Fprintf(b.text, "pass %d of %d\n", i+1, b.passes)
		var err error
		b.result.Ceiling, b.result.Benchmarks, _, err = b.pass(b.selection, nil)
		if err = cmp.Or(err, failures(b.result.Benchmarks)); err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
		probes, benchmarks = append(probes, b.result.Ceiling.Probes), append(benchmarks, b.result.Benchmarks)
	}
	d := b.result.Device
	saved.replace(b.selection, recording{
		Date: time.Now().UTC().Format(time.DateOnly), SourceHash: d.SourceHash, Compiler: d.Compiler, Driver: d.Driver,
		Probes: typical(probes), Benchmarks: typical(benchmarks),
	})
	if err := saved.write(path); err != nil {
		return err
	}
	b.result.Baseline = path
	fmt.Fprintf(b.text, "Saved %d benchmarks in %s.\n", len(b.result.Benchmarks), path)
	return nil
}

// judge compares the selection with the baseline. Whatever looks slower is timed again, beside a new ceiling, and counts
// only if it is slower every time.
func (b *bencher) judge(saved *baseline, path string) (status int, err error) {
	const retimings = 2
	r := &b.result
	r.Baseline = path
	if r.Ceiling, r.Benchmarks, r.Comparisons, err = b.pass(b.selection, saved); err != nil {
		return exitFail, err
	}
	for range retimings {
		var suspects []string
		for _, v := range r.Comparisons {
			if v.Outcome == slower {
				suspects = append(suspects, regexp.QuoteMeta(v.Name))
			}
		}
		if len(suspects) == 0 {
			break
		}
		fmt.Fprintf(b.text, "timing %d again\n", len(suspects))
		_, ran, again, err := b.pass(witness.Selection{Run: regexp.MustCompile("^(" + strings.Join(suspects, "|") + ")$")}, saved)
		if err = cmp.Or(err, failures(ran)); err != nil {
			return exitFail, err
		}
		for _, v := range again {
			first := &r.Comparisons[slices.IndexFunc(r.Comparisons, func(c comparison) bool { return c.Name == v.Name })]
			if first.Outcome == slower && v.Change-v.Allowed < first.Change-first.Allowed {
				*first = v
			}
		}
	}
	r.Comparisons = append(r.Comparisons, saved.missing(b.selection, r.Benchmarks)...)
	return b.sumUp(), nil
}

// sumUp names all that did not pass the comparison, and returns the exit status.
func (b *bencher) sumUp() int {
	r := &b.result
	count := map[outcome]int{}
	for _, v := range r.Comparisons {
		isCeiling := strings.HasPrefix(v.Name, ceilingPrefix)
		if !isCeiling || v.Outcome == slower {
			count[v.Outcome]++
		}
		switch {
		case v.Outcome == slower && isCeiling:
			fmt.Fprintf(b.stderr, "FAIL: both probes of %s take %.0f%% longer than in the baseline: the card is busy or throttled, or code that they share is slower\n", v.Name, 100*v.Change)
		case v.Outcome == slower:
			fmt.Fprintf(b.stderr, "FAIL: %s takes %.1f%% longer than in the baseline; noise allows %.1f%%\n", v.Name, 100*v.Change, 100*v.Allowed)
		case v.Outcome == gone:
			fmt.Fprintf(b.stderr, "FAIL: %s is in the baseline, but is no longer a benchmark; -save drops it\n", v.Name)
		case v.Outcome == unsaved:
			fmt.Fprintf(b.stderr, "SKIP: %s is not in the baseline; -save adds it\n", v.Name)
		}
	}
	fmt.Fprintf(b.text, "Against %s: %d the same, %d faster, %d slower, %d unsaved, %d gone.\n",
		r.Baseline, count[same], count[faster], count[slower], count[unsaved], count[gone])
	switch {
	case count[slower]+count[gone] > 0:
		return exitFail
	case count[unsaved] > 0:
		return exitSkip
	}
	return exitPass
}

func failures(ran []witness.Measurement) error {
	var all []error
	for _, m := range ran {
		if m.Error != "" {
			all = append(all, fmt.Errorf("%s: %s", m.Name, m.Error))
		}
	}
	return errors.Join(all...)
}

// speed gives m's time and its share of the ceiling that bounds it.
func speed(m witness.Measurement, ceiling witness.Ceiling) string {
	if m.Error != "" {
		return "FAIL: " + m.Error
	}
	bound, share := ceiling.Bound(m)
	rate, unit := m.GBps, "GB/s"
	if m.TFLOPs/ceiling.TFLOPs > m.GBps/ceiling.GBps {
		rate, unit = m.TFLOPs, "TFLOP/s"
	}
	return fmt.Sprintf("%10.2f µs ±%4.1f%% %8.4g %-7s %3.0f%% of %s", m.Micros, 100*m.Spread, rate, unit, 100*share, bound)
}
