//go:build unix

package main

import (
	"cmp"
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
		write(name, text).apply(t, w)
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

// healthyFiles returns what the stand-ins print for a tree with no debt, and the receipt that goes with it. Each floor of
// the tree gets one case.
func healthyFiles(t *testing.T, w *workspace) map[string]string {
	files := map[string]string{
		toolkit:    "/cuda\n",
		verified:   "every kernel is within its spill budget on [sm_90a]\n",
		budgetFile: "sm_90a 24 attend\n",
	}
	list := w.witnesses()
	floors := map[string]floor{}
	for _, f := range list.floors {
		floors[f.name] = f
	}
	var onGPU []rig.Measurement
	for _, wit := range list.witnesses {
		files[whenIdle] += fmt.Sprintf("FAIL\t%s\t%s/a\t1\t0\t\n", wit.family, wit.name)
		for _, floor := range floors[wit.name].cpu {
			files[onCPU] += fmt.Sprintf("PASS\t%s\t%s/a\t%g\t%g\t\n", wit.family, wit.name, errorUnder(floor), floor)
		}
		gpuFloors := floors[wit.name].cuda
		if gpuFloors == nil {
			gpuFloors = []float64{0} // the witness must be exact
		}
		for _, floor := range gpuFloors {
			files[forGPU] += wit.family + "\t" + wit.name + "/a\n"
			onGPU = append(onGPU, rig.Measurement{Family: wit.family, Name: wit.name, Cases: 1, Error: new(errorUnder(floor)), Floor: floor})
		}
	}
	files[receiptFile] = healthyReceipt(t, w, onGPU)
	return files
}

// errorUnder returns an error for which the floor is neither too tight nor too loose.
func errorUnder(floor float64) float64 {
	if floor <= float32Floor {
		return min(floor, 1e-7)
	}
	return floor / 4
}

func healthyReceipt(t *testing.T, w *workspace, measurements []rig.Measurement) string {
	hash, err := w.receiptHash()
	if err != nil {
		t.Fatal(err)
	}
	receipt := rig.Receipt{
		Verdict:            "PASS",
		Date:               "2001-02-03",
		SourceHash:         hash,
		Card:               "NVIDIA H100",
		Driver:             "580.1.2",
		NVCC:               strings.TrimSpace(w.read(pinFile)),
		SanitizerInstalled: true,
		NCCLInstalled:      true,
		Witnesses:          measurements,
	}
	for _, family := range rig.Checks {
		own := filter(measurements, func(m rig.Measurement) bool { return m.Family == family })
		worst := slices.MaxFunc(own, func(a, b rig.Measurement) int {
			return cmp.Compare(nearness(*a.Error, a.Floor), nearness(*b.Error, b.Floor))
		})
		receipt.Checks = append(receipt.Checks, rig.Check{
			Name:   family,
			Status: "PASS",
			Cases:  len(own),
			Error:  worst.Error,
			Floor:  &worst.Floor,
			Detail: worst.Name + "/a",
		})
	}
	for _, tool := range sanitizers {
		receipt.Checks = append(receipt.Checks, rig.Check{Name: tool, Status: "PASS", Cases: len(measurements)})
	}
	text, err := json.Marshal(receipt)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var hashField = regexp.MustCompile(`"source_hash":"\w*"`)

// forgeHash makes the receipt claim the edited tree, so that a defect is not found merely by its being stale.
func forgeHash(t *testing.T, w *workspace) {
	hash, err := w.receiptHash()
	if err != nil {
		t.Fatal(err)
	}
	forged := hashField.ReplaceAllString(w.read(receiptFile), `"source_hash":"`+hash+`"`)
	write(receiptFile, forged).apply(t, w)
}

// edit replaces old in each file that the pattern matches and that holds it. With no old, it writes the whole file.
type edit struct{ pattern, old, replacement string }

// write is the edit that gives a file a whole new text.
func write(name, text string) edit { return edit{pattern: name, replacement: text} }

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

// requireDebt fails the test unless some defect's problem contains says. If says is empty, there must be no defect.
func requireDebt(t *testing.T, r *result, says string) {
	t.Helper()
	found := slices.ContainsFunc(r.Defects, func(d defect) bool { return strings.Contains(d.Problem, says) })
	if found != (says != "") {
		t.Errorf("the defects are %q; want %q", r.Defects, says)
	}
}
