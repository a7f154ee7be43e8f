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
	renewReceipt = "run `make cuda-accept` on a GPU with the pinned nvcc, compute-sanitizer and NCCL, and commit " + receiptFile
)

var sanitizers = []string{"memcheck", "racecheck"}

// receipt returns the committed record of the last acceptance run on a GPU.
func (w *workspace) receipt() (rig.Receipt, error) {
	var receipt rig.Receipt
	if !w.isTracked(receiptFile) {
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

// requireGenuine requires that the receipt records a pass of today's sources on a real card.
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

// flawIn says what is wrong with one check of a receipt, or returns "". A family's check must be a pass, and must give
// the error and floor of the witness that came nearest to failing.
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
	case measurements == nil:
		return "" // requireEveryCase reports that once, rather than once for each check
	}
	found := false
	for _, m := range measurements {
		if m.Family != check.Name || m.Error == nil {
			continue
		}
		if *m.Error == *check.Error && m.Floor == *check.Floor {
			found = true
		}
		const tie = 1e-9 // two cases this close are equally bad, and the check may give either
		if nearness(*m.Error, m.Floor) > nearness(*check.Error, *check.Floor)+tie {
			return "has a worse case than the worst"
		}
	}
	if !found {
		return "has an error and floor that are no witness's"
	}
	return ""
}

// nearness says how near a case came to failing: 0 is exact, and 1 is at its floor.
func nearness(measured, floor float64) float64 {
	if measured == 0 {
		return 0
	}
	return measured / floor
}

// caseCounts maps the name of a check, or "family/witness", to its number of cases.
type caseCounts map[string]int

// requireEveryCase requires that the receipt counts exactly the cases that the tree's witnesses have for a GPU.
func (w *workspace) requireEveryCase(r *result, receipt rig.Receipt) {
	cases, err := w.listGPUCases()
	if !r.require(err == nil && len(cases) > 0, fmt.Sprint("`witness -list-gpu` lists no case: ", err), "mend tools/witness") {
		return
	}
	checksInReceipt := caseCounts{}
	for _, check := range receipt.Checks {
		checksInReceipt[check.Name] += check.Cases
		worstCase := gpuCase{family: check.Name, name: check.Detail}
		r.require(slices.Contains(sanitizers, check.Name) || slices.Contains(cases, worstCase),
			fmt.Sprintf("the receipt's worst case for %s is %q, which the tree does not have", check.Name, check.Detail),
			renewReceipt)
	}
	requireCounts(r, w.countByCheck(cases), checksInReceipt)
	r.require(receipt.SanitizerInstalled, "the receipt is from a node with no compute-sanitizer", renewReceipt)
	r.require(receipt.NCCLInstalled, "the receipt is from a node with no NCCL", renewReceipt)

	if !r.require(receipt.Witnesses != nil, "the receipt does not list the witnesses", renewReceipt) {
		return
	}
	witnessesInReceipt := caseCounts{}
	for _, m := range receipt.Witnesses {
		witnessesInReceipt[m.Family+"/"+m.Name] += m.Cases
	}
	requireCounts(r, w.countByWitness(cases), witnessesInReceipt)
}

// countByCheck has an entry for every check of acceptance, even one with no case. The sanitizers run the quick cases.
func (w *workspace) countByCheck(cases []gpuCase) caseCounts {
	counts := caseCounts{}
	for _, family := range rig.Checks {
		counts[family] = 0
	}
	for _, c := range cases {
		counts[c.family]++
	}
	quick, _ := w.listGPUCases("-quick") // if this fails, the count is 0, which requireCounts reports
	for _, sanitizer := range sanitizers {
		counts[sanitizer] = len(quick)
	}
	return counts
}

// countByWitness has an entry for every registered witness, even one with no case.
func (w *workspace) countByWitness(cases []gpuCase) caseCounts {
	counts := caseCounts{}
	for _, wit := range w.witnesses().witnesses {
		counts[wit.family+"/"+wit.name] = 0
	}
	for _, c := range cases {
		counts[c.family+"/"+witnessOf(c.name)]++
	}
	return counts
}

// requireCounts requires that every name on either side has cases, and as many on both.
func requireCounts(r *result, inTree, inReceipt caseCounts) {
	names := slices.Collect(maps.Keys(inTree))
	names = slices.AppendSeq(names, maps.Keys(inReceipt))
	for _, name := range distinct(names) {
		fix := renewReceipt
		if inTree[name] == 0 {
			fix = "give it cases, or " + fix
		}
		r.require(inReceipt[name] == inTree[name] && inTree[name] > 0,
			fmt.Sprintf("the receipt has %d cases for %s, and the tree %d", inReceipt[name], name, inTree[name]),
			fix)
	}
}
