//go:build unix

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/rig"
)

// inspectEvidence applies the rules on the receipt, the floors, the witnesses and the spills.
func inspectEvidence(w *workspace) *result {
	r := &result{}
	receipt, err := w.receipt()
	r.require(err == nil, "the receipt cannot be read", "")
	w.requireGenuine(r, receipt)
	w.requireEveryCase(r, receipt)
	w.requireTightFloors(r, receipt)
	w.requireWitnessesCanFail(r)
	w.requireSpillsInBudget(r)
	return r
}

func measurementOf(r *rig.Receipt, witness string) *rig.Measurement {
	return &r.Witnesses[slices.IndexFunc(r.Witnesses, func(m rig.Measurement) bool { return m.Name == witness })]
}

func TestAReceiptMustAgreeWithTheTree(t *testing.T) {
	w := checkout(t)
	honest := w.read(receiptFile)
	for _, c := range []struct {
		says   string
		change func(*rig.Receipt)
	}{
		{"", func(*rig.Receipt) {}},
		{"other kernels", func(r *rig.Receipt) { r.SourceHash = "0123" }},
		{"verdict", func(r *rig.Receipt) { r.Verdict = "SKIP" }},
		{"no GPU", func(r *rig.Receipt) { r.Card = "cpuref" }},
		{"no GPU", func(r *rig.Receipt) { r.Card = "NVIDIA H100 (emulated)" }},
		{"for a driver", func(r *rig.Receipt) { r.Driver = "" }},
		{"for a date", func(r *rig.Receipt) { r.Date = "today" }},
		{"no pass for matmul-decode", func(r *rig.Receipt) { r.Checks[0].Status = "SKIP" }},
		{"no measurement", func(r *rig.Receipt) { r.Checks[0].Error = nil }},
		{"error above its floor", func(r *rig.Receipt) { *r.Checks[0].Error = 1 }},
		{"worse case than the worst", func(r *rig.Receipt) { *r.Checks[0].Error /= 2 }},
		{"no witness's", func(r *rig.Receipt) { *r.Checks[0].Floor /= 2 }},
		{"which the tree does not have", func(r *rig.Receipt) { r.Checks[0].Detail = "decode/gone" }},
		{"has 0 cases for matmul-decode,", func(r *rig.Receipt) { r.Checks[0].Cases = 0 }},
		{"cases for matmul-decode,", func(r *rig.Receipt) { r.Checks[0].Cases++ }},
		{"has 0 cases for matmul-decode,", func(r *rig.Receipt) { r.Checks = r.Checks[1:] }},
		{"has 0 cases for racecheck", func(r *rig.Receipt) { r.Checks = r.Checks[:len(r.Checks)-1] }},
		{"no compute-sanitizer", func(r *rig.Receipt) { r.SanitizerInstalled = false }},
		{"no NCCL", func(r *rig.Receipt) { r.NCCLInstalled = false }},
		{"does not list the witnesses", func(r *rig.Receipt) { r.Witnesses = nil }},
		{"has 2 cases for elementwise/add", func(r *rig.Receipt) { measurementOf(r, "add").Cases++ }},
		{"for elementwise/gone, and the tree 0", func(r *rig.Receipt) { measurementOf(r, "add").Name = "gone" }},
		{"has 0 cases for elementwise/add", func(r *rig.Receipt) { measurementOf(r, "add").Name = "gone" }},
		{"rmsnorm declares the floors", func(r *rig.Receipt) { measurementOf(r, "rmsnorm").Floor /= 2 }},
		{"of rmsnorm is below", func(r *rig.Receipt) { *measurementOf(r, "rmsnorm").Error = 1 }},
		{"of rmsnorm is below", func(r *rig.Receipt) { measurementOf(r, "rmsnorm").Error = nil }},
	} {
		var receipt rig.Receipt
		if err := json.Unmarshal([]byte(honest), &receipt); err != nil {
			t.Fatal(err)
		}
		c.change(&receipt)
		text, err := json.Marshal(receipt)
		if err != nil {
			t.Fatal(err)
		}
		write(receiptFile, string(text)).apply(t, w)
		requireDebt(t, inspectEvidence(w), c.says)
	}
}

func TestWhatMakesAReceiptStale(t *testing.T) {
	for file, says := range map[string]string{
		"cuda/kernels/new.cuh": "other kernels", witnessFolder + "/new.go": "other kernels", witnessFolder + "/new_test.go": "",
	} {
		w := checkout(t)
		write(file, "package witness\n").apply(t, w)
		requireDebt(t, inspectEvidence(w), says)
	}
}

// rmsnormFloors replaces the entry of one float32 witness.
func rmsnormFloors(value string) edit {
	return edit{floorsFile, `"rmsnorm":`, `"rmsnorm": ` + value + `, //`}
}

