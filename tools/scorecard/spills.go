package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	budgetFile = "cuda/spill-budget.txt"
	// vacuousBudget is the size of a thread's 255 registers. A budget of that much bounds nothing.
	vacuousBudget = 255 * 4

	spillsUnmeasured = "spills were not measured, since the pinned CUDA toolkit is not installed"
)

// toolkitEnvironment lets the copy's builder find the caller's toolkit and cached objects. It builds for sm_90 alone,
// unless the caller asks for the release set: that is free after `make cuda-build`.
func toolkitEnvironment() []string {
	arch := "90"
	if os.Getenv("WEFT_CUDA_ARCH") == "release" {
		arch = "release"
	}
	return append(inherited("WEFT_CACHE", "WEFT_CUDA_HOME", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "ProgramFiles", "ProgramFiles(x86)",
		"CC", "CXX", "AR"), "WEFT_CUDA_ARCH="+arch)
}

// requireSpillsInBudget compiles the kernels, since nothing else shows what they spill. The builder's verify refuses both
// a kernel above its budget and a budget far above its kernel.
func (w *workspace) requireSpillsInBudget(r *result) {
	r.require(len(w.match(budgetFile)) > 0, budgetFile+" is not committed", "restore it")
	for line := range strings.Lines(w.read(budgetFile)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 2 {
			bytes, err := strconv.Atoi(fields[1])
			if err != nil || bytes >= vacuousBudget {
				r.require(false, fmt.Sprintf("%s bounds nothing with `%s`", budgetFile, strings.Join(fields, " ")), "mend the kernel, and restore the budget")
			}
		}
	}

	if _, err := w.runBuilder("toolkit"); err != nil && !errors.Is(err, errNoProgram) {
		r.advise(spillsUnmeasured)
		return
	}
	notice := time.AfterFunc(15*time.Second, func() { log.Print("compiling the kernels to measure their spills; this can take minutes") })
	report, err := w.runBuilder("verify")
	notice.Stop()
	switch {
	case err != nil:
		r.require(false, fmt.Sprint("`cudabuild verify` fails: ", err), "mend the kernel or its budget; `make cuda-registers` has the figures")
	case strings.Contains(report, "SKIP: the spill budget is for nvcc"):
		r.advise(spillsUnmeasured)
	default:
		r.require(strings.Contains(report, "within its spill budget"), "`cudabuild verify` does not check the spill budget", "restore that check")
	}
}

// withSpillsMeasured returns the report as a machine with the toolkit, or without it, would give it for a tree whose
// spills are within budget.
func (r *report) withSpillsMeasured(measured bool) *report {
	other := *r
	other.KPIs = slices.Clone(r.KPIs)
	for i, k := range other.KPIs {
		advisories := slices.DeleteFunc(slices.Clone(k.Advisories), func(text string) bool { return text == spillsUnmeasured })
		if k.KPI == "build_portable" && !measured {
			advisories = append(advisories, spillsUnmeasured)
		}
		other.KPIs[i].Advisories = advisories
	}
	return &other
}
