package main

import (
	"fmt"
	"math"
)

// A kpi is a list of requirements. Its function inspects the workspace, and counts each requirement in the result.
type kpi struct {
	name    string
	inspect func(*workspace, *result)
}

// stages are the steps of the kernel loop, in the report's order. Their weights add up to 100.
var stages = []struct {
	name   string
	weight float64
	kpis   []kpi
}{
	{name: "author", weight: 24, kpis: []kpi{
		{"local_static_check", localStaticCheck},
		{"abi_parity", abiParity},
		{"cpuref_parity_coverage", cpurefParityCoverage},
	}},
	{name: "build", weight: 16, kpis: []kpi{
		{"build_portable", buildPortable},
		{"toolchain_pinned", toolchainPinned},
		{"task_runner", taskRunner},
	}},
	{name: "validate", weight: 30, kpis: []kpi{
		{"witness_coverage", witnessCoverage},
		{"witness_aggregator", witnessAggregator},
		{"floor_honesty", floorHonesty},
	}},
	{name: "gate", weight: 24, kpis: []kpi{
		{"cgo_typecheck_gate", cgoTypecheckGate},
		{"nvcc_compile_gate", nvccCompileGate},
		{"pure_go_guard", pureGoGuard},
	}},
	{name: "onboard", weight: 6, kpis: []kpi{
		{"dev_guide", devGuide},
		{"entrypoint_surfaced", entrypointSurfaced},
	}},
}

// report is what --json prints. Other programs read it, so its keys must stay as they are.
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

	met     int    // how many requirements hold
	subject string // what was counted, such as "40 prototypes"; it begins the detail of a result with debt
}

// A defect is a requirement that does not hold.
type defect struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// require counts one requirement, and returns whether it holds.
func (r *result) require(holds bool, problem, fix string) bool {
	if holds {
		r.met++
	} else {
		r.fail(problem, fix)
	}
	return holds
}

// fail counts one requirement that does not hold.
func (r *result) fail(problem, fix string) {
	r.Defects = append(r.Defects, defect{Problem: problem, Fix: fix})
}

// advise records a remark that is not debt.
func (r *result) advise(format string, args ...any) {
	r.Advisories = append(r.Advisories, fmt.Sprintf(format, args...))
}

// tenths rounds a score down to one decimal, so that a score with debt never shows as 100. The 1e-6 keeps a sum that
// float rounding left at 99.99999999 from becoming 99.9.
func tenths(score float64) float64 { return math.Floor(score*10+1e-6) / 10 }

func (k kpi) evaluate(w *workspace) result {
	r := result{KPI: k.name, Defects: []defect{}, Advisories: []string{}}
	k.inspect(w, &r)
	r.Debt = len(r.Defects)
	requirements := r.met + r.Debt
	if requirements > 0 {
		r.Score = tenths(100 * float64(r.met) / float64(requirements))
	}
	if r.Debt > 0 {
		r.Detail = fmt.Sprintf("%d of %d requirements hold", r.met, requirements)
		if r.subject != "" {
			r.Detail = r.subject + "; " + r.Detail
		}
	}
	return r
}

// evaluate grades a workspace. A stage scores the mean of its KPIs, and the whole the weighted mean of the stages.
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

// letter returns the grade. An A needs no debt at all, however high the score.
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

// compare returns the overall change, followed by each KPI that has moved. A KPI that base lacks starts from zero.
func compare(base, now *report) []change {
	changes := []change{{
		KPI:         "overall",
		DebtBefore:  base.ProcessDebt,
		Debt:        now.ProcessDebt,
		ScoreBefore: base.Score,
		Score:       now.Score,
	}}
	earlier := map[string]result{}
	for _, k := range base.KPIs {
		earlier[k.KPI] = k
	}
	for _, k := range now.KPIs {
		before := earlier[k.KPI]
		if before.Debt == k.Debt && before.Score == k.Score {
			continue
		}
		changes = append(changes, change{
			KPI:         k.KPI,
			DebtBefore:  before.Debt,
			Debt:        k.Debt,
			ScoreBefore: before.Score,
			Score:       k.Score,
		})
	}
	return changes
}
