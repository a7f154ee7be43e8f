package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
	"github.com/weft/weft/tools/internal/yaml"
)

const (
	ciScript   = ".ci/run"
	ciWorkflow = ".github/workflows/ci.yml"
)

// ciLines are the commands that CI is sure to run, in a fresh clone of its own, and whose failure fails it.
// They are the dear ones, such as make test, and there is no time to run them twice.
type ciLines struct{ script, workflow []shell.Command }

func readCI(root string) (ci ciLines, err error) {
	script, err := os.ReadFile(filepath.Join(root, ciScript))
	if err != nil {
		return ci, err
	}
	ci.script = shell.Binding(string(script), shell.Options{})

	text, err := os.ReadFile(filepath.Join(root, ciWorkflow))
	if err != nil {
		return ci, err
	}
	workflow, err := yaml.Parse(string(text))
	if err != nil {
		return ci, fmt.Errorf("%s: %w", ciWorkflow, err)
	}
	binds := func(n *yaml.Node) bool { return n.Get("if") == nil && n.Get("continue-on-error") == nil }
	for _, job := range workflow.Get("jobs").Entries() {
		for _, step := range job.Get("steps").List() {
			if binds(job) && binds(step) {
				ci.workflow = append(ci.workflow, shell.Binding(step.Get("run").Text(), shell.Options{Errexit: true})...)
			}
		}
	}
	return ci, nil
}

// runs reports whether both the script and the workflow run a make command with exactly these arguments, and with the
// variables that it sets. `make a b` counts as `make a` and `make b`.
func (ci ciLines) runs(command string) bool {
	parsed := shell.Binding(command, shell.Options{})
	if len(parsed) != 1 || parsed[0].Args[0] != "make" || strings.ContainsAny(command, "<>|;&") {
		return false
	}
	want := parsed[0]
	has := func(args ...string) bool {
		same := func(c shell.Command) bool {
			for name, value := range want.Env {
				if c.Env[name] != value {
					return false
				}
			}
			return slices.Equal(c.Args, args)
		}
		return slices.ContainsFunc(ci.script, same) && slices.ContainsFunc(ci.workflow, same)
	}
	goals := want.Args[1:]
	return has(want.Args...) || len(goals) > 1 && !slices.ContainsFunc(goals, func(goal string) bool { return !has("make", goal) })
}
