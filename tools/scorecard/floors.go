package main

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/weft/weft/tools/internal/rig"
)

const (
	floorsFile = witnessFolder + "/floors.go"

	// vacuousFloor is a relative error at which a result with a wrong scale or a lost term would pass.
	vacuousFloor = 0.1
	// headroom is how many times the worst measured error a floor may be.
	headroom = 10
	// float32Floor is allowed however small the error. The order of a float32 sum moves its error a great deal, and one
	// rounding to float16, about 2e-4, is still caught.
	float32Floor = 2e-5
)

// worstErrors holds, for each floor that a witness's cases used, their worst error.
type worstErrors map[float64]float64

// requireTightFloors holds each floor to the errors measured under it: on the CPU now, and on a GPU in the receipt.
func (w *workspace) requireTightFloors(r *result, receipt rig.Receipt) {
	cases, err := w.runCases("-backend", "cpu", "-variant", "default")
	failed := slices.DeleteFunc(slices.Clone(cases), func(c caseResult) bool { return c.status == "PASS" })
	problem := fmt.Sprint("the witnesses do not run on the CPU: ", err)
	if len(failed) > 0 {
		problem = "the CPU does not pass " + someOf(failed)
	}
	ranOnCPU := r.require(err == nil && len(cases) > 0 && len(failed) == 0, problem, "make `go run ./tools/witness -backend cpu` pass")

	for _, f := range w.witnesses().floors {
		if !r.require(!slices.ContainsFunc(slices.Concat(f.cpu, f.cuda), math.IsNaN), "the floor "+f.name+" cannot be read",
			"write it as named fields with constant values") {
			continue
		}
		r.require(slices.Max(slices.Concat(f.cpu, f.cuda, []float64{0})) < vacuousFloor,
			"the floor "+f.name+" would pass a wrong result", "mend the kernel, and restore the floor")
		if ranOnCPU {
			worst := worstErrors{}
			for _, c := range casesOf(cases, f.name) {
				worst[c.floor] = max(worst[c.floor], c.error)
			}
			requireTight(r, f.name, f.cpu, worst, "on the CPU", "restore the floor, or give it a case")
		}
		if receipt.Witnesses != nil { // witness_coverage tells of a receipt without them
			requireTight(r, f.name, f.cuda, worstIn(receipt, f.name), "in the receipt", "restore the floor, or "+renewReceipt)
		}
	}
}

func worstIn(receipt rig.Receipt, witness string) worstErrors {
	worst := worstErrors{}
	for _, m := range receipt.Witnesses {
		if m.Name != witness {
			continue
		}
		measured := math.Inf(1)
		if m.Error != nil {
			measured = *m.Error
		}
		worst[m.Floor] = max(worst[m.Floor], measured)
	}
	return worst
}

// requireTight requires that the floors declared for a device are those that were used there, and near their errors.
func requireTight(r *result, witness string, declared []float64, worst worstErrors, where, mismatchFix string) {
	used := slices.Sorted(maps.Keys(worst))
	inexact := slices.DeleteFunc(slices.Clone(used), func(floor float64) bool { return floor == 0 })
	declared = slices.Sorted(slices.Values(declared))
	r.require(slices.Equal(declared, inexact),
		fmt.Sprintf("%s declares the floors %v, but its cases have %v %s", witness, declared, inexact, where), mismatchFix)
	for _, floor := range used {
		subject := fmt.Sprintf("the floor %v of %s", floor, witness)
		measured := fmt.Sprintf("its worst error %s, %.2g", where, worst[floor])
		r.require(worst[floor] <= floor, subject+" is below "+measured, "mend the kernel")
		limit := max(float32Floor, headroom*worst[floor])
		r.require(floor <= limit, subject+" is far above "+measured, fmt.Sprintf("tighten it to under %.2g", limit))
	}
}
