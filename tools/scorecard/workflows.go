package main

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/weft/weft/tools/internal/shell"
	"github.com/weft/weft/tools/internal/yaml"
)

func (w *workspace) workflowFiles() []string {
	return w.match(".github/workflows/*.yml", ".github/workflows/*.yaml")
}

// gatingJobs returns the commands of each job that runs on a hosted runner at every push and pull request.
func (w *workspace) gatingJobs() []commands {
	var jobs []commands
	for _, file := range w.workflowFiles() {
		workflow, err := yaml.Parse(w.read(file))
		if err != nil || !triggeredBy(workflow, "push") || !triggeredBy(workflow, "pull_request") {
			continue
		}
		for name, job := range workflow.Get("jobs").Entries() {
			if alwaysRuns(workflow, name, 0) && isHosted(job) {
				jobs = append(jobs, w.jobCommands(workflow, job))
			}
		}
	}
	return jobs
}

// triggeredBy refuses an event with a filter: that is not every push.
func triggeredBy(workflow *yaml.Node, event string) bool {
	on := workflow.Get("on")
	return on.Get(event) != nil && len(on.Get(event).Entries()) == 0 ||
		slices.ContainsFunc(on.List(), func(n *yaml.Node) bool { return n.Text() == event })
}

var alwaysTrue = regexp.MustCompile(`^(\$\{\{)? *(true|always\(\)|success\(\)|!cancelled\(\)) *(\}\})?$`)

// binds reports whether a job or step is unconditional, and its failure counts.
func binds(n *yaml.Node) bool {
	return (n.Get("if") == nil || alwaysTrue.MatchString(n.Get("if").Text())) &&
		(n.Get("continue-on-error") == nil || n.Get("continue-on-error").Text() == "false")
}

func alwaysRuns(workflow *yaml.Node, name string, depth int) bool {
	job := workflow.Get("jobs", name)
	return job != nil && depth <= len(workflow.Get("jobs").Entries()) && binds(job) &&
		!slices.ContainsFunc(job.Get("needs").List(), func(need *yaml.Node) bool { return !alwaysRuns(workflow, need.Text(), depth+1) })
}

// hostedImages are the runner images that GitHub offers. A job that names any other waits for a runner until it times out.
var hostedImages = []string{
	"ubuntu-latest", "ubuntu-26.04", "ubuntu-24.04", "ubuntu-22.04", "ubuntu-26.04-arm", "ubuntu-24.04-arm", "ubuntu-22.04-arm",
	"macos-latest", "macos-26", "macos-15", "macos-15-intel",
	"windows-latest", "windows-2025", "windows-2022", "windows-11-arm",
}

var matrixValue = regexp.MustCompile(`^\$\{\{ *matrix\.([\w-]+) *\}\}$`)

// runnerLabels returns what a job runs on, for every row of its matrix.
func runnerLabels(job *yaml.Node) []string {
	nodes := slices.Concat(job.Get("runs-on").List(), job.Get("runs-on", "labels").List())
	if key := matrixValue.FindStringSubmatch(job.Get("runs-on").Text()); key != nil {
		matrix := job.Get("strategy", "matrix")
		nodes = slices.Clone(matrix.Get(key[1]).List())
		for _, row := range matrix.Get("include").List() {
			nodes = append(nodes, row.Get(key[1]).List()...)
		}
	}
	var labels []string
	for _, n := range nodes {
		labels = append(labels, n.Text())
	}
	return labels
}

func isHosted(job *yaml.Node) bool {
	return slices.ContainsFunc(runnerLabels(job), func(label string) bool { return slices.Contains(hostedImages, label) }) &&
		!slices.Contains(runnerLabels(job), "self-hosted")
}

// firstWithoutNode20 is, for each action, the first major version that runs on a later Node than 20.
var firstWithoutNode20 = map[string]int{
	"actions/cache": 5, "actions/checkout": 5, "actions/download-artifact": 7, "actions/setup-go": 6,
	"actions/setup-python": 6, "actions/upload-artifact": 6, "mamba-org/setup-micromamba": 3,
}

var actionVersion = regexp.MustCompile(`^(.*)@v(\d+)(?:\.\d+)*$`)

// requireWorkflowsStart requires that GitHub can start every job and step of every workflow.
func (w *workspace) requireWorkflowsStart(r *result) {
	for _, file := range w.workflowFiles() {
		workflow, err := yaml.Parse(w.read(file))
		if !r.require(err == nil, fmt.Sprintf("%s cannot be read: %v", file, err), "write it in plain YAML, with no anchors") {
			continue
		}
		var images, actions []string
		for _, job := range workflow.Get("jobs").Entries() {
			if labels := runnerLabels(job); !slices.Contains(labels, "self-hosted") {
				images = append(images, labels...)
			}
			for _, step := range job.Get("steps").List() {
				actions = append(actions, step.Get("uses").Text())
			}
		}
		for _, image := range distinct(images) {
			r.require(slices.Contains(hostedImages, image), fmt.Sprintf("%s runs on %s, a retired or unknown image", file, image),
				"name a current one; if it is new, add it to hostedImages in tools/scorecard")
		}
		for _, action := range distinct(actions) {
			if action != "" {
				requireCurrentAction(r, file, action)
			}
		}
	}
}

func requireCurrentAction(r *result, file, action string) {
	match := actionVersion.FindStringSubmatch(action)
	if match == nil || firstWithoutNode20[match[1]] == 0 {
		r.require(false, fmt.Sprintf("%s uses %s, which may need Node 20", file, action),
			"name it by its version, and list it in firstWithoutNode20 in tools/scorecard")
		return
	}
	major, _ := strconv.Atoi(match[2]) // it is digits
	first := firstWithoutNode20[match[1]]
	r.require(major >= first, fmt.Sprintf("%s uses %s, which needs Node 20 or older", file, action), fmt.Sprintf("move to v%d", first))
}

func (w *workspace) jobCommands(workflow, job *yaml.Node) commands {
	var all commands
	lasting := map[string]string{"CI": "true", "GITHUB_ACTIONS": "true"}
	for _, step := range job.Get("steps").List() {
		opts, settings := shell.Options{Errexit: true, Env: map[string]string{}}, map[string]*yaml.Node{}
		for _, level := range []*yaml.Node{workflow, job, step} {
			for name, value := range level.Get("env").Entries() {
				opts.Env[name] = value.Text()
			}
			maps.Copy(settings, level.Get("defaults", "run").Entries())
		}
		maps.Copy(lasting, lastingSettings(step.Get("run").Text()))
		maps.Copy(opts.Env, lasting)
		maps.Copy(settings, step.Entries())
		opts.Pipefail = settings["shell"].Text() == "bash"
		if binds(step) && slices.Contains([]string{"", "bash", "sh"}, settings["shell"].Text()) &&
			path.Clean(settings["working-directory"].Text()) == "." {
			all = append(all, w.script(step.Get("run").Text(), opts, 0)...)
		}
	}
	return all
}
