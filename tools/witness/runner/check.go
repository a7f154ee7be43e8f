package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/tools/internal/witness"
)

// failuresShown bounds the failures printed for a family without -v: one fault often fails them all.
const failuresShown = 12

// checking is the settings of a run of the cases.
type checking struct {
	*command
	verbose, tsv, failFast, idle bool
	jobs                         int
	noGroups                     error // why the group family is left out
}

func (c *command) check(args []string) int {
	k := &checking{command: c}
	flags := c.flags("witness")
	flags.BoolVar(&c.list, "list", false, "print the families")
	listGPU := flags.Bool("list-gpu", false, "print the family and name of each case that a real GPU runs")
	flags.BoolVar(&c.selection.Quick, "quick", false, "only the subset for compute-sanitizer")
	flags.BoolVar(&c.selection.Large, "large", false, "real model shapes too, even without a real GPU")
	info := flags.Bool("info", false, "describe the device, as key=value lines")
	flags.BoolVar(&k.verbose, "v", false, "print every case")
	flags.BoolVar(&k.tsv, "tsv", false, "print a line a case: status, family, name, error, floor and detail, between tabs")
	flags.BoolVar(&k.failFast, "failfast", false, "stop at the first failure")
	flags.BoolVar(&k.idle, "idle", false, "test the witnesses: run the quick cases with ops that do nothing, which must fail them all")
	flags.IntVar(&k.jobs, "jobs", runtime.GOMAXPROCS(0), "how many processes share the cases on the emulator")
	worker := flags.Bool(workerFlag, false, "be one of those processes")
	if !c.parse(flags, args) {
		return exitUsage
	}
	switch {
	case c.list:
		fmt.Fprintln(c.stdout, strings.Join(witness.Families, "\n"))
		return exitPass
	case *listGPU:
		for _, each := range casesOf(witness.GPUTargets(), c.selection) {
			fmt.Fprintf(c.stdout, "%s\t%s\n", each.Family, each.Name)
		}
		return exitPass
	case k.idle:
		return k.checkIdle()
	}
	targets, status := c.open()
	if targets == nil {
		return status
	}
	d, cases := describe(targets[0]), casesOf(targets, c.selection)
	// A node with one GPU has no need of NCCL. There the family is a skip only for one who asks for it by name.
	if c.selection.Family == "" && slices.ContainsFunc(cases, isGroup) {
		if err := targets[0].CheckGroups(); errors.Is(err, weft.ErrUnavailable) {
			k.noGroups, cases = err, slices.DeleteFunc(cases, isGroup)
		}
	}
	switch {
	case *info:
		fmt.Fprintf(c.stdout, "backend=%s\ndevice=%s\nemulated=%t\ndriver=%s\ncompiler=%s\nsource_hash=%s\n",
			d.Backend, d.Name, d.Emulated, d.Driver, d.Compiler, d.SourceHash)
		if k.noGroups != nil {
			fmt.Fprintf(c.stdout, "no_nccl=%v\n", k.noGroups)
		}
		return exitPass
	case *worker:
		return c.serve(cases)
	}
	var runner caseRunner = &inProcess{cases: cases}
	if d.Emulated && k.jobs > 1 {
		runner = newWorkers(cases, k.jobs, args, c.stderr)
	}
	defer runner.Close()
	return k.report(d, cases, runner)
}

func isGroup(c witness.Case) bool { return c.Family == witness.FamilyGroup }

func casesOf(targets []*witness.Target, s witness.Selection) (cases []witness.Case) {
	for _, target := range targets {
		cases = append(cases, target.Cases(s)...)
	}
	return cases
}

// text is where the report for people goes.
func (k *checking) text() io.Writer {
	if k.json || k.tsv {
		return io.Discard
	}
	return k.stdout
}

func (k *checking) report(d device, cases []witness.Case, runner caseRunner) int {
	r := &report{Device: d}
	fmt.Fprintln(k.text(), d)
	for _, name := range witness.Families {
		if k.selection.Family != "" && k.selection.Family != name {
			continue
		}
		if name == witness.FamilyGroup && k.noGroups != nil {
			fmt.Fprintf(k.stderr, "NOT RUN  %s: %v\n", name, k.noGroups)
			continue
		}
		f := k.runFamily(name, cases, runner)
		if len(f.Cases) > 0 {
			r.Families = append(r.Families, f)
			fmt.Fprintln(k.text(), f)
		}
		if k.failFast && f.Status == witness.Fail {
			break
		}
	}
	if len(r.Families) == 0 {
		fmt.Fprintln(k.stderr, "SKIP: no case that suits this device matches -run")
		return exitSkip
	}
	return k.conclude(r, k.text())
}

