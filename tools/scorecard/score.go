package main

import (
	"fmt"
	"math"
	"slices"
)

type kpi struct {
	name    string
	inspect func(*workspace, *result)
}

var stages = []struct {
	name   string
	weight float64
	kpis   []kpi
}{
	{"author", 24, []kpi{{"local_static_check", localStaticCheck}, {"abi_parity", abiParity}, {"cpuref_parity_coverage", cpurefParityCoverage}}},
	{"build", 16, []kpi{{"build_portable", buildPortable}, {"toolchain_pinned", toolchainPinned}, {"task_runner", taskRunner}}},
	{"validate", 30, []kpi{{"witness_coverage", witnessCoverage}, {"witness_aggregator", witnessAggregator}, {"floor_honesty", floorHonesty}}},
	{"gate", 24, []kpi{{"cgo_typecheck_gate", cgoTypecheckGate}, {"nvcc_compile_gate", nvccCompileGate}, {"pure_go_guard", pureGoGuard}}},
	{"onboard", 6, []kpi{{"dev_guide", devGuide}, {"entrypoint_surfaced", entrypointSurfaced}}},
}

type report struct {
	Stamp       string       `json:"stamp,omitempty"`
	ProcessDebt int          `json:"process_debt"`
	Score       float64      `json:"score"`
	Grade       string       `json:"grade"`
	Stages      []stageScore `json:"stages"`
	KPIs        []result     `json:"kpis"`
	Comparison  []change     `json:"comparison,omitempty"`
}

type stageScore struct {
	Stage  string  `json:"stage"`
	Weight float64 `json:"weight"`
	Score  float64 `json:"score"`
	Debt   int     `json:"debt"`
}

// result is one KPI's outcome. Its score is the share of its requirements that hold, and its debt counts the rest.
type result struct {
	Stage      string   `json:"stage"`
	KPI        string   `json:"kpi"`
	Score      float64  `json:"score"`
	Debt       int      `json:"debt"`
	Detail     string   `json:"detail"`
	Defects    []defect `json:"defects"`
	Advisories []string `json:"advisories"`
	met        int
	subject    string // what was counted, if the detail should say so even with debt
}

type defect struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// require counts one requirement, and returns whether it holds.
func (r *result) require(holds bool, problem, fix string) bool {
	if holds {
		r.met++
	} else {
		r.Defects = append(r.Defects, defect{problem, fix})
	}
	return holds
}

func (r *result) advise(format string, args ...any) {
	r.Advisories = append(r.Advisories, fmt.Sprintf(format, args...))
}

// tenths rounds down, so that no debt is rounded away. The slack absorbs the error of summing floats.
func tenths(score float64) float64 { return math.Floor(score*10+1e-6) / 10 }

func (k kpi) evaluate(w *workspace) result {
	r := result{KPI: k.name, Defects: []defect{}, Advisories: []string{}}
	k.inspect(w, &r)
	r.Debt = len(r.Defects)
	r.Score = tenths(100 * float64(r.met) / float64(max(1, r.met+r.Debt)))
	if r.Debt > 0 {
		r.Detail = fmt.Sprintf("%d of %d requirements hold", r.met, r.met+r.Debt)
		if r.subject != "" {
			r.Detail = r.subject + "; " + r.Detail
		}
	}
	return r
}

func evaluate(w *workspace) *report {
	r := &report{}
	for _, stage := range stages {
		total := stageScore{Stage: stage.name, Weight: stage.weight}
		for _, k := range stage.kpis {
			outcome := k.evaluate(w)
			outcome.Stage = stage.name
			r.KPIs = append(r.KPIs, outcome)
			total.Score += outcome.Score
			total.Debt += outcome.Debt
		}
		total.Score = tenths(total.Score / float64(len(stage.kpis)))
		r.Stages = append(r.Stages, total)
		r.Score += total.Score * stage.weight
		r.ProcessDebt += total.Debt
	}
	r.Score = tenths(r.Score / 100)
	r.Grade = letter(r.Score, r.ProcessDebt)
	return r
}

// letter gives no A to a tree with debt, however little that moves its score.
func letter(score float64, debt int) string {
	switch {
	case score >= 90 && debt == 0:
		return "A"
	case score >= 80:
		return "B"
	case score >= 70:
		return "C"
	case score >= 60:
		return "D"
	}
	return "F"
}

// change is the movement of one KPI, or of the whole, since an earlier report.
type change struct {
	KPI         string  `json:"kpi"`
	DebtBefore  int     `json:"debt_before"`
	Debt        int     `json:"debt"`
	ScoreBefore float64 `json:"score_before"`
	Score       float64 `json:"score"`
}

func compare(base, now *report) []change {
	changes := []change{{"overall", base.ProcessDebt, now.ProcessDebt, base.Score, now.Score}}
	for _, k := range now.KPIs {
		var before result
		if at := slices.IndexFunc(base.KPIs, func(old result) bool { return old.KPI == k.KPI }); at >= 0 {
			before = base.KPIs[at]
		}
		if before.Debt != k.Debt || before.Score != k.Score {
			changes = append(changes, change{k.KPI, before.Debt, k.Debt, before.Score, k.Score})
		}
	}
	return changes
}
