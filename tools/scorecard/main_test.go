//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

func TestCommandLine(t *testing.T) {
	testtree.Need(t, "git", "make", "bash")
	root := testtree.Write(t, t.TempDir(), map[string]string{
		"README.md": "[guide](docs/cuda-dev.md)\r\n", guideFile: "", "CONTRIBUTING.md": "[guide](docs/cuda-dev.md)\n",
	})
	git := func(args ...string) {
		if output, err := exec.Command("git", append([]string{"-C", root}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	scorecard := func(wantStatus int, args ...string) (stdout, stderr string) {
		t.Helper()
		var out, problems strings.Builder
		if status := run(append(args, "--workspace", root), &out, &problems); status != wantStatus {
			t.Fatalf("%q exits %d: %s", args, status, &problems)
		}
		return out.String(), problems.String()
	}
	git("init")
	git("add", "README.md", "docs")

	base, _ := scorecard(1, "--json")
	var top struct {
		Debt  int `json:"process_debt"`
		Score *float64
		Grade string
		KPIs  []result
	}
	if err := json.Unmarshal([]byte(base), &top); err != nil || top.Score == nil || top.Grade != "F" || top.Debt == 0 || len(top.KPIs) != 14 {
		t.Fatalf("%v in %s", err, base)
	}
	page, _ := scorecard(1, "--markdown", "--stamp", "2001-02-03")
	if !strings.Contains(page, "2001-02-03") || !strings.Contains(page, "CONTRIBUTING.md does not link") {
		t.Errorf("the stamp is missing, or an untracked file counts:\n%s", page)
	}
	testtree.Write(t, root, map[string]string{"base.json": base, "page.md": page})
	if _, stderr := scorecard(1, "--check", root+"/page.md"); stderr != "" {
		t.Errorf("a fresh page: %s", stderr)
	}

	git("add", "CONTRIBUTING.md")
	moved, stderr := scorecard(1, "--markdown", "--compare", root+"/base.json", "--check", root+"/page.md")
	if !strings.Contains(moved, "| entrypoint_surfaced | 1 to 0 (-1) |") || !strings.Contains(stderr, "stale") {
		t.Errorf("%s\n%s", stderr, moved)
	}
	scorecard(2, "--compare", root+"/page.md")
	scorecard(2, "--json", "--markdown")
}

func TestGrades(t *testing.T) {
	for score, want := range map[float64]string{100: "A", 90: "A", 89.9: "B", 80: "B", 70: "C", 60: "D", 59.9: "F", 0: "F"} {
		if got := letter(score, 0); got != want {
			t.Errorf("%v is %s, want %s", score, got, want)
		}
		if want == "A" {
			want = "B" // debt rules an A out
		}
		if got := letter(score, 1); got != want {
			t.Errorf("%v with debt is %s, want %s", score, got, want)
		}
	}
}

func TestTheReportsForm(t *testing.T) {
	r := &report{Stamp: "2001-02-03", Score: 100, Grade: "A", KPIs: []result{{Stage: "author", KPI: "abi_parity", Score: 100, Detail: "a|b"}}}
	for _, stage := range stages {
		r.Stages = append(r.Stages, stageScore{Stage: stage.name, Score: 100})
	}
	title, rest, _ := strings.Cut(r.markdown(), "\n\n")
	_, rest, _ = strings.Cut(rest, "\n\n") // what is graded
	want := strings.ReplaceAll(`Regenerate: 'python tools/cuda_dev_scorecard.py --markdown --stamp DATE > docs/CUDA-DEV-SCORECARD.md'

## Headline

| Metric | Value |
|---|---|
| Process-debt (total HARD defects) | 0 |
| Composite score | 100.0/100 (grade A) |
| Dev loop | author 100 · build 100 · validate 100 · gate 100 · onboard 100 |
| Advisory (soft) signals | 0 |
| Debt by stage | author:0 · build:0 · validate:0 · gate:0 · onboard:0 |

## The five stages of the kernel loop

| Stage | KPI | Score | Debt | Detail |
|---|---|---|---|---|
| author | 'abi_parity' | 100 | 0 | a\|b |

## Process-debt work-list

None.
`, "'", "`")
	if title != "# CUDA-dev-process scorecard" || rest != want {
		t.Errorf("the report is\n%s", r.markdown())
	}
}

func TestAPageHoldsWithAToolkitAndWithout(t *testing.T) {
	with := func(advisories ...string) *report {
		return &report{KPIs: []result{{KPI: "build_portable", Advisories: advisories}}}
	}
	page := t.TempDir() + "/page.md"
	for _, written := range []*report{with(), with(spillsUnmeasured)} {
		testtree.Write(t, filepath.Dir(page), map[string]string{"page.md": written.markdown()})
		if err := errors.Join(with().matches(page), with(spillsUnmeasured).matches(page)); err != nil {
			t.Error(err)
		}
		if with("something else").matches(page) == nil {
			t.Error("another advisory leaves the page fresh")
		}
	}
}
