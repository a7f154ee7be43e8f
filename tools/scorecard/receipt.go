package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/weft/weft/internal/sourcehash"
	"github.com/weft/weft/tools/internal/rig"
)

const (
	receiptFile  = "cuda/receipt.json"
	renewReceipt = "run `make cuda-accept` on a GPU with the pinned nvcc and compute-sanitizer, and commit " + receiptFile
)

var sanitizers = []string{"memcheck", "racecheck"}

func (w *workspace) receipt() (rig.Receipt, error) {
	var receipt rig.Receipt
	if len(w.match(receiptFile)) == 0 {
		return receipt, errors.New("it is not committed")
	}
	err := json.Unmarshal([]byte(w.read(receiptFile)), &receipt)
	return receipt, err
}

// receiptHash returns the source hash that a receipt for this tree has.
func (w *workspace) receiptHash() (string, error) {
	kernels, err := sourcehash.Of(os.DirFS(w.path("cuda")))
	witnesses, witnessErr := sourcehash.OfWitnesses(os.DirFS(w.path(witnessFolder)))
	return sourcehash.ForReceipt(kernels, witnesses), errors.Join(err, witnessErr)
}

var (
	nvidiaCard    = regexp.MustCompile(`^(NVIDIA|Tesla|GRID) \S`)
	pretendedCard = regexp.MustCompile(`(?i)emulat|simulat|\bCPU\b|not a GPU`)
	driverVersion = regexp.MustCompile(`^[1-9]\d{2,}(\.\d+){1,2}$`)
)

// requireGenuine requires that the receipt tells of a pass, by these sources, on a real card.
func (w *workspace) requireGenuine(r *result, receipt rig.Receipt) {
	require := func(holds bool, format string, args ...any) {
		r.require(holds, "the receipt "+fmt.Sprintf(format, args...), renewReceipt)
	}
	hash, err := w.receiptHash()
	require(err == nil && hash == receipt.SourceHash, "is for other kernels, witnesses or floors than today's")
	require(receipt.Verdict == "PASS", "has the verdict %q", receipt.Verdict)
	require(nvidiaCard.MatchString(receipt.Card) && !pretendedCard.MatchString(receipt.Card), "is for %q, which is no GPU", receipt.Card)
	require(driverVersion.MatchString(receipt.Driver), "names %q for a driver", receipt.Driver)
	_, err = time.Parse(time.DateOnly, receipt.Date)
	require(err == nil, "has %q for a date", receipt.Date)
	for _, check := range receipt.Checks {
		flaw := flawIn(check, receipt.Witnesses)
		require(flaw == "", "%s for %s", flaw, check.Name)
	}
}

// flawIn says how a check fails to be a pass that sums up its witnesses' measurements, or returns "".
func flawIn(check rig.Check, measurements []rig.Measurement) string {
	switch {
	case check.Status != "PASS":
		return "has no pass"
	case slices.Contains(sanitizers, check.Name):
		return ""
	case check.Error == nil || check.Floor == nil:
		return "has no measurement"
	case *check.Error > *check.Floor:
		return "has an error above its floor"
	case measurements == nil: // the first release's receipt, which is debt once and not for every check
		return ""
	}
	found := false
	for _, m := range measurements {
		if m.Family != check.Name || m.Error == nil {
			continue
		}
		found = found || *m.Error == *check.Error && m.Floor == *check.Floor
		// The slack lets two cases tie.
		if nearness(*m.Error, m.Floor) > nearness(*check.Error, *check.Floor)+1e-9 {
			return "has a worse case than the worst"
		}
	}
	if !found {
		return "has an error and floor that are no witness's"
	}
	return ""
}

// nearness is the share of a floor that an error takes up.
func nearness(measured, floor float64) float64 {
	if measured == 0 {
		return 0
	}
	return measured / floor
}

// requireEveryCase requires that the receipt counts just the cases that the tree's witnesses have for a GPU.
func (w *workspace) requireEveryCase(r *result, receipt rig.Receipt) {
	cases, err := w.listGPUCases()
	if !r.require(err == nil && len(cases) > 0, fmt.Sprint("`witness -list-gpu` lists no case: ", err), "mend tools/witness") {
		return
	}
	inChecks, inWitnesses := map[string]int{}, map[string]int{}
	for _, family := range rig.Checks {
		inChecks[family] = 0
	}
	for _, wit := range w.witnesses().witnesses {
		inWitnesses[wit.family+"/"+wit.name] = 0
	}
	for _, c := range cases {
		inChecks[c.family]++
		inWitnesses[c.family+"/"+witnessOf(c.name)]++
	}
	quick, _ := w.listGPUCases("-quick") // were it to fail, no count would match
	for _, tool := range sanitizers {
		inChecks[tool] = len(quick)
	}

	counted := map[string]int{}
	for _, check := range receipt.Checks {
		counted[check.Name] += check.Cases
		r.require(slices.Contains(sanitizers, check.Name) || slices.Contains(cases, gpuCase{check.Name, check.Detail}),
			fmt.Sprintf("the receipt's worst case for %s is %q, which the tree does not have", check.Name, check.Detail), renewReceipt)
	}
	requireCounts(r, inChecks, counted)
	r.require(receipt.SanitizerInstalled, "the receipt is from a node with no compute-sanitizer", renewReceipt)

	if r.require(receipt.Witnesses != nil, "the receipt does not list the witnesses", renewReceipt) {
		clear(counted)
		for _, m := range receipt.Witnesses {
			counted[m.Family+"/"+m.Name] += m.Cases
		}
		requireCounts(r, inWitnesses, counted)
	}
}

func requireCounts(r *result, inTree, inReceipt map[string]int) {
	for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(inTree)), maps.Keys(inReceipt))) {
		fix := renewReceipt
		if inTree[name] == 0 {
			fix = "give it cases, or " + fix
		}
		r.require(inReceipt[name] == inTree[name] && inTree[name] > 0,
			fmt.Sprintf("the receipt has %d cases for %s, and the tree %d", inReceipt[name], name, inTree[name]), fix)
	}
}
