package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// kernelUsage is what ptxas says of one kernel on one target. Sizes are bytes.
type kernelUsage struct {
	name, target                      string
	registers, shared, stack, spilled int
}

var (
	entryLine     = regexp.MustCompile(`Compiling entry function '([^']+)' for '([^']+)'`)
	registerCount = regexp.MustCompile(`Used (\d+) registers`)
	sharedBytes   = regexp.MustCompile(`(\d+) bytes smem`)
	stackBytes    = regexp.MustCompile(`(\d+) bytes stack frame`)
	spilledBytes  = regexp.MustCompile(`(\d+) bytes spill stores`)
)

func parseUsage(output string) []kernelUsage {
	var kernels []kernelUsage
	for line := range strings.Lines(output) {
		if match := entryLine.FindStringSubmatch(line); match != nil {
			kernels = append(kernels, kernelUsage{name: demangle(match[1]), target: match[2]})
		}
		if len(kernels) == 0 {
			continue
		}
		// Figures add up, since a function that was not inlined is listed after the kernel that calls it.
		k := &kernels[len(kernels)-1]
		k.registers += numberIn(line, registerCount)
		k.shared += numberIn(line, sharedBytes)
		k.stack += numberIn(line, stackBytes)
		k.spilled += numberIn(line, spilledBytes)
	}
	return kernels
}

func numberIn(line string, pattern *regexp.Regexp) int {
	match := pattern.FindStringSubmatch(line)
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(match[1]) // the pattern admits only digits
	return n
}

// withoutStatistics leaves the warnings and errors of a compiler's output. ptxas files the loss of wgmma pipelining
// under "info", but it is a warning.
func withoutStatistics(output string) string {
	var kept strings.Builder
	for line := range strings.Lines(output) {
		statistic := strings.HasPrefix(line, "ptxas info") || stackBytes.MatchString(line)
		if !statistic || strings.Contains(line, "Performance Loss") {
			kept.WriteString(line)
		}
	}
	return strings.TrimSpace(kept.String())
}

func spillSummary(kernels []kernelUsage) string {
	if len(kernels) == 0 {
		return ""
	}
	spilling := slices.DeleteFunc(slices.Clone(kernels), func(k kernelUsage) bool { return k.spilled == 0 })
	slices.SortStableFunc(spilling, func(a, b kernelUsage) int { return b.spilled - a.spilled })
	summary := fmt.Sprintf("; %d of %d kernels spill registers", len(spilling), len(kernels))
	const most = 10
	for _, k := range spilling[:min(most, len(spilling))] {
		summary += fmt.Sprintf("\n  %5d bytes  %-7s %s", k.spilled, k.target, k.name)
	}
	if len(spilling) > most {
		summary += "\n  `cudabuild registers` lists them all"
	}
	return summary
}

// kernels returns what ptxas said while it compiled the library.
func (lib *library) kernels() ([]kernelUsage, error) {
	var kernels []kernelUsage
	for _, object := range lib.objects {
		output, err := os.ReadFile(filepath.Join(filepath.Dir(object), logName))
		if err != nil {
			return nil, err
		}
		kernels = append(kernels, parseUsage(string(output))...)
	}
	return kernels, nil
}

func printRegisters(lib *library, out io.Writer) error {
	if len(lib.plan.targets) == 0 {
		return errors.New("the emulator has no registers to report")
	}
	kernels, err := lib.kernels()
	if err != nil {
		return err
	}
	rows := []string{"target   registers  shared   stack spilled  kernel"}
	for _, k := range kernels {
		rows = append(rows, fmt.Sprintf("%-8s %9d %7d %7d %7d  %s", k.target, k.registers, k.shared, k.stack, k.spilled, k.name))
	}
	return printLine(out, strings.Join(rows, "\n"))
}
