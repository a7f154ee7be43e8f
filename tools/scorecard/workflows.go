package main

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/weft/weft/tools/internal/shell"
	"github.com/weft/weft/tools/internal/workflow"
)

func (w *workspace) workflowFiles() []string {
	return w.match(".github/workflows/*.yml", ".github/workflows/*.yaml")
}

// gatingJobs returns the commands of each job that runs on a hosted runner at every push and pull request.
func (w *workspace) gatingJobs() []commands {
	var jobs []commands
	for _, file := range w.workflowFiles() {
		flow, err := workflow.Parse(w.read(file))
		if err != nil || !flow.RunsAtEvery("push") || !flow.RunsAtEvery("pull_request") {
			continue
		}
		for name, job := range flow.Jobs {
			if flow.JobBinds(name) && isHosted(job) {
				jobs = append(jobs, w.stepCommands(flow.Steps(job)))
			}
		}
	}
	return jobs
}

// stepCommands returns the binding commands of a job's steps.
func (w *workspace) stepCommands(steps []workflow.Step) commands {
	var all commands
	// The variables that GitHub sets, and those that a step sets for the steps after it.
	lasting := map[string]string{"CI": "true", "GITHUB_ACTIONS": "true"}
	for _, step := range steps {
		maps.Copy(lasting, lastingSettings(step.Run))
		inRoot := path.Clean(step.WorkingDirectory) == "."
		if !step.Binding() || !step.UsesBash() || !inRoot {
			continue
		}
		maps.Copy(step.Env, lasting)
		// GitHub always passes -e, but adds pipefail only if the shell is named as bash.
		opts := shell.Options{Errexit: true, Pipefail: step.Shell == "bash", Env: step.Env}
		all = append(all, w.script(step.Script(), opts, 0)...)
	}
	return all
}

// hostedImages are the runner images that GitHub offers. A job that names any other waits for a runner until it times out.
var hostedImages = []string{
	"ubuntu-latest", "ubuntu-26.04", "ubuntu-24.04", "ubuntu-22.04", "ubuntu-26.04-arm", "ubuntu-24.04-arm", "ubuntu-22.04-arm",
	"macos-latest", "macos-26", "macos-15", "macos-15-intel",
	"windows-latest", "windows-2025", "windows-2022", "windows-11-arm",
}

func isHostedImage(label string) bool { return slices.Contains(hostedImages, label) }

func isHosted(job workflow.Job) bool {
	labels := job.RunnerLabels()
	return slices.ContainsFunc(labels, isHostedImage) && !slices.Contains(labels, "self-hosted")
}

// firstWithoutNode20 gives, for each action, its first major version that no longer needs Node 20, which GitHub is retiring.
var firstWithoutNode20 = map[string]int{
	"actions/cache": 5, "actions/checkout": 5, "actions/download-artifact": 7, "actions/setup-go": 6,
	"actions/setup-python": 6, "actions/upload-artifact": 6, "mamba-org/setup-micromamba": 3,
}

var actionVersion = regexp.MustCompile(`^(.*)@v(\d+)(?:\.\d+)*$`)

// requireWorkflowsStart requires that GitHub can start every job and step of every workflow.
func (w *workspace) requireWorkflowsStart(r *result) {
	for _, file := range w.workflowFiles() {
		flow, err := workflow.Parse(w.read(file))
		if !r.require(err == nil, fmt.Sprintf("%s cannot be read: %v", file, oneLine(fmt.Sprint(err))), "correct its YAML") {
			continue
		}
		var images, actions []string
		for _, job := range flow.Jobs {
			if labels := job.RunnerLabels(); !slices.Contains(labels, "self-hosted") {
				images = append(images, labels...)
			}
			for _, step := range job.Steps {
				if step.Uses != "" {
					actions = append(actions, step.Uses)
				}
			}
		}
		for _, image := range distinct(images) {
			r.require(isHostedImage(image),
				fmt.Sprintf("%s runs on %s, a retired or unknown image", file, image),
				"name a current one; if it is new, add it to hostedImages in tools/scorecard")
		}
		for _, action := range distinct(actions) {
			requireCurrentAction(r, file, action)
		}
	}
}

func requireCurrentAction(r *result, file, action string) {
	match := actionVersion.FindStringSubmatch(action)
	if match == nil || firstWithoutNode20[match[1]] == 0 {
		r.fail(fmt.Sprintf("%s uses %s, which may need Node 20", file, action),
			"name it by its version, and list it in firstWithoutNode20 in tools/scorecard")
		return
	}
	oldestAllowed := firstWithoutNode20[match[1]]
	major, _ := strconv.Atoi(match[2]) // the pattern matched only digits
	r.require(major >= oldestAllowed,
		fmt.Sprintf("%s uses %s, which needs Node 20 or older", file, action),
		fmt.Sprintf("move to v%d", oldestAllowed))
}
