package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/cuda"
)

const budgetFile = "cuda/spill-budget.txt"

// allowance is a line of the budget: the bytes that one kernel may spill on one target.
type allowance struct {
	line           int
	target, kernel string
	bytes          int
}

// budgeted reports whether the budget speaks for a target. It does for the machine code of the release set.
func budgeted(t target) bool {
	release, _ := parseTargets(releaseTargets) // a constant
	return !t.isPTX() && slices.Contains(release, t)
}

func parseBudget(text string) ([]allowance, error) {
	var budget []allowance
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		where := fmt.Sprintf("%s:%d", budgetFile, i+1)
		if len(fields) < 3 {
			return nil, fmt.Errorf("%s: want a target, a number of bytes and a kernel", where)
		}
		bytes, err := strconv.Atoi(fields[1])
		a := allowance{line: i + 1, target: fields[0], kernel: strings.Join(fields[2:], " "), bytes: bytes}
		switch {
		case !budgeted(target(a.target)):
			return nil, fmt.Errorf("%s: %s is not machine code of the release set, as `cudabuild registers` spells it", where, a.target)
		case err != nil || bytes <= 0:
			return nil, fmt.Errorf("%s: %q is not a positive number of bytes", where, fields[1])
		case allowed(budget, a.target, a.kernel) > 0:
			return nil, fmt.Errorf("%s: %s on %s is listed twice", where, a.kernel, a.target)
		}
		budget = append(budget, a)
	}
	return budget, nil
}

func allowed(budget []allowance, target, kernel string) int {
	for _, a := range budget {
		if a.target == target && a.kernel == kernel {
			return a.bytes
		}
	}
	return 0
}

// verifySpills holds the library to the budget, wherever the budget's figures apply.
func verifySpills(h host, lib *library) (string, error) {
	if pinned := strings.TrimSpace(pinnedVersion); lib.plan.kit.version != pinned {
		return fmt.Sprintf("SKIP: the spill budget is for nvcc %s, and this is %s", pinned, lib.plan.kit.version), nil
	}
	flags := strings.Fields(h.getenv("NVCC_PREPEND_FLAGS") + " " + h.getenv("NVCC_APPEND_FLAGS"))
	if slices.Contains(flags, "-G") || slices.Contains(flags, "--device-debug") {
		return "SKIP: the spill budget is for optimised code, and this is a debug build", nil
	}
	text, err := fs.ReadFile(cuda.Sources(), strings.TrimPrefix(budgetFile, "cuda/"))
	if err != nil {
		return "", err
	}
	budget, err := parseBudget(string(text))
	if err != nil {
		return "", err
	}
	kernels, err := lib.kernels()
	if err != nil {
		return "", err
	}
	var report []string
	var checked []target
	for _, t := range lib.plan.targets {
		if budgeted(t) {
			checked = append(checked, t)
		} else if !t.isPTX() {
			report = append(report, fmt.Sprintf("SKIP: %s has no spill budget", t))
		}
	}
	if len(checked) == 0 {
		return strings.Join(append(report, "SKIP: no target of this build has a spill budget"), "\n"), nil
	}
	report = append(report, fmt.Sprintf("every kernel is within its spill budget on %v", checked))
	return strings.Join(report, "\n"), checkBudget(budget, kernels, checked)
}

// checkBudget lists every kernel that spills more than it may, and every line that allows more than is needed.
func checkBudget(budget []allowance, kernels []kernelUsage, targets []target) error {
	var problems []error
	spilled := map[target]map[string]int{} // several units may hold a kernel of one name; the worst counts
	for _, t := range targets {
		spilled[t] = map[string]int{}
		for _, k := range kernels {
			if k.target != string(t) {
				continue
			}
			spilled[t][k.name] = max(spilled[t][k.name], k.spilled)
			if most := allowed(budget, k.target, k.name); k.spilled > most {
				problems = append(problems, fmt.Errorf("%s spills %d bytes on %s, and its budget in %s is %d", k.name, k.spilled, t, budgetFile, most))
			}
		}
		if len(spilled[t]) == 0 {
			return fmt.Errorf("ptxas reported no kernel for %s, so the spills are unknown", t)
		}
	}
	for _, a := range budget {
		ofTarget, built := spilled[target(a.target)]
		bytes, found := ofTarget[a.kernel]
		switch {
		case built && !found, !slices.ContainsFunc(kernels, func(k kernelUsage) bool { return k.name == a.kernel }):
			problems = append(problems, fmt.Errorf("%s:%d: there is no kernel %s on %s: remove the line", budgetFile, a.line, a.kernel, a.target))
		case built && farAbove(a.bytes, bytes):
			problems = append(problems, fmt.Errorf("%s:%d: %s spills %d bytes on %s, far below its budget of %d: lower it, or remove the line",
				budgetFile, a.line, a.kernel, bytes, a.target, a.bytes))
		}
	}
	return errors.Join(problems...)
}

// farAbove leaves room for the few registers that an unrelated edit moves: a quarter, or 16 bytes.
func farAbove(budget, spilled int) bool { return budget-spilled > max(16, spilled/4) }