func (k *checking) runFamily(name string, cases []witness.Case, runner caseRunner) *family {
	f, start := &family{Name: name, Status: witness.Pass}, time.Now()
	add := func(result witness.Result) {
		f.add(result)
		if k.tsv {
			printTSV(k.stdout, result)
		} else if k.verbose || result.Status != witness.Pass && f.notPassed <= failuresShown {
			printCase(k.text(), result)
		}
	}
	var first, rest []int // most faults fail a quick case, so those run first
	for i, c := range cases {
		if c.Family == name && c.Quick() {
			first = append(first, i)
		} else if c.Family == name {
			rest = append(rest, i)
		}
	}
	for result := range runner.Run(append(first, rest...)) {
		if add(result); k.failFast && result.Status == witness.Fail {
			break
		}
	}
	if len(f.Cases) == 0 && k.selection.Run == nil {
		add(witness.Result{Status: witness.Skip, Family: name, Name: name, Detail: "the family has no case for this device"})
	}
	f.seconds = time.Since(start).Seconds()
	return f
}

// checkIdle passes if every case fails.
func (k *checking) checkIdle() int {
	target, err := witness.IdleTarget()
	if err != nil {
		fmt.Fprintln(k.stderr, "FAIL:", err)
		return exitFail
	}
	k.selection.Quick = true
	ran, failed := 0, 0
	for result := range target.Run(k.selection) {
		if ran++; result.Status == witness.Fail {
			failed++
		} else {
			fmt.Fprintln(k.text(), result.Name, "does not notice that its ops did nothing")
		}
		if k.tsv {
			printTSV(k.stdout, result)
		}
	}
	fmt.Fprintf(k.text(), "%d of %d cases fail when their ops do nothing\n", failed, ran)
	if ran == 0 || failed < ran {
		return exitFail
	}
	return exitPass
}

func (c *command) conclude(r *report, text io.Writer) int {
	r.Verdict = witness.Pass
	for _, f := range r.Families {
		r.Verdict = worse(r.Verdict, f.Status)
	}
	fmt.Fprintf(text, "%s on %v\n", r.Verdict, r.Device)
	if c.json && !c.printJSON(r) {
		return exitFail
	}
	return map[witness.Status]int{witness.Pass: exitPass, witness.Fail: exitFail, witness.Skip: exitSkip}[r.Verdict]
}

func (c *command) printJSON(value any) bool {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	if err != nil {
		fmt.Fprintln(c.stderr, "witness:", err)
	}
	return err == nil
}

func printTSV(w io.Writer, r witness.Result) {
	fmt.Fprintf(w, "%s\t%s\t%s\t%.3g\t%g\t%s\n", r.Status, r.Family, r.Name, r.Error, r.Floor, r.Detail)
}

func printCase(w io.Writer, r witness.Result) {
	fmt.Fprintf(w, "  %s  error %-8.2g floor %-7g %5.2fs  %s\n", r.Status, r.Error, r.Floor, r.Seconds, r.Name)
	if r.Detail != "" {
		fmt.Fprintf(w, "        %s\n", r.Detail)
	}
}

type report struct {
	Verdict  witness.Status `json:"verdict"`
	Device   device         `json:"device"`
	Families []*family      `json:"families"`
}

// family sums up its cases. Error and Floor are those of the case that came nearest to its floor.
type family struct {
	Name   string           `json:"name"`
	Status witness.Status   `json:"status"`
	Error  float64          `json:"error"`
	Floor  float64          `json:"floor"`
	Cases  []witness.Result `json:"cases"`

	notPassed int
	seconds   float64
}

func (f *family) add(r witness.Result) {
	if r.Error*f.Floor > f.Error*r.Floor || f.Error == 0 && (r.Error > 0 || r.Floor > f.Floor) {
		f.Error, f.Floor = r.Error, r.Floor
	}
	if r.Status != witness.Pass {
		f.notPassed++
	}
	f.Cases, f.Status = append(f.Cases, r), worse(f.Status, r.Status)
}

func (f *family) String() string {
	return fmt.Sprintf("%s  %-17s error %-8.2g floor %-7g %d of %d cases passed in %.1fs",
		f.Status, f.Name, f.Error, f.Floor, len(f.Cases)-f.notPassed, len(f.Cases), f.seconds)
}

func worse(a, b witness.Status) witness.Status {
	if a == witness.Fail || b == witness.Pass {
		return a
	}
	return b
}
