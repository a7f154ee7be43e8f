package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
	"github.com/weft/weft/tools/internal/workflow"
)

const (
	ciScript   = ".ci/run"
	ciWorkflow = ".github/workflows/ci.yml"
)

// ciLines are the commands that CI is sure to run, and whose failure fails it. CI runs in a fresh clone too, so this
// check need not repeat them, and they include the slowest, such as make test.
type ciLines struct{ script, workflow []shell.Command }

func readCI(root string) (ciLines, error) {
	inScript, err := scriptCommands(filepath.Join(root, ciScript))
	if err != nil {
		return ciLines{}, fmt.Errorf("%s: %w", ciScript, err)
	}
	inWorkflow, err := workflowCommands(filepath.Join(root, ciWorkflow))
	if err != nil {
		return ciLines{}, fmt.Errorf("%s: %w", ciWorkflow, err)
	}
	return ciLines{script: inScript, workflow: inWorkflow}, nil
}

func scriptCommands(file string) ([]shell.Command, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return shell.Binding(string(text), shell.Options{})
}

func workflowCommands(file string) ([]shell.Command, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	flow, err := workflow.Parse(string(text))
	if err != nil {
		return nil, err
	}
	var all []shell.Command
	for name, job := range flow.Jobs {
		for _, step := range flow.Steps(job) {
			if !flow.JobBinds(name) || !step.Binding() || !step.UsesBash() {
				continue
			}
			commands, err := shell.Binding(step.Script(), shell.Options{Errexit: true})
			if err != nil {
				return nil, fmt.Errorf("a script of the job %s: %w", name, err)
			}
			all = append(all, commands...)
		}
	}
	return all, nil
}

// runs reports whether both the script and the workflow run a make command with exactly these arguments, and with the
// variables that it sets. `make a b` also counts as run if `make a` and `make b` are.
func (ci ciLines) runs(command string) bool {
	parsed, err := shell.Binding(command, shell.Options{})
	if err != nil || len(parsed) != 1 || parsed[0].Args[0] != "make" || strings.ContainsAny(command, "<>|;&") {
		return false
	}
	want := parsed[0]
	if ci.bothRun(want) {
		return true
	}
	goals := want.Args[1:]
	for _, goal := range goals {
		if !ci.bothRun(shell.Command{Args: []string{"make", goal}, Env: want.Env}) {
			return false
		}
	}
	return len(goals) > 0
}

func (ci ciLines) bothRun(want shell.Command) bool {
	matches := func(command shell.Command) bool {
		for name, value := range want.Env {
			if command.Env[name] != value {
				return false
			}
		}
		return slices.Equal(command.Args, want.Args)
	}
	return slices.ContainsFunc(ci.script, matches) && slices.ContainsFunc(ci.workflow, matches)
}
