package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/rig"
)

const disclaimer = "recorded threshold, not a measured pass"

func witnessCoverage(w *workspace, r *result) {
	r.Detail = "floors and witnesses match one to one, and the receipt counts every case of theirs, under both sanitizers too"
	list := w.witnesses()
	r.require(len(list.floors) > 0, "no floors are recorded", "declare the map floors in "+floorsFile)
	for _, f := range list.floors {
		r.require(slices.ContainsFunc(list.witnesses, func(wit witness) bool { return wit.name == f.name }),
			"the floor "+f.name+" names no witness", "register the witness, or remove the floor")
	}
	for _, wit := range list.witnesses {
		r.require(slices.ContainsFunc(list.floors, func(f floor) bool { return f.name == wit.name }),
			"the witness "+wit.name+" has no floor", "add one to "+floorsFile)
	}
	if receipt, err := w.receipt(); err == nil { // floor_honesty tells of a missing one
		w.requireEveryCase(r, receipt)
	}
}

// accept runs `make cuda-accept` in the tree's own layout, on a pretended node.
func (w *workspace) accept(answers map[string]string) rig.Outcome {
	return orNoRun(rig.Node{Answers: answers}.RunInCheckout(w.root, w.files, false))
}

// orNoRun gives the exit status -1 to a script that could not be run.
func orNoRun(outcome rig.Outcome, err error) rig.Outcome {
	if err != nil {
		outcome.Exit = -1
	}
	return outcome
}

func passed(outcome rig.Outcome) bool {
	return outcome.Exit == 0 && strings.Count(outcome.Output, "VERDICT: PASS") == 1 &&
		len(outcome.Receipt) > 0 && bytes.Equal(outcome.Committed, outcome.Receipt)
}

func witnessAggregator(w *workspace, r *result) {
	r.Detail = "in this tree's layout and over ssh, against stand-ins, acceptance runs every check and exits 0, 1 and 3 when it should"
	require := func(holds bool, problem string) {
		r.require(holds, "`make cuda-accept` "+problem, "mend "+acceptanceScript+" until `go test ./tools` passes")
	}
	passing := w.acceptance()
	require(passed(passing), "does not give one PASS and renew the receipt when all passes")
	require(passed(orNoRun(rig.Node{}.RunInCheckout(w.root, w.files, true))), "does not do so with HOST=, through a bundle")
	for _, check := range slices.Concat(rig.Checks, sanitizers) {
		require(runsWhole(passing, check) && regexp.MustCompile(`(?m)^PASS +`+check+` `).MatchString(passing.Output),
			"does not run and report the whole of "+check)
	}
	require(regexp.MustCompile(rig.Error+` +`+rig.Floor).MatchString(passing.Output), "does not print the error beside its floor")
	require(tellsOfTheRun(passing.Receipt), "writes no receipt with the source hash, card, driver, nvcc and each witness's error")

	for _, c := range []struct {
		when, name, answer string
		exit               int
	}{
		{"a family fails", "awq", rig.Fails, 1},
		{"a family runs no case", "argmax", "true", 1},
		{"compute-sanitizer finds a race", "racecheck", "exit 9", 1},
		{"the build does not verify", "verify", "exit 1", 1},
		{"a family is skipped", "whole-model", "exit 3", 3},
		{"there is no driver", "nvidia-smi", "exit 9", 3},
		{"there is no GPU", "info", "exit 3", 3},
		{"the device is the emulator", "info", "echo emulated=true", 3},
	} {
		outcome := w.accept(map[string]string{c.name: c.answer})
		require(outcome.Exit == c.exit && string(outcome.Committed) == w.read(receiptFile),
			fmt.Sprintf("does not exit %d and keep the receipt when %s", c.exit, c.when))
	}
}

// runsWhole reports whether acceptance asked the runner for a check, with no flag that narrows it.
func runsWhole(outcome rig.Outcome, check string) bool {
	args, narrowing := outcome.Asked[check], "family"
	if slices.Contains(sanitizers, check) {
		_, args, _ = strings.Cut(args, "/witness ")
		narrowing = "quick"
	}
	flags, rest := parseFlags(strings.Fields(args), "backend", "family")
	return flags["backend"] == "cuda" && flags.only("backend", "tsv", narrowing) && len(rest) == 0
}

// tellsOfTheRun reports whether a receipt holds what a healthy pretended node said.
func tellsOfTheRun(text []byte) bool {
	var receipt rig.Receipt
	return json.Unmarshal(text, &receipt) == nil && receipt.SourceHash == rig.SourceHash &&
		!slices.Contains([]string{receipt.Card, receipt.Driver, receipt.NVCC}, "") &&
		len(receipt.Checks) == len(rig.Checks)+len(sanitizers) && len(receipt.Witnesses) == len(rig.Checks) &&
		!slices.ContainsFunc(receipt.Checks, func(check rig.Check) bool { return flawIn(check, receipt.Witnesses) != "" })
}

func disclaims(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(text), " "), disclaimer)
}

func floorHonesty(w *workspace, r *result) {
	r.Detail = "each floor is a " + disclaimer + ", and is near its measured error; the receipt is a GPU's pass of today's sources"
	const fix = "say there that each floor is a " + disclaimer
	r.require(disclaims(w.witnesses().floorsDoc), "the comment on floors does not say what a floor is", fix)
	r.require(disclaims(withoutComments(w.read(guideFile))), guideFile+" does not say what a floor is", fix)
	r.require(disclaims(w.acceptance().Output), "acceptance does not say what a floor is", fix)

	receipt, err := w.receipt()
	if r.require(err == nil, fmt.Sprintf("%s cannot be read: %v", receiptFile, err), renewReceipt) {
		w.requireGenuine(r, receipt)
	}
	w.requireTightFloors(r, receipt)
}
