package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/weft/weft/internal/witness"
)

// failuresShown bounds the failures printed for a family without -v: one fault often fails them all.
const failuresShown = 12

func (c *command) check(args []string) int {
	flags := c.flags("witness")
	flags.BoolVar(&c.list, "list", false, "print the families")
	flags.BoolVar(&c.selection.Quick, "quick", false, "only the subset for compute-sanitizer")
	flags.BoolVar(&c.selection.Large, "large", false, "real model shapes too, even without a real GPU")
	info := flags.Bool("info", false, "describe the device, as key=value lines")
	verbose := flags.Bool("v", false, "print every case")
	tsv := flags.Bool("tsv", false, "print a line a case: status, family, name, error, floor and detail, between tabs")
	if !c.parse(flags, args) {
		return exitUsage
	}
	if c.list {
		fmt.Fprintln(c.stdout, strings.Join(witness.Families, "\n"))
		return exitPass
	}
	targets, status := c.open()
	if targets == nil {
		return status
	}
	r := &report{Device: describe(targets[0])}
	if d := r.Device; *info {
		fmt.Fprintf(c.stdout, "backend=%s\ndevice=%s\nemulated=%t\ndriver=%s\ncompiler=%s\nsource_hash=%s\n",
			d.Backend, d.Name, d.Emulated, d.Driver, d.Compiler, d.SourceHash)
		return exitPass
	}

	text := c.stdout
	if c.json || *tsv {
		text = io.Discard
	}
	fmt.Fprintln(text, r.Device)
	for _, name := range witness.Families {
		if c.selection.Family != "" && c.selection.Family != name {
			continue
		}
		f := c.runFamily(name, targets, func(result witness.Result, notPassed int) {
			if *tsv {
				printTSV(c.stdout, result)
			} else if *verbose || result.Status != witness.Pass && notPassed <= failuresShown {
				printCase(text, result)
			}
		})
		if len(f.Cases) > 0 {
			r.Families = append(r.Families, f)
			fmt.Fprintln(text, f)
		}
	}
	if len(r.Families) == 0 {
		fmt.Fprintln(c.stderr, "SKIP: no case that suits this device matches -run")
		return exitSkip
	}
	return c.conclude(r, text)
}

func (c *command) runFamily(name string, targets []*witness.Target, each func(result witness.Result, notPassed int)) *family {
	f, selection := &family{Name: name, Status: witness.Pass}, c.selection
	selection.Family = name
	add := func(result witness.Result) {
		f.add(result)
		each(result, f.notPassed)
	}
	for _, target := range targets {
		for result := range target.Run(selection) {
			add(result)
		}
	}
	if len(f.Cases) == 0 && selection.Run == nil {
		add(witness.Result{Status: witness.Skip, Family: name, Name: name, Detail: "the family has no case for this device"})
	}
	return f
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
	f.Cases, f.Status, f.seconds = append(f.Cases, r), worse(f.Status, r.Status), f.seconds+r.Seconds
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
