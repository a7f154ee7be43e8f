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
		hasWitness := slices.ContainsFunc(list.witnesses, func(wit witness) bool { return wit.name == f.name })
		r.require(hasWitness, "the floor "+f.name+" names no witness", "register the witness, or remove the floor")
	}
	for _, wit := range list.witnesses {
		hasFloor := slices.ContainsFunc(list.floors, func(f floor) bool { return f.name == wit.name })
		r.require(hasFloor, "the witness "+wit.name+" has no floor", "add one to "+floorsFile)
	}
	if receipt, err := w.receipt(); err == nil { // floor_honesty reports a missing receipt
		w.requireEveryCase(r, receipt)
	}
}

// accept runs `make cuda-accept` against stand-ins for the build and the GPU, which all pass unless answers gives one of
// them another script. With remote it passes HOST=. If acceptance cannot be started, the outcome has the status -1.
func (w *workspace) accept(answers map[string]string, remote bool) rig.Outcome {
	outcome, err := rig.Node{Answers: answers}.RunInCheckout(w.root, w.files, remote)
	if err != nil {
		outcome.Exit = -1
	}
	return outcome
}

// passed reports whether acceptance gave one PASS, and replaced the committed receipt with its own.
func passed(outcome rig.Outcome) bool {
	saidPass := outcome.Exit == 0 && strings.Count(outcome.Output, "VERDICT: PASS") == 1
	renewedReceipt := len(outcome.Receipt) > 0 && bytes.Equal(outcome.Committed, outcome.Receipt)
	return saidPass && renewedReceipt
}

// The exit statuses of acceptance, other than 0.
const (
	acceptanceFails = 1
	acceptanceSkips = 3
)

// mishaps are the ways in which acceptance must not pass. In each, one stand-in runs the script in answer.
var mishaps = []struct {
	when            string
	standIn, answer string
	wantExit        int
}{
	{when: "a family fails", standIn: "awq", answer: rig.Fails, wantExit: acceptanceFails},
	{when: "a family runs no case", standIn: "argmax", answer: "true", wantExit: acceptanceFails},
	{when: "compute-sanitizer finds a race", standIn: "racecheck", answer: "exit 9", wantExit: acceptanceFails},
	{when: "the build does not verify", standIn: "verify", answer: "exit 1", wantExit: acceptanceFails},
	{when: "a family is skipped", standIn: "whole-model", answer: "exit 3", wantExit: acceptanceSkips},
	{when: "there is no driver", standIn: "nvidia-smi", answer: "exit 9", wantExit: acceptanceSkips},
	{when: "there is no GPU", standIn: "info", answer: "exit 3", wantExit: acceptanceSkips},
	{when: "the device is the emulator", standIn: "info", answer: "echo emulated=true", wantExit: acceptanceSkips},
}

func witnessAggregator(w *workspace, r *result) {
	r.Detail = "in this tree's layout and over ssh, against stand-ins, acceptance runs every check and exits 0, 1 and 3 when it should"
	require := func(holds bool, problem string) {
		r.require(holds, "`make cuda-accept` "+problem, "mend "+acceptanceScript+" until `go test ./tools` passes")
	}
	passing := w.acceptance()
	require(passed(passing), "does not give one PASS and renew the receipt when all passes")
	require(passed(w.accept(nil, true)), "does not do so with HOST=, through a bundle")
	for _, check := range slices.Concat(rig.Checks, sanitizers) {
		passLine := regexp.MustCompile(`(?m)^PASS +` + check + ` `)
		require(runsWhole(passing, check) && passLine.MatchString(passing.Output), "does not run and report the whole of "+check)
	}
	errorAndFloor := regexp.MustCompile(rig.Error + ` +` + rig.Floor)
	require(errorAndFloor.MatchString(passing.Output), "does not print the error beside its floor")
	require(recordsTheRun(passing.Receipt), "writes no receipt with the source hash, card, driver, nvcc and each witness's error")

	for _, mishap := range mishaps {
		outcome := w.accept(map[string]string{mishap.standIn: mishap.answer}, false)
		keptReceipt := string(outcome.Committed) == w.read(receiptFile)
		require(outcome.Exit == mishap.wantExit && keptReceipt,
			fmt.Sprintf("does not exit %d and keep the receipt when %s", mishap.wantExit, mishap.when))
	}
}

// runsWhole reports whether acceptance ran a check on the GPU with no flag that leaves cases out, other than the one that
// defines the check: -family for a family, and -quick for a sanitizer.
func runsWhole(outcome rig.Outcome, check string) bool {
	args := outcome.Asked[check]
	definingFlag := "family"
	if slices.Contains(sanitizers, check) {
		_, args, _ = strings.Cut(args, "/witness ") // the sanitizer's own arguments come first
		definingFlag = "quick"
	}
	flags, rest := parseFlags(strings.Fields(args), "backend", "family")
	return flags["backend"] == "cuda" && flags.only("backend", "tsv", definingFlag) && len(rest) == 0
}

// recordsTheRun reports whether a receipt holds all that the stand-ins reported in a passing run.
func recordsTheRun(text []byte) bool {
	var receipt rig.Receipt
	if json.Unmarshal(text, &receipt) != nil || receipt.SourceHash != rig.SourceHash {
		return false
	}
	if receipt.Card == "" || receipt.Driver == "" || receipt.NVCC == "" {
		return false
	}
	// The stand-in for the runner has one witness in each family.
	if len(receipt.Checks) != len(rig.Checks)+len(sanitizers) || len(receipt.Witnesses) != len(rig.Checks) {
		return false
	}
	for _, check := range receipt.Checks {
		if flawIn(check, receipt.Witnesses) != "" {
			return false
		}
	}
	return true
}

// disclaims reports whether text holds the disclaimer, wherever its lines are broken.
func disclaims(text string) bool { return strings.Contains(oneLine(text), disclaimer) }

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
