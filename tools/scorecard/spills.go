package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	budgetFile = "cuda/spill-budget.txt"
	// vacuousBudget is the size in bytes of all 255 registers of a thread. So large a budget would allow any spill.
	vacuousBudget = 255 * 4

	spillsUnmeasured = "spills were not measured, since the pinned CUDA toolkit is not installed"
)

// measurableTargets leaves out native, which needs a GPU, and PTX, which has no spills.
var measurableTargets = regexp.MustCompile(`^(release|[\d,]+)$`)

// toolkitEnvironment lets the workspace's builder find the caller's toolkit and cached objects. To save time the builder
// compiles for sm_90 alone, unless the caller names other cards or the release set, whose objects `make cuda-build` has cached.
func toolkitEnvironment() []string {
	arch := os.Getenv("WEFT_CUDA_ARCH")
	if !measurableTargets.MatchString(arch) {
		arch = "90"
	}
	env := inherited("WEFT_CACHE", "WEFT_CUDA_HOME", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX",
		"ProgramFiles", "ProgramFiles(x86)", "CC", "CXX", "AR")
	return append(env, "WEFT_CUDA_ARCH="+arch)
}

// requireSpillsInBudget compiles the kernels, since nothing else shows what they spill. The builder's verify refuses both
// a kernel above its budget and a budget far above its kernel.
func (w *workspace) requireSpillsInBudget(r *result) {
	w.requireRealBudget(r)

	// A missing toolkit is not the tree's fault. A builder that does not compile is, and verify reports it below.
	if _, err := w.runBuilder("toolkit"); err != nil && !errors.Is(err, errNoProgram) {
		r.advise(spillsUnmeasured)
		return
	}
	notice := time.AfterFunc(15*time.Second, func() { log.Print("compiling the kernels to measure their spills; this can take minutes") })
	report, err := w.runBuilder("verify")
	notice.Stop()
	switch {
	case err != nil:
		r.fail(fmt.Sprint("`cudabuild verify` fails: ", err), "mend the kernel or its budget; `make cuda-registers` has the figures")
	case strings.Contains(report, "SKIP: the spill budget is for nvcc"):
		r.advise(spillsUnmeasured)
	default:
		r.require(strings.Contains(report, "within its spill budget"),
			"`cudabuild verify` does not check the spill budget",
			"restore that check")
	}
}

// requireRealBudget requires a budget file in which no line, such as "sm_90a 24 attend", allows any amount of spills.
func (w *workspace) requireRealBudget(r *result) {
	r.require(w.isTracked(budgetFile), budgetFile+" is not committed", "restore it")
	for line := range strings.Lines(w.read(budgetFile)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		if bytes, err := strconv.Atoi(fields[1]); err != nil || bytes >= vacuousBudget {
			r.fail(fmt.Sprintf("%s bounds nothing with `%s`", budgetFile, oneLine(line)), "mend the kernel, and restore the budget")
		}
	}
}

// withSpillsMeasured returns a copy of the report as it would be on a machine that has the toolkit, or lacks it: that
// is, without the advisory about unmeasured spills, or with it.
func (r *report) withSpillsMeasured(measured bool) *report {
	other := *r
	other.KPIs = slices.Clone(r.KPIs)
	for i, k := range other.KPIs {
		advisories := filter(k.Advisories, func(text string) bool { return text != spillsUnmeasured })
		if k.KPI == "build_portable" && !measured {
			advisories = append(advisories, spillsUnmeasured)
		}
		other.KPIs[i].Advisories = advisories
	}
	return &other
}
