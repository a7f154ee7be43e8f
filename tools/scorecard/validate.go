package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sourcehash"
	"github.com/weft/weft/tools/internal/rig"
)

const (
	floorsFile  = witnessFolder + "/floors.go"
	receiptFile = "cuda/receipt.json"
	disclaimer  = "recorded threshold, not a measured pass"
)

func witnessCoverage(w *workspace, r *result) {
	r.Detail = "every floor names a witness, and every witness has a floor"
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
}

// accept runs the workspace's acceptance script on a pretended node. A script that cannot run has exit -1.
func (w *workspace) accept(answers map[string]string) rig.Outcome {
	outcome, err := rig.Node{Answers: answers}.Run([]byte(w.read(acceptanceScript)))
	if err != nil {
		outcome.Exit = -1
	}
	return outcome
}

func witnessAggregator(w *workspace, r *result) {
	r.Detail = "against stand-ins, the script runs every check and exits 0, 1 and 3 when it should"
	require := func(holds bool, problem string) {
		r.require(holds, acceptanceScript+" "+problem, "mend it until `go test ./tools` passes")
	}
	r.require(w.make("cuda-accept").runs(acceptanceScript), "`make cuda-accept` does not run "+acceptanceScript, "make that its recipe")

	passing := w.accept(nil)
	require(passing.Exit == 0 && strings.Count(passing.Output, "VERDICT: PASS") == 1, "does not give one PASS when all passes")
	for _, check := range append(slices.Clone(rig.Checks), "memcheck", "racecheck") {
		require(slices.Contains(passing.Asked, check) && regexp.MustCompile(`(?m)^PASS +`+check+` `).MatchString(passing.Output),
			"does not run and report "+check)
	}
	require(regexp.MustCompile(rig.Error+` +`+rig.Floor).MatchString(passing.Output), "does not print the error beside its floor")
	var receipt rig.Receipt
	require(json.Unmarshal(passing.Receipt, &receipt) == nil && receipt.SourceHash == rig.SourceHash && flawIn(receipt) == "",
		"writes no receipt with the source hash, card, driver, nvcc and errors")

	for _, c := range []struct {
		when, name, answer string
		exit               int
	}{
		{"a family fails", "awq", rig.Fails, 1},
		{"a family runs no case", "argmax", "true", 1},
		{"compute-sanitizer finds a race", "racecheck", "exit 9", 1},
		{"a family is skipped", "whole-model", "exit 3", 3},
		{"there is no GPU", "info", "exit 3", 3},
		{"the device is the emulator", "info", "echo emulated=true", 3},
	} {
		require(w.accept(map[string]string{c.name: c.answer}).Exit == c.exit, fmt.Sprintf("does not exit %d when %s", c.exit, c.when))
	}
}

// flawIn says why a receipt does not show what its verdict claims, or returns "".
func flawIn(receipt rig.Receipt) string {
	if slices.Contains([]string{receipt.Verdict, receipt.SourceHash, receipt.Card, receipt.Driver, receipt.NVCC}, "") {
		return "lacks its verdict, source hash, card, driver or nvcc"
	}
	if receipt.Verdict != "PASS" {
		return ""
	}
	measured := map[string]bool{}
	for _, check := range receipt.Checks {
		measured[check.Name] = check.Error != nil && check.Floor != nil
		if check.Status != "PASS" || measured[check.Name] && *check.Error > *check.Floor {
			return "says PASS, though " + check.Name + " did not pass"
		}
	}
	for _, name := range rig.Checks {
		if !measured[name] {
			return "says PASS, with no measurement for " + name
		}
	}
	return ""
}

func disclaims(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(text), " "), disclaimer)
}

// vacuousFloor is a relative error at which a result with a wrong scale or a lost term would pass.
const vacuousFloor = 0.1

func floorHonesty(w *workspace, r *result) {
	r.Detail = "the floors, the guide and acceptance say that a floor is a " + disclaimer
	const fix = "say there that each floor is a " + disclaimer
	list := w.witnesses()
	r.require(disclaims(list.floorsDoc), "the comment on floors does not say what a floor is", fix)
	r.require(disclaims(withoutComments(w.read(guideFile))), guideFile+" does not say what a floor is", fix)
	r.require(disclaims(w.accept(nil).Output), "acceptance does not say what a floor is", fix)
	for _, f := range list.floors {
		r.require(f.loosest < vacuousFloor, "the floor "+f.name+" would pass a wrong result", "mend the kernel, and restore the floor")
	}

	if len(w.match(receiptFile)) == 0 {
		r.advise("no receipt is committed: run `make cuda-accept` on a GPU, and commit %s", receiptFile)
		return
	}
	var receipt rig.Receipt
	flaw := "is not a receipt"
	if json.Unmarshal([]byte(w.read(receiptFile)), &receipt) == nil {
		flaw = flawIn(receipt)
	}
	if !r.require(flaw == "", receiptFile+" "+flaw, "commit the one that `make cuda-accept` writes") {
		return
	}
	if hash, err := sourcehash.Of(os.DirFS(w.path("cuda"))); err != nil || hash != receipt.SourceHash {
		r.advise("the receipt is for other kernel sources than today's: run `make cuda-accept` on a GPU, and commit %s", receiptFile)
	}
	if receipt.Verdict != "PASS" {
		r.advise("the receipt's verdict is %s", receipt.Verdict)
	}
}
