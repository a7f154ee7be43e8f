//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/tools/internal/rig"
	"github.com/weft/weft/tools/internal/testtree"
)

func needTools(t *testing.T) {
	if os.Getenv("WEFT_TEST_TOOLS") == "" {
		t.Skip("set WEFT_TEST_TOOLS=1 to build and run the copy's own tools")
	}
}

// What the stand-ins for the runner and the builder print. They are files of the copy, so that a test can edit them.
const (
	onCPU    = "stand-ins/cpu"
	whenIdle = "stand-ins/idle"
	forGPU   = "stand-ins/gpu"
	toolkit  = "stand-ins/toolkit"
	verified = "stand-ins/verify"
)

// realCheckout is this repository as git tracks it.
func realCheckout(t *testing.T) *workspace {
	t.Helper()
	testtree.Need(t, "git", "make", "bash")
	if _, err := os.Stat("../../.git"); err != nil {
		t.Skip("not a git checkout")
	}
	w, err := snapshot(".")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.remove)
	return w
}

// checkout is realCheckout with stand-ins for the runner and the builder, and a receipt that agrees with them. So no test
// needs nvcc, or a committed receipt that is current.
func checkout(t *testing.T) *workspace {
	t.Helper()
	w := realCheckout(t)
	w.witnesses = func() *witnessList { return treesWitnesses } // until an edit touches Go
	healthyOnce.Do(func() {
		treesWitnesses = w.readWitnesses()
		healthy = healthyFiles(t, w)
	})
	for name, text := range healthy {
		edit{name, "", text}.apply(t, w)
	}
	answer := func(file string) (string, error) {
		if problem, fails := strings.CutPrefix(w.read(file), "exit 1: "); fails {
			return "", errors.New(problem)
		}
		return w.read(file), nil
	}
	w.runBuilder = func(args ...string) (string, error) { return answer("stand-ins/" + args[0]) }
	w.runWitness = func(args ...string) (string, error) {
		switch {
		case slices.Contains(args, "-idle"):
			return answer(whenIdle)
		case slices.Contains(args, "-list-gpu"):
			return answer(forGPU)
		}
		return answer(onCPU)
	}
	return w
}

var (
	healthyOnce    sync.Once
	healthy        map[string]string
	treesWitnesses *witnessList
)

// healthyFiles gives each floor of the tree one case, whose error is a quarter of it, or less for float32.
func healthyFiles(t *testing.T, w *workspace) map[string]string {
	files := map[string]string{
		toolkit: "/cuda\n", verified: "every kernel is within its spill budget on [sm_90a]\n", budgetFile: "sm_90a 24 attend\n",
	}
	hash, err := w.receiptHash()
	receipt := rig.Receipt{
		Verdict: "PASS", Date: "2001-02-03", SourceHash: hash, Card: "NVIDIA H100", Driver: "580.1.2",
		NVCC: strings.TrimSpace(w.read(pinFile)), SanitizerInstalled: true,
	}
	errorUnder := func(floor float64) float64 {
		if floor <= float32Floor {
			return min(floor, 1e-7)
		}
		return floor / 4
	}
	list, checks := w.witnesses(), map[string]*rig.Check{}
	for _, wit := range list.witnesses {
		f := list.floors[slices.IndexFunc(list.floors, func(f floor) bool { return f.name == wit.name })]
		files[whenIdle] += fmt.Sprintf("FAIL\t%s\t%s/a\t1\t0\t\n", wit.family, wit.name)
		for _, floor := range f.cpu {
			files[onCPU] += fmt.Sprintf("PASS\t%s\t%s/a\t%g\t%g\t\n", wit.family, wit.name, errorUnder(floor), floor)
		}
		if f.cuda == nil {
			f.cuda = []float64{0}
		}
		for _, floor := range f.cuda {
			m := rig.Measurement{Family: wit.family, Name: wit.name, Cases: 1, Error: new(errorUnder(floor)), Floor: floor}
			receipt.Witnesses = append(receipt.Witnesses, m)
			files[forGPU] += wit.family + "\t" + wit.name + "/a\n"
			if checks[m.Family] == nil {
				checks[m.Family] = &rig.Check{Name: m.Family, Status: "PASS"}
			}
			c := checks[m.Family]
			if c.Cases++; c.Cases == 1 || nearness(*m.Error, floor) > nearness(*c.Error, *c.Floor) {
				c.Error, c.Floor, c.Detail = m.Error, &floor, wit.name+"/a"
			}
		}
	}
	for _, family := range rig.Checks {
		receipt.Checks = append(receipt.Checks, *checks[family])
	}
	for _, tool := range sanitizers {
		receipt.Checks = append(receipt.Checks, rig.Check{Name: tool, Status: "PASS", Cases: len(receipt.Witnesses)})
	}
	text, jsonErr := json.Marshal(receipt)
	if err := errors.Join(err, jsonErr); err != nil {
		t.Fatal(err)
	}
	files[receiptFile] = string(text)
	return files
}

var hashField = regexp.MustCompile(`"source_hash":"\w*"`)

// forgeHash makes the receipt claim the edited tree, so that a defect is not found merely by its being stale.
func forgeHash(t *testing.T, w *workspace) {
	hash, err := w.receiptHash()
	if err != nil {
		t.Fatal(err)
	}
	edit{receiptFile, "", hashField.ReplaceAllString(w.read(receiptFile), `"source_hash":"`+hash+`"`)}.apply(t, w)
}

// edit replaces old in each file that the pattern matches and that holds it. With no old, it writes the whole file.
type edit struct{ pattern, old, replacement string }

func (e edit) apply(t *testing.T, w *workspace) {
	t.Helper()
	texts := map[string]string{e.pattern: e.replacement}
	if e.old != "" {
		clear(texts)
		for _, name := range w.match(e.pattern) {
			if text := w.read(name); strings.Contains(text, e.old) {
				texts[name] = strings.ReplaceAll(text, e.old, e.replacement)
			}
		}
	}
	if len(texts) == 0 {
		t.Fatalf("%s has no %q to replace", e.pattern, e.old)
	}
	for name, text := range texts {
		if strings.HasSuffix(name, ".go") {
			w.witnesses = sync.OnceValue(w.readWitnesses)
		}
		w.files = slices.DeleteFunc(w.files, func(file string) bool { return file == name })
		if err := w.add(name, []byte(text), false); err != nil {
			t.Fatal(err)
		}
	}
}

// requireDebt fails the test unless one of the defects says this. With nothing to say, there must be none.
func requireDebt(t *testing.T, r *result, says string) {
	t.Helper()
	found := slices.ContainsFunc(r.Defects, func(d defect) bool { return strings.Contains(d.Problem, says) })
	if found != (says != "") {
		t.Errorf("the defects are %q; want %q", r.Defects, says)
	}
}