func TestRotIsDebtThoughTheHashIsForged(t *testing.T) {
	renewed := func(floor string) edit {
		const entry = `"name":"rmsnorm","cases":1,"error":1e-7,"floor":`
		return edit{receiptFile, entry + "0.00001", entry + floor}
	}
	for name, c := range map[string]struct {
		says  string
		edits []edit
	}{
		"a float32 floor":        {"", []edit{rmsnormFloors("{CPU: 1e-5, CUDA: 2e-5}"), renewed("2e-5")}},
		"a loosened floor":       {"rmsnorm declares the floors [2e-05]", []edit{rmsnormFloors("{CPU: 1e-5, CUDA: 2e-5}")}},
		"a floor with no case":   {"rmsnorm declares the floors", []edit{rmsnormFloors("{CPU: 1e-5, CUDA: 1e-5, CUDABF16: 0.01}")}},
		"a computed floor":       {"cannot be read", []edit{rmsnormFloors("{CPU: 1e-5, CUDA: slack()}")}},
		"a floor by position":    {"cannot be read", []edit{rmsnormFloors("{1e-5, 0, 1e-3, 0}")}},
		"loosened, then renewed": {"0.0001 of rmsnorm is far above", []edit{rmsnormFloors("{CPU: 1e-5, CUDA: 1e-4}"), renewed("1e-4")}},
		"loosened on the CPU": {"far above its worst error on the CPU", []edit{
			rmsnormFloors("{CPU: 1e-4, CUDA: 1e-5}"), {onCPU, "rmsnorm/a\t1e-07\t1e-05", "rmsnorm/a\t1e-07\t0.0001"},
		}},
		"a failure on the CPU": {"does not pass rmsnorm/a", []edit{{onCPU, "PASS\telementwise\trmsnorm", "FAIL\telementwise\trmsnorm"}}},
		"a garbled runner":     {"not the line of a case", []edit{{onCPU, "", "all is well\n"}}},
		"a case is dropped":    {"1 cases for elementwise/add, and the tree 0", []edit{{forGPU, "elementwise\tadd/a\n", ""}}},

		"a pass with no op": {"gate does not fail", []edit{{whenIdle, "FAIL\telementwise\tgate/", "PASS\telementwise\tgate/"}}},
		"a skip with no op": {"gate does not fail", []edit{{whenIdle, "FAIL\telementwise\tgate/", "SKIP\telementwise\tgate/"}}},
		"never without it":  {"gate is never tried", []edit{{whenIdle, "\tgate/", "\tadd/"}}},
		"no idle run":       {"runs no case", []edit{{whenIdle, "", "exit 1: no such flag"}}},
		"its own oracle":    {"with itself, at " + witnessFolder, []edit{{witnessFolder, `t.compare("x", x.floats(), want`, `t.compare("x", want, want`}}},

		"a spill":             {"attend spills 900 bytes", []edit{{verified, "", "exit 1: attend spills 900 bytes"}}},
		"verify ignores them": {"does not check the spill budget", []edit{{verified, "", "cuobjdump lists [sm_90a]\n"}}},
		"a boundless budget":  {"bounds nothing", []edit{{budgetFile, "", "sm_80 4096 attend\n"}, {toolkit, "", "exit 1: none"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := checkout(t)
			for _, e := range c.edits {
				e.apply(t, w)
			}
			forgeHash(t, w)
			requireDebt(t, inspectEvidence(w), c.says)
		})
	}
}

func TestUnmeasuredSpillsAreAdvisory(t *testing.T) {
	for _, e := range []edit{{toolkit, "", "exit 1: no CUDA toolkit found"}, {verified, "", "SKIP: the spill budget is for nvcc 13.0.88"}} {
		w := checkout(t)
		e.apply(t, w)
		r := &result{}
		w.requireSpillsInBudget(r)
		if len(r.Defects) > 0 || !slices.Equal(r.Advisories, []string{spillsUnmeasured}) {
			t.Errorf("%v: got %+v", e, r)
		}
	}
}

// The other tests use stand-ins. This one shows that the rules find the same faults with the real runner.
func TestTheRealRunnerShowsRot(t *testing.T) {
	needTools(t)
	w, r := realCheckout(t), &result{}
	rmsnormFloors("{CPU: 1e-3, CUDA: 1e-5}").apply(t, w)
	edit{witnessFolder, `t.compare("x", x.floats(), want`, `t.compare("x", want[:], want`}.apply(t, w)
	w.requireWitnessesCanFail(r)
	w.requireTightFloors(r, rig.Receipt{})
	requireDebt(t, r, "the witness rotate does not fail with its op skipped")
	requireDebt(t, r, "0.001 of rmsnorm is far above its worst error on the CPU")
	for _, d := range r.Defects {
		if strings.Contains(d.Problem, "argmax") {
			t.Errorf("a sound witness has debt: %s", d.Problem)
		}
	}
}

// The guide's walk-through ends in this state, and tools/doccheck reads the fixes.
func TestANewWitnessOwesOnlyAReceipt(t *testing.T) {
	w := checkout(t)
	edit{receiptFile, `"name":"rmsnorm"`, `"name":"older"`}.apply(t, w)
	r := inspectEvidence(w)
	requireDebt(t, r, "rmsnorm declares the floors")
	for _, d := range r.Defects {
		if !strings.Contains(d.Fix, "make cuda-accept") {
			t.Errorf("%s: the fix is %q", d.Problem, d.Fix)
		}
	}
}
