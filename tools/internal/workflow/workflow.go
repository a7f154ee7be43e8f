// Package workflow reads the parts of a GitHub Actions workflow that decide what runs, where and when.
package workflow

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// Workflow is one workflow file. Here and below, a field of type any is one that GitHub allows in several shapes.
type Workflow struct {
	On       any               `yaml:"on"`
	Env      map[string]string `yaml:"env"`
	Defaults Defaults          `yaml:"defaults"`
	Jobs     map[string]Job    `yaml:"jobs"`
}

// Job is one job of a workflow.
type Job struct {
	Conditions `yaml:",inline"`
	Needs      any `yaml:"needs"`
	RunsOn     any `yaml:"runs-on"`
	Strategy   struct {
		Matrix any `yaml:"matrix"`
	} `yaml:"strategy"`
	Env      map[string]string `yaml:"env"`
	Defaults Defaults          `yaml:"defaults"`
	Steps    []Step            `yaml:"steps"`
}

// Step is one step of a job. It either uses an action or runs a script.
type Step struct {
	Conditions  `yaml:",inline"`
	RunSettings `yaml:",inline"`
	Uses        string            `yaml:"uses"`
	Run         string            `yaml:"run"`
	Env         map[string]string `yaml:"env"`
}

// Conditions say whether a job or step runs, and whether its failure counts.
type Conditions struct {
	If              string `yaml:"if"`
	ContinueOnError string `yaml:"continue-on-error"`
}

// Defaults are the settings that a workflow or job gives to its steps.
type Defaults struct {
	Run RunSettings `yaml:"run"`
}

// RunSettings say how a step's script is run.
type RunSettings struct {
	Shell            string `yaml:"shell"`
	WorkingDirectory string `yaml:"working-directory"`
}

// Parse reads a workflow file.
func Parse(text string) (Workflow, error) {
	var w Workflow
	err := yaml.Unmarshal([]byte(text), &w)
	return w, err
}

// RunsAtEvery reports whether every event of a kind, such as "push", starts the workflow. With a filter on branches or
// paths, not every one does.
func (w Workflow) RunsAtEvery(event string) bool {
	if events, isMap := w.On.(map[string]any); isMap {
		value, listed := events[event]
		filters, _ := value.(map[string]any)
		return listed && len(filters) == 0
	}
	return slices.Contains(stringList(w.On), event)
}

var alwaysTrue = regexp.MustCompile(`^(\$\{\{)? *(true|always\(\)|success\(\)|!cancelled\(\)) *(\}\})?$`)

// Binding reports whether a job or step is unconditional, and its failure fails the workflow.
func (c Conditions) Binding() bool {
	unconditional := c.If == "" || alwaysTrue.MatchString(c.If)
	failureCounts := c.ContinueOnError == "" || c.ContinueOnError == "false"
	return unconditional && failureCounts
}

// JobBinds reports whether the named job is binding, and so are all the jobs that it waits for.
func (w Workflow) JobBinds(name string) bool { return w.jobBinds(name, nil) }

// jobBinds is given the jobs that wait for this one, to notice a cycle.
func (w Workflow) jobBinds(name string, waiting []string) bool {
	job, exists := w.Jobs[name]
	if !exists || !job.Binding() || slices.Contains(waiting, name) {
		return false
	}
	for _, needed := range stringList(job.Needs) {
		if !w.jobBinds(needed, append(waiting, name)) {
			return false
		}
	}
	return true
}

var matrixReference = regexp.MustCompile(`^\$\{\{ *matrix\.([\w-]+) *\}\}$`)

// RunnerLabels returns what the job runs on, for every row of its matrix.
func (j Job) RunnerLabels() []string {
	if group, isMap := j.RunsOn.(map[string]any); isMap {
		return stringList(group["labels"])
	}
	label, _ := j.RunsOn.(string)
	reference := matrixReference.FindStringSubmatch(label)
	if reference == nil {
		return stringList(j.RunsOn)
	}
	key := reference[1]
	matrix, _ := j.Strategy.Matrix.(map[string]any)
	labels := stringList(matrix[key])
	extraRows, _ := matrix["include"].([]any)
	for _, row := range extraRows {
		values, _ := row.(map[string]any)
		labels = append(labels, stringList(values[key])...)
	}
	return labels
}

// Steps returns a job's steps, each with the variables and settings that it inherits from the job and the workflow.
func (w Workflow) Steps(job Job) []Step {
	var steps []Step
	for _, step := range job.Steps {
		env := map[string]string{}
		maps.Copy(env, w.Env)
		maps.Copy(env, job.Env)
		maps.Copy(env, step.Env)
		step.Env = env
		step.Shell = cmp.Or(step.Shell, job.Defaults.Run.Shell, w.Defaults.Run.Shell)
		step.WorkingDirectory = cmp.Or(step.WorkingDirectory, job.Defaults.Run.WorkingDirectory, w.Defaults.Run.WorkingDirectory)
		steps = append(steps, step)
	}
	return steps
}

// UsesBash reports whether the step's script is for bash or sh, as it is by default on all but Windows.
func (s Step) UsesBash() bool { return s.Shell == "" || s.Shell == "bash" || s.Shell == "sh" }

var expression = regexp.MustCompile(`(?s)\$\{\{.*?\}\}`)

// Script returns the step's script in a form that a shell can parse. GitHub fills in each ${{ expression }} before the
// shell starts; here a shell variable of unknown value takes its place.
func (s Step) Script() string {
	return expression.ReplaceAllLiteralString(s.Run, "${GITHUB_EXPRESSION}")
}

// stringList reads a value that may be one string or a list of them.
func stringList(value any) []string {
	var list []string
	switch value := value.(type) {
	case string:
		list = append(list, value)
	case []any:
		for _, item := range value {
			list = append(list, stringList(item)...)
		}
	}
	return list
}
