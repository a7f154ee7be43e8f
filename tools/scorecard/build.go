package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
)

const pinFile = "tools/cudabuild/cuda-version.txt"

// testBuilder runs the builder's planning tests, which ask nothing of this machine, and returns those that passed.
func (w *workspace) testBuilder() map[string]bool {
	output, _ := w.command("go", "test", "-json", "-vet=off", "./tools/cudabuild", // the events tell of a failure
		"-run", "^Test(HostPlans|Targets|SpillReport|VerifyTellsPTXFromMachineCode|VerifyHoldsKernelsToTheirBudgets|SetupFollowsThePin)$").Output()
	passed := map[string]bool{}
	for events := json.NewDecoder(bytes.NewReader(output)); ; {
		var event struct{ Action, Test string }
		if events.Decode(&event) != nil {
			return passed
		}
		passed[event.Test] = passed[event.Test] || event.Action == "pass"
	}
}

func buildPortable(w *workspace, r *result) {
	r.Detail = "the plans for five kinds of host pass their tests; the release set is whole and read back; spills have a budget"
	passes := func(test, subject string) {
		r.require(w.builderTests()[test], fmt.Sprintf("no passing test covers %s", subject),
			fmt.Sprintf("make `go test ./tools/cudabuild -run %s` pass", test))
	}
	for _, host := range []string{"WSL", "GPU server", "cloud image", "conda prefix", "Windows"} {
		passes("TestHostPlans/"+strings.ReplaceAll(host, " ", "_"), "the build plan for this host: "+host)
	}
	passes("TestTargets", "WEFT_CUDA_ARCH")
	passes("TestSpillReport", "the spill report")
	passes("TestVerifyTellsPTXFromMachineCode", "reading the targets back")
	passes("TestVerifyHoldsKernelsToTheirBudgets", "the spill budget")

	targets := strings.Split(loadGo(w).stringConstant("tools/cudabuild", "releaseTargets"), ",")
	for _, t := range []string{"sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120", "compute_80"} {
		r.require(slices.Contains(targets, t), "the release set lacks "+t, "add it to releaseTargets in tools/cudabuild")
	}
	r.require(w.make("cuda-build").unsteered().runsTool("cudabuild", "verify"), "`make cuda-build` does not verify the release set",
		"end its recipe with `cudabuild verify`, and set no variable that steers it")
	w.requireSpillsInBudget(r)
}

var (
	exactVersion   = regexp.MustCompile(`^(\d+\.\d+)\.\d+$`)
	versionMention = regexp.MustCompile(`(?i)\b(?:cuda|nvcc)(?:[-_ ]?(?:version|toolkit))?(?:[ :=-]+|: *["'])v?(\d\d\.\d+)(\.\d+)?`)
)

func toolchainPinned(w *workspace, r *result) {
	pin := strings.TrimSpace(w.read(pinFile))
	release := exactVersion.FindStringSubmatch(pin)
	if !r.require(release != nil, pinFile+" holds no exact version", "write nvcc's version there, in three parts") {
		return
	}
	r.Detail = fmt.Sprintf("%s pins nvcc %s; set-up, workflows, docs and the receipt agree", pinFile, pin)
	r.require(w.make("cuda-setup").runs(builderWith("setup")...) && w.builderTests()["TestSetupFollowsThePin"],
		"`make cuda-setup` does not install the pinned version", "have it run `cudabuild setup`, and make TestSetupFollowsThePin pass")
	if receipt, err := w.receipt(); err == nil { // floor_honesty tells of a missing one
		if r.require(strings.HasPrefix(receipt.NVCC, release[1]+"."), fmt.Sprintf("the receipt is for nvcc %q", receipt.NVCC), renewReceipt) &&
			receipt.NVCC != pin {
			r.advise("the receipt is for nvcc %s, another update of the pinned release", receipt.NVCC)
		}
	}
	guide := withoutComments(w.read(guideFile))
	for _, fact := range []string{pin, pinFile, "WEFT_CUDA_VERSION"} {
		r.require(strings.Contains(guide, fact), guideFile+" does not mention "+fact, "document the pin and its override there")
	}
	for _, file := range w.match("Makefile", ".ci", ".github", "*Dockerfile*", "*/*Dockerfile*", "README.md", "CONTRIBUTING.md",
		guideFile, "docs/c-library.md", "docs/serving.md") {
		for line := range strings.Lines(w.read(file)) {
			showsOverride := strings.HasSuffix(file, ".md") && strings.Contains(line, "WEFT_CUDA_VERSION")
			for _, mention := range versionMention.FindAllStringSubmatch(strings.ReplaceAll(line, "WEFT_", " "), -1) {
				r.require(mention[1] == release[1] || showsOverride, fmt.Sprintf("%s names CUDA %s", file, mention[1]),
					"name "+release[1]+", or move the pin")
			}
		}
	}
}

const acceptanceScript = "tools/cuda_acceptance.sh"

var phonyTargets = regexp.MustCompile(`(?m)^\.PHONY: (.*)$`)

// verbs returns the Makefile's phony targets, from make's own database.
func (w *workspace) verbs() []string {
	database, _ := w.command("make", "--question", "--print-data-base", ".PHONY").Output() // --question exits 1
	var verbs []string
	for _, match := range phonyTargets.FindAllStringSubmatch(string(database), -1) {
		verbs = append(verbs, strings.Fields(match[1])...)
	}
	return distinct(verbs)
}

func taskRunner(w *workspace, r *result) {
	r.Detail = "cuda-build, cuda-test and cuda-accept reach the real tools, and make help lists every verb"
	r.require(w.make("cuda-build").linksWithNVCC("cmd/weft"), "`make cuda-build` does not link cmd/weft with the kernels",
		"run `cudabuild exec go build -tags cuda` on it")
	test := w.make("cuda-test").unsteered()
	r.require(test.linksWithNVCC("tools/witness") && slices.ContainsFunc(test.find("bin/witness"), func(c shell.Command) bool {
		return slices.Equal(c.Args[1:], []string{"-backend", "cuda"})
	}), "`make cuda-test` does not build and run all the witnesses on the GPU", "depend on cuda-build, and run `bin/witness -backend cuda`")
	r.require(w.make("cuda-accept").unsteered().runs(acceptanceScript), "`make cuda-accept` does not run "+acceptanceScript,
		"make that its recipe, and set no variable that steers it")

	help, _ := w.command("make", "--silent", "help").Output() // a failed help lists nothing
	for _, verb := range w.verbs() {
		r.require(regexp.MustCompile(`(?m)^\s*`+regexp.QuoteMeta(verb)+`\s+\S`).Match(help),
			"`make help` does not list "+verb, "put a `## description` on its rule")
	}
}
