package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
)

const ciScript = ".ci/run"

// A gate is a check that CI must run in full. It is judged by the commands that are finally run, so it does not matter
// whether a workflow, .ci/run or the Makefile narrowed it. A gate accepts only arguments that it knows to be harmless.
type gate struct {
	call    string              // the words after make that run it
	what    string              // what it does, to complete "no hosted job ..."
	foundIn func(commands) bool // whether the commands include it, judging by their arguments
}

// isHeldBy reports whether the commands run the gate, with no argument or variable that narrows it.
func (g gate) isHeldBy(all commands) bool { return g.foundIn(all.unsteered()) }

// requireGates requires that each gate is run by some job of a workflow, and by the CI script too.
func (w *workspace) requireGates(r *result, gates ...gate) {
	for _, g := range gates {
		fix := fmt.Sprintf("run `make %s` there unconditionally, with no argument or variable that narrows it, and let its failure count", g.call)
		r.require(slices.ContainsFunc(w.jobs(), g.isHeldBy), "no hosted job "+g.what+" at every push and pull request", fix)
		r.require(g.isHeldBy(w.ciCommands()), ciScript+" never "+g.what, fix)
	}
}

// unsteered returns the commands that have no steering variable in their environment.
func (all commands) unsteered() commands {
	return filter(all, func(c shell.Command) bool {
		for name, value := range c.Env {
			if value != "" && steers(name, value) {
				return false
			}
		}
		return true
	})
}

// steers reports whether a variable could make a command do less. Every variable of Weft's or nvcc's is assumed to,
// except those that name a folder or turn more tests on.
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
	if strings.HasPrefix(name, "WEFT_TEST_") {
		return false
	}
	return strings.HasPrefix(name, "WEFT_") || strings.HasPrefix(name, "NVCC_")
}

// leastMutants is the smallest sample of mutants that the mutation gate accepts.
const leastMutants = 6

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

var (
	abiGate = gate{
		call:    "cuda-check",
		what:    "compares the header with its definitions and calls",
		foundIn: checksABI,
	}
	vetGate = gate{
		call:    "cuda-vet",
		what:    "runs `go vet -tags cuda ./...`",
		foundIn: vetsBinding,
	}
	apiGate = gate{
		call:    "api-check",
		what:    "checks the recorded API",
		foundIn: callsTool("apicheck"),
	}
	lintGate = gate{
		call:    "lint",
		what:    "lints the whole tree",
		foundIn: lintsAll,
	}
	buildGate = gate{
		call:    "cuda-setup cuda-build",
		what:    "installs nvcc, links cmd/weft with it and verifies the release set",
		foundIn: buildsRelease,
	}
	emulatorGate = gate{
		call:    "cuda-emulate",
		what:    "runs every witness and kernel on the emulator",
		foundIn: callsTool("cudabuild", "emulate"),
	}
	mutationGate = gate{
		call:    fmt.Sprint("cuda-mutate SEED=1 COUNT=", leastMutants),
		what:    fmt.Sprintf("tries %d or more mutants drawn from every family", leastMutants),
		foundIn: samplesMutants,
	}
	scorecardGate = gate{
		call:    "scorecard-check",
		what:    "checks the scorecard",
		foundIn: callsTool("scorecard", "--check", reportFile),
	}
	crossBuildGate = gate{
		call:    "pure-go",
		what:    "builds every package for all six platforms with CGO_ENABLED=0",
		foundIn: crossBuilds,
	}
	dependencyGate = gate{
		call:    "pure-go",
		what:    "looks for cgo in dependencies",
		foundIn: callsTool("purego"),
	}
	testGate = gate{
		call:    "test",
		what:    "runs every test",
		foundIn: testsAll,
	}
	docsGate = gate{
		call:    "docs-check",
		what:    "runs all the documented commands",
		foundIn: callsTool("doccheck"),
	}
)

func callsTool(name string, args ...string) func(commands) bool {
	return func(all commands) bool { return all.runsTool(name, args...) }
}

func checksABI(all commands) bool { return all.runsTool("abicheck", "-c11") }

func vetsBinding(all commands) bool {
	return slices.ContainsFunc(all.goCommands("vet"), func(g goCommand) bool {
		return slices.Contains(g.tags, "cuda") && g.hasPackage("./...") && g.env["CGO_ENABLED"] != "0"
	})
}

// lintsAll looks for the lint script with no paths after it.
func lintsAll(all commands) bool {
	return slices.ContainsFunc(all.find("tools/lint.sh"), func(c shell.Command) bool { return len(c.Args) == 1 })
}

func buildsRelease(all commands) bool {
	return all.runsTool("cudabuild", "setup") && all.linksWithNVCC("cmd/weft") && all.runsTool("cudabuild", "verify")
}

func samplesMutants(all commands) bool {
	return slices.ContainsFunc(all.toolCalls("mutate"), func(args []string) bool {
		flags, rest := parseFlags(args, "seed", "count", "jobs")
		if len(rest) > 0 || !flags.only("seed", "count", "jobs", "v") {
			return false
		}
		text, limited := flags["count"]
		if !limited {
			return true
		}
		count, err := strconv.Atoi(text)
		return err == nil && count >= leastMutants
	})
}

func crossBuilds(all commands) bool {
	var built []string
	for _, g := range all.goCommands("build") {
		if g.env["CGO_ENABLED"] == "0" && g.hasPackage("./...") {
			built = append(built, g.env["GOOS"]+"/"+g.env["GOARCH"])
		}
	}
	for _, platform := range platforms {
		if !slices.Contains(built, platform) {
			return false
		}
	}
	return true
}

func testsAll(all commands) bool {
	return slices.ContainsFunc(all.goCommands("test"), func(g goCommand) bool { return g.hasPackage("./...") })
}
