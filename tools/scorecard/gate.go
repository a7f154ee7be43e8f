package main

import (
	"go/build"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/abi"
)

func cgoTypecheckGate(w *workspace, r *result) {
	r.Detail = "the workflow and .ci/run vet with the cuda tag and run the other static checks whole, on current images and actions"
	w.requireGates(r, vetGate, abiGate, apiGate, lintGate)

	// The binding must be shown to type-check without the toolkit. If no job vets it, that is already debt above.
	vetting := filter(w.jobs(), vetGate.isHeldBy)
	withoutToolkit := filter(vetting, func(job commands) bool { return !job.runs(builderWith("setup")...) })
	r.require(len(vetting) == 0 || len(withoutToolkit) > 0,
		"the only job that vets the binding installs the toolkit",
		"vet in a job that has none")

	w.requireWorkflowsStart(r)
}

func nvccCompileGate(w *workspace, r *result) {
	r.Detail = "the workflow and .ci/run link and verify the release set, and run the whole emulator, a mutation sample and the scorecard"
	w.requireGates(r, buildGate, emulatorGate, mutationGate, scorecardGate)
}

func pureGoGuard(w *workspace, r *result) {
	r.Detail = "no cgo without the tag; the workflow and .ci/run check dependencies, build six platforms without cgo and run every test"
	offenders := w.defaultCgoFiles()
	r.require(offenders == nil, "the default build holds cgo: "+strings.Join(offenders, ", "), "put it behind `//go:build cuda`")
	w.requireGates(r, crossBuildGate, dependencyGate, testGate)

	cgoFile := map[string]string{"cpuref/planted.go": "package cpuref\n\nimport \"C\"\n"}
	r.require(w.toolCatches("tools/purego", cgoFile),
		"tools/purego does not pass this tree and fail it with cgo added",
		"make it exit 1 on cgo, and 0 otherwise")
}

// defaultCgoFiles returns the files that import "C" and are built without any tag, on some platform.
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
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		if matched, _ := buildContext(goos, goarch).MatchFile(filepath.Split(file)); matched {
			return true
		}
	}
	return false
}

func buildContext(goos, goarch string, tags ...string) *build.Context {
	return &build.Context{
		GOOS:        goos,
		GOARCH:      goarch,
		Compiler:    "gc",
		CgoEnabled:  true,
		BuildTags:   tags,
		ReleaseTags: build.Default.ReleaseTags,
	}
}
