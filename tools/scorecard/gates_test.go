//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

// smallTree has a Makefile in the manner of the real one, and CI that runs the same script in both of its forms.
func smallTree(t *testing.T, script string, edits ...edit) *workspace {
	t.Helper()
	testtree.Need(t, "make", "bash")
	w, err := newWorkspace()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.remove)
	for _, e := range append([]edit{
		{"Makefile", "", `PLATFORMS = ` + strings.Join(platforms, " ") + `
COUNT = 150
cuda-emulate:
	go run -tags weft_checkout ./tools/cudabuild emulate $(if $(FAMILY),-family $(FAMILY)) $(ARGS)
cuda-mutate:
	go run ./tools/mutate $(if $(FAMILY),-family $(FAMILY)) $(if $(SEED),-seed $(SEED)) -count $(COUNT) $(ARGS)
cuda-setup:
	go run ./tools/cudabuild setup
cuda-build:
	go run ./tools/cudabuild exec go build -tags cuda -o bin/ ./cmd/weft
	go run ./tools/cudabuild verify
pure-go:
	set -e; $(foreach p,$(PLATFORMS),CGO_ENABLED=0 GOOS=$(subst /, GOARCH=,$(p)) go build ./...;)
test:
	go test ./... $(ARGS)
lint:
	tools/lint.sh $(PATHS)
docs-check:
	go run ./tools/doccheck $(ARGS)
`},
		{"settings.sh", "", "export FAMILY=awq\n"},
		{ciScript, "", "set -e\n" + script + "\n"},
		{ciWorkflow, "", `on: [push, pull_request]
jobs:
  all:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: |
          ` + script + "\n"},
	}, edits...) {
		e.apply(t, w)
	}
	return w
}

func TestAGateMustBeWhole(t *testing.T) {
	for _, c := range []struct {
		gate            gate
		whole, narrowed []string
	}{
		{emulatorGate, []string{"make cuda-emulate FAMILY=", "export FAMILY=awq; unset FAMILY; make cuda-emulate"}, []string{
			"make cuda-emulate FAMILY=awq", "make cuda-emulate ARGS=-quick", "make cuda-emulate ARGS='-run add'",
			"make cuda-emulate ARGS=-variant=default", "make cuda-emulate ARGS=-list", "FAMILY=awq make cuda-emulate",
			"export ARGS=-quick; make cuda-emulate", "FAMILY=awq; export FAMILY; make cuda-emulate",
			"MAKEFLAGS=FAMILY=awq make cuda-emulate", "source settings.sh; make cuda-emulate", "make cuda-emulate FAMILY=$1",
			"make cuda-emulate ARGS=$(cat flags)", "WEFT_CUDA_HOPPER=0 make cuda-emulate", "WEFT_SOURCES=old make cuda-emulate",
			"GOFLAGS=-exec=true make cuda-emulate", "make cuda-emulate || true", "true",
		}},
		{mutationGate, []string{"make cuda-mutate", "make cuda-mutate SEED=$RANDOM COUNT=20"}, []string{
			"make cuda-mutate COUNT=0", "make cuda-mutate COUNT=1", "make cuda-mutate COUNT=$N", "make cuda-mutate FAMILY=awq",
			"make cuda-mutate ARGS=-list", "make cuda-mutate ARGS='-count 1'",
		}},
		{buildGate, []string{"WEFT_CUDA_ARCH=release make cuda-setup cuda-build"}, []string{
			"make cuda-setup cuda-build WEFT_CUDA_ARCH=90", "export WEFT_CUDA_ARCH=80; make cuda-setup cuda-build",
			"NVCC_APPEND_FLAGS=-G make cuda-setup cuda-build", "WEFT_CUDA_VERSION=$OTHER make cuda-setup cuda-build",
		}},
		{crossBuildGate, nil, []string{"make pure-go PLATFORMS=linux/amd64", "make pure-go PLATFORMS="}},
		{testGate, []string{"GOFLAGS=-count=1 WEFT_TEST_TOOLS=1 make test", "GOFLAGS=-vet=off make test", `more=(WEFT_TEST_HUB=1); env "${more[@]}" make test`}, []string{
			"GOFLAGS=-run=None make test", "GOFLAGS=-short make test", "GOFLAGS=-count=0 make test", "make test ARGS='-skip Witness'",
			`less=(GOFLAGS=-run=None); env "${less[@]}" make test`, "go env -w GOFLAGS=-run=None; make test", "go test ./gguf",
		}},
		{lintGate, nil, []string{"make lint PATHS=gguf"}},
		{docsGate, nil, []string{"make docs-check ARGS=-list", "make docs-check ARGS='-run README'"}},
	} {
		for wantDebt, scripts := range map[int][]string{0: append(c.whole, "make "+c.gate.call), 2: c.narrowed} {
			for _, script := range scripts {
				t.Run(script, func(t *testing.T) {
					t.Parallel()
					var r result
					smallTree(t, script).requireGates(&r, c.gate)
					if len(r.Defects) != wantDebt {
						t.Errorf("the defects are %q; want %d", r.Defects, wantDebt)
					}
				})
			}
		}
	}
}

