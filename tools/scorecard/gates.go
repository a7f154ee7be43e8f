package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
)

const ciScript = ".ci/run"

// gate is a check that CI must run whole. It is judged by the commands that are run in the end, so it does not matter
// whether a workflow, .ci/run or the Makefile narrowed it. Each lists the arguments that it allows, not those it forbids.
type gate struct {
	call   string // the words after make that run it
	what   string
	heldBy func(commands) bool
}

// requireGates requires each gate of a workflow job, and of the CI script.
func (w *workspace) requireGates(r *result, gates ...gate) {
	for _, g := range gates {
		holds := func(all commands) bool { return g.heldBy(all.unsteered()) }
		fix := fmt.Sprintf("run `make %s` there unconditionally, with no argument or variable that narrows it, and let its failure count", g.call)
		r.require(slices.ContainsFunc(w.jobs(), holds), "no hosted job "+g.what+" at every push and pull request", fix)
		r.require(holds(w.ciCommands()), ciScript+" never "+g.what, fix)
	}
}

// unsteered leaves out the commands whose environment could make them do less.
func (all commands) unsteered() commands {
	return slices.DeleteFunc(slices.Clone(all), func(c shell.Command) bool {
		for name, value := range c.Env {
			if value != "" && steers(name, value) {
				return true
			}
		}
		return false
	})
}

// steers suspects every variable of Weft's and nvcc's, but for those that name a folder or turn more tests on.
func steers(name, value string) bool {
	switch name {
	case "GOFLAGS":
		flags, rest := parseFlags(strings.Fields(value))
		return !flags.harmlessToGo() || len(rest) > 0
	case "WEFT_CUDA_ARCH":
		return value != "release"
	case "WEFT_CACHE", "WEFT_CUDA_HOME", "WEFT_TESTDATA":
		return false
	case "WEFT_TEST_BACKEND":
		return value != "cuda"
	}
	return strings.HasPrefix(name, "NVCC_") || strings.HasPrefix(name, "WEFT_") && !strings.HasPrefix(name, "WEFT_TEST_")
}

// leastMutants is the smallest sample that counts as one.
const leastMutants = 6

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

var (
	abiGate        = gate{"cuda-check", "compares the header with its definitions and calls", checksABI}
	vetGate        = gate{"cuda-vet", "runs `go vet -tags cuda ./...`", vetsBinding}
	apiGate        = gate{"api-check", "checks the recorded API", callsTool("apicheck")}
	lintGate       = gate{"lint", "lints the whole tree", lintsAll}
	buildGate      = gate{"cuda-setup cuda-build", "installs nvcc, links cmd/weft with it and verifies the release set", buildsRelease}
	emulatorGate   = gate{"cuda-emulate", "runs every witness and kernel on the emulator", callsTool("cudabuild", "emulate")}
	mutationGate   = gate{fmt.Sprint("cuda-mutate SEED=1 COUNT=", leastMutants), fmt.Sprintf("tries %d or more mutants drawn from every family", leastMutants), samplesMutants}
	scorecardGate  = gate{"scorecard-check", "checks the scorecard", callsTool("scorecard", "--check", reportFile)}
	crossBuildGate = gate{"pure-go", "builds every package for all six platforms with CGO_ENABLED=0", crossBuilds}
	dependencyGate = gate{"pure-go", "looks for cgo in dependencies", callsTool("purego")}
	testGate       = gate{"test", "runs every test", testsAll}
	docsGate       = gate{"docs-check", "runs all the documented commands", callsTool("doccheck")}
)

func callsTool(name string, args ...string) func(commands) bool {
	return func(all commands) bool { return all.runsTool(name, args...) }
}

func checksABI(all commands) bool { return all.runsTool("abicheck", "-c11") }

func vetsBinding(all commands) bool {
	return slices.ContainsFunc(all.goCommands("vet"), func(g goCommand) bool {
		return slices.Contains(g.tags, "cuda") && g.names("...") && g.env["CGO_ENABLED"] != "0"
	})
}

func lintsAll(all commands) bool {
	return slices.ContainsFunc(all.find("tools/lint.sh"), func(c shell.Command) bool { return len(c.Args) == 1 })
}

func buildsRelease(all commands) bool {
	return all.runsTool("cudabuild", "setup") && all.linksWithNVCC("cmd/weft") && all.runsTool("cudabuild", "verify")
}

func samplesMutants(all commands) bool {
	return slices.ContainsFunc(all.toolCalls("mutate"), func(args []string) bool {
		flags, rest := parseFlags(args, "seed", "count", "jobs")
		text, limited := flags["count"]
		count, _ := strconv.Atoi(text) // what is no number counts as none
		return len(rest) == 0 && flags.only("seed", "count", "jobs", "v") && (!limited || count >= leastMutants)
	})
}

func crossBuilds(all commands) bool {
	var built []string
	for _, g := range all.goCommands("build") {
		if g.env["CGO_ENABLED"] == "0" && g.names("...") {
			built = append(built, g.env["GOOS"]+"/"+g.env["GOARCH"])
		}
	}
	return !slices.ContainsFunc(platforms, func(platform string) bool { return !slices.Contains(built, platform) })
}

func testsAll(all commands) bool {
	return slices.ContainsFunc(all.goCommands("test"), func(g goCommand) bool { return g.names("...") })
}
