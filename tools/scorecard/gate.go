package main

import (
	"fmt"
	"go/build"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/abi"
	"github.com/weft/weft/tools/internal/shell"
	"github.com/weft/weft/tools/internal/yaml"
)

func (w *workspace) workflowFiles() []string {
	return w.match(".github/workflows/*.yml", ".github/workflows/*.yaml")
}

// gates returns the commands of each job that runs on a hosted runner at every push and pull request.
func (w *workspace) gates() []commands {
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

var (
	hostedRunner = regexp.MustCompile(`^(ubuntu|macos|windows)-(latest|\d)`)
	matrixValue  = regexp.MustCompile(`^\$\{\{ *matrix\.([\w-]+) *\}\}$`)
)

func isHosted(job *yaml.Node) bool {
	labels := job.Get("runs-on").List()
	if key := matrixValue.FindStringSubmatch(job.Get("runs-on").Text()); key != nil {
		labels = job.Get("strategy", "matrix", key[1]).List()
	}
	return len(labels) > 0 && !slices.ContainsFunc(labels, func(n *yaml.Node) bool { return !hostedRunner.MatchString(n.Text()) })
}

func (w *workspace) jobCommands(workflow, job *yaml.Node) commands {
	var all commands
	for _, step := range job.Get("steps").List() {
		opts, settings := shell.Options{Errexit: true, Env: map[string]string{}}, map[string]*yaml.Node{}
		for _, level := range []*yaml.Node{workflow, job, step} {
			for name, value := range level.Get("env").Entries() {
				opts.Env[name] = value.Text()
			}
			maps.Copy(settings, level.Get("defaults", "run").Entries())
		}
		maps.Copy(settings, step.Entries())
		opts.Pipefail = settings["shell"].Text() == "bash"
		if binds(step) && slices.Contains([]string{"", "bash", "sh"}, settings["shell"].Text()) &&
			path.Clean(settings["working-directory"].Text()) == "." {
			all = append(all, w.script(step.Get("run").Text(), opts, 0)...)
		}
	}
	return all
}

const ciScript = ".ci/run"

// requireGate requires the same thing of a workflow job and of the CI script.
func (w *workspace) requireGate(r *result, what, target string, does func(commands) bool) {
	r.require(slices.ContainsFunc(w.jobs(), does),
		"no hosted job "+what+" at every push and pull request",
		fmt.Sprintf("add an unconditional step `make %s` to .github/workflows/ci.yml, whose failure fails the job", target))
	r.require(does(w.ciCommands()),
		ciScript+" never "+what,
		fmt.Sprintf("add `make %s` to it, outside any branch and under `set -e`", target))
}

func cgoTypecheckGate(w *workspace, r *result) {
	r.Detail = "the workflow and .ci/run vet every package with the cuda tag"
	vets := func(all commands) bool {
		return slices.ContainsFunc(all.goCommands("vet"), func(g goCommand) bool {
			return slices.Contains(g.tags, "cuda") && slices.Contains(g.packages, "...") && g.env["CGO_ENABLED"] != "0"
		})
	}
	w.requireGate(r, "runs `go vet -tags cuda ./...`", "cuda-vet", vets)
	r.require(!slices.ContainsFunc(w.jobs(), vets) || slices.ContainsFunc(w.jobs(), func(job commands) bool {
		return vets(job) && !job.runs(builderWith("setup")...)
	}), "the only job that vets the binding installs the toolkit", "vet in a job that has none")
	for _, file := range w.workflowFiles() {
		if _, err := yaml.Parse(w.read(file)); err != nil {
			r.advise("%s earns nothing, since it cannot be read: %v", file, err)
		}
	}
}

func nvccCompileGate(w *workspace, r *result) {
	r.Detail = "the workflow and .ci/run install nvcc, link the release set and read it back"
	w.requireGate(r, "installs nvcc, links cmd/weft with it and verifies the release set", "cuda-setup cuda-build", func(all commands) bool {
		return all.runs(builderWith("setup")...) && all.linksWithNVCC("cmd/weft") &&
			slices.ContainsFunc(all.find(builderWith("verify")...), func(c shell.Command) bool {
				return c.Env["WEFT_CUDA_ARCH"] == "" || c.Env["WEFT_CUDA_ARCH"] == "release"
			})
	})
	emulates := func(all commands) bool {
		return all.runs(builderWith("-emulate", "exec")...) && all.runs("build/emulator/witness", "-backend", "cuda")
	}
	if !slices.ContainsFunc(w.jobs(), emulates) || !emulates(w.ciCommands()) {
		r.advise("the workflow and .ci/run do not both run `make cuda-emulate`")
	}
}

func pureGoGuard(w *workspace, r *result) {
	r.Detail = "no cgo without the tag; the workflow and .ci/run check dependencies and build with CGO_ENABLED=0"
	offenders := w.defaultCgoFiles()
	r.require(offenders == nil, "the default build holds cgo: "+strings.Join(offenders, ", "), "put it behind `//go:build cuda`")
	w.requireGate(r, "builds every package with CGO_ENABLED=0", "pure-go", func(all commands) bool {
		return slices.ContainsFunc(all.goCommands("build"), func(g goCommand) bool {
			return g.env["CGO_ENABLED"] == "0" && slices.Contains(g.packages, "...")
		})
	})
	w.requireGate(r, "looks for cgo in dependencies", "pure-go", func(all commands) bool { return all.runs("go", "run", "./tools/purego") })
	r.require(w.toolTellsApart("tools/purego", nil,
		map[string]string{"go.mod": "module m\n", "m.go": "package m\n"}, map[string]string{"c.go": "package m\nimport \"C\"\n"}),
		"tools/purego does not tell a module with cgo from one without", "make it exit 1 on cgo, and 0 otherwise")
}

func (w *workspace) defaultCgoFiles() []string {
	var found []string
	for _, name := range w.files {
		if path.Ext(name) != ".go" || slices.Contains(strings.Split(name, "/"), "testdata") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), w.path(name), nil, parser.ImportsOnly)
		if err == nil && abi.UsesCgo(file) && inDefaultBuild(w.path(name)) {
			found = append(found, name)
		}
	}
	return found
}

func inDefaultBuild(file string) bool {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			if matched, _ := buildContext(goos, goarch).MatchFile(filepath.Split(file)); matched {
				return true
			}
		}
	}
	return false
}

func buildContext(goos, goarch string, tags ...string) *build.Context {
	return &build.Context{GOOS: goos, GOARCH: goarch, Compiler: "gc", CgoEnabled: true, BuildTags: tags, ReleaseTags: build.Default.ReleaseTags}
}
