package workflow

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Workflow {
	t.Helper()
	w, err := Parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return w
}

func TestRunsAtEvery(t *testing.T) {
	for text, want := range map[string]bool{
		"on: push":                          true,
		"\ufeff\"on\": [push, fork]\r\n":    true,
		"on:\n  push:\n":                    true,
		"on:\n  push: {}\n":                 true,
		"on:\n  push:\n    paths: [none]\n": false,
		"on: workflow_dispatch":             false,
		"jobs: {}":                          false,
	} {
		if got := mustParse(t, text).RunsAtEvery("push"); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestJobBinds(t *testing.T) {
	w := mustParse(t, `
jobs:
  plain: {}
  always: {if: "${{ always() }}", continue-on-error: false, needs: [plain]}
  skipped: &skipped {if: false}
  alias: *skipped
  forgiven: {continue-on-error: true}
  after-skipped: {needs: skipped}
  after-nothing: {needs: missing}
  cycle: {needs: [plain, cycle]}
`)
	for name := range w.Jobs {
		if got, want := w.JobBinds(name), name == "plain" || name == "always"; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestRunnerLabels(t *testing.T) {
	const byMatrix = "runs-on: '${{ matrix.os }}', strategy: "
	for job, want := range map[string][]string{
		"runs-on: a":                     {"a"},
		"runs-on: [a, b]":                {"a", "b"},
		"runs-on: {group: g, labels: a}": {"a"},
		byMatrix + "{matrix: {os: [a], include: [{os: b}, {go: 1}]}}": {"a", "b"},
		byMatrix + "{matrix: '${{ fromJSON(inputs.rows) }}'}":         nil,
	} {
		if got := mustParse(t, "jobs: {j: {"+job+"}}").Jobs["j"].RunnerLabels(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", job, got)
		}
	}
}

func TestStepsInherit(t *testing.T) {
	w := mustParse(t, `
env: {A: 1, B: 1, C: 1}
defaults: {run: {shell: sh, working-directory: top}}
jobs:
  j:
    env: {B: 2, C: 2}
    defaults: {run: {shell: bash}}
    steps:
      - env: {C: 3.0}
        run: make ${{ matrix.goal }}
`)
	step := w.Steps(w.Jobs["j"])[0]
	if want := map[string]string{"A": "1", "B": "2", "C": "3.0"}; !maps.Equal(step.Env, want) {
		t.Errorf("the variables are %v", step.Env)
	}
	if step.Shell != "bash" || step.WorkingDirectory != "top" || step.Script() != "make ${GITHUB_EXPRESSION}" {
		t.Errorf("got %+v, with the script %q", step, step.Script())
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"on: push\non: fork":        "already defined",
		"jobs: *none":               "unknown anchor",
		"jobs:\n  j:\n    steps: 1": "cannot",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