func TestAGateNarrowedFromAfar(t *testing.T) {
	const hosted, local = "no hosted job", ciScript + " never"
	for name, c := range map[string]struct {
		edit
		says string
	}{
		"a default":         {edit{"Makefile", "COUNT =", "FAMILY ?= awq\nCOUNT ="}, local},
		"a target's own":    {edit{"Makefile", "COUNT =", "cuda-emulate: ARGS += -quick\nCOUNT ="}, local},
		"an export":         {edit{"Makefile", "COUNT =", "export WEFT_CUDA_CUBLAS = 0\nCOUNT ="}, local},
		"the recipe":        {edit{"Makefile", "cudabuild emulate", "cudabuild emulate -quick"}, local},
		"only when hosted":  {edit{"Makefile", "COUNT =", "ARGS = $(if $(CI),-quick)\nCOUNT ="}, hosted},
		"the workflow's":    {edit{ciWorkflow, "jobs:", "env: {FAMILY: awq}\njobs:"}, hosted},
		"the job's":         {edit{ciWorkflow, "    steps:", "    env: {ARGS: '${{ matrix.args }}'}\n    steps:"}, hosted},
		"an earlier step's": {edit{ciWorkflow, "uses: actions/checkout@v5", `run: echo "FAMILY=awq" >>"$GITHUB_ENV"`}, hosted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var r result
			smallTree(t, "make cuda-emulate", c.edit).requireGates(&r, emulatorGate)
			requireDebt(t, &r, c.says)
		})
	}
}

func TestWorkflowsMustStart(t *testing.T) {
	const image, action = "runs-on: ubuntu-latest", "actions/checkout@v5"
	const matrix = "runs-on: ${{ matrix.os }}\n    strategy:\n      matrix:\n        "
	for _, c := range []struct{ old, replacement, says string }{
		{image, "runs-on: ubuntu-24.04", ""},
		{image, "runs-on: [self-hosted, gpu]", ""},
		{image, "runs-on: ubuntu-20.04", "ubuntu-20.04, a retired or unknown"},
		{image, "runs-on: ubuntu-99.04", "ubuntu-99.04, a retired or unknown"},
		{image, matrix + "os: [ubuntu-latest, macos-11]", "macos-11, a retired"},
		{image, matrix + "include: [{os: windows-2019}]", "windows-2019, a retired"},
		{action, "actions/checkout@v6.0.1", ""},
		{action, "actions/checkout@v4", "needs Node 20"},
		{action, "actions/checkout@0123abc", "may need Node 20"},
		{action, "someone/something@v9", "may need Node 20"},
		{action, "*anchor", "cannot be read"},
	} {
		var r result
		smallTree(t, "true", edit{ciWorkflow, c.old, c.replacement}).requireWorkflowsStart(&r)
		requireDebt(t, &r, c.says)
	}
}
