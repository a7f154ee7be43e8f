package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// caseResult is a line of the witness runner's -tsv.
type caseResult struct {
	status, name string
	error, floor float64
}

// witnessOf returns the first part of a name such as "rotate/rows=1@sm_80".
func witnessOf(caseName string) string {
	name, _, _ := strings.Cut(caseName, "/")
	return name
}

// runCases runs the copy's witnesses. A case that fails is a result and an error too.
func (w *workspace) runCases(args ...string) ([]caseResult, error) {
	output, runErr := w.runWitness(append(args, "-tsv")...)
	var cases []caseResult
	for line := range strings.Lines(output) {
		fields := strings.Split(line, "\t")
		if len(fields) < 6 {
			return nil, fmt.Errorf("%q is not the line of a case", line)
		}
		measured, err := strconv.ParseFloat(fields[3], 64)
		floor, floorErr := strconv.ParseFloat(fields[4], 64)
		if err != nil || floorErr != nil {
			return nil, fmt.Errorf("%q has no error or no floor", line)
		}
		cases = append(cases, caseResult{fields[0], fields[2], measured, floor})
	}
	return cases, runErr
}

func casesOf(cases []caseResult, witness string) []caseResult {
	return slices.DeleteFunc(slices.Clone(cases), func(c caseResult) bool { return witnessOf(c.name) != witness })
}

// someOf names the first of the cases, and counts the rest.
func someOf(cases []caseResult) string {
	switch len(cases) {
	case 0:
		return "no case"
	case 1:
		return cases[0].name
	}
	return fmt.Sprintf("%s and %d more", cases[0].name, len(cases)-1)
}

// gpuCase is a case that acceptance runs on a real GPU.
type gpuCase struct{ family, name string }

func (w *workspace) listGPUCases(args ...string) ([]gpuCase, error) {
	output, err := w.runWitness(append(args, "-list-gpu")...)
	var cases []gpuCase
	for line := range strings.Lines(output) {
		family, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		cases = append(cases, gpuCase{family, name})
	}
	return cases, err
}
