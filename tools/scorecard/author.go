package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/abi"
	"github.com/weft/weft/tools/internal/cdecl"
	"github.com/weft/weft/tools/internal/rig"
	"github.com/weft/weft/tools/internal/shell"
)

const header = "cuda/cuda_backend.h"

func localStaticCheck(w *workspace, r *result) {
	r.Detail = "make cuda-check and tools/ci.ps1 run abicheck with Go alone, and it catches a planted mismatch"
	recipe := w.make("cuda-check")
	r.require(checksABI(recipe), "`make cuda-check` does not run `go run ./tools/abicheck -c11`", "make that its recipe")
	r.require(len(recipe.find("go")) == len(recipe) && !recipe.runs(builder...),
		"`make cuda-check` needs more than Go", "move the other commands to another target")
	r.require(checksABI(powerShellCommands(w.read("tools/ci.ps1"))), "tools/ci.ps1 does not pass on the status of abicheck",
		"have it run `go run ./tools/abicheck -c11`, then `exit $LASTEXITCODE`")
	r.require(w.toolCatches("tools/abicheck", map[string]string{
		header:            "\nint weft_planted(int a);\n",
		"cuda/planted.cu": "extern \"C\" int weft_planted(long a) { return 0; }\n",
	}), "tools/abicheck does not pass this tree and fail it with a wrong parameter type", "make it exit 1 on a mismatch, and 0 otherwise")
}

var (
	powerShellText = regexp.MustCompile(`(?s)<#.*?#>|@["'].*?\n["']@|"[^"]*"|'[^']*'|#[^\n]*`)
	powerShellExit = regexp.MustCompile(`(?i)\b(exit|return)\b`)
)

// powerShellCommands returns the command whose status the script's first exit passes on, if it lies in no block but a try.
func powerShellCommands(script string) commands {
	script = powerShellText.ReplaceAllString(script, "")
	exit := powerShellExit.FindStringIndex(script)
	if exit == nil || !strings.HasPrefix(script[exit[0]:], "exit $LASTEXITCODE") {
		return nil
	}
	before := strings.TrimSpace(script[:exit[0]])
	if strings.Count(before, "{")-strings.Count(before, "}") > strings.Count(before, "try {") {
		return nil
	}
	return shell.Binding(before[strings.LastIndex(before, "\n")+1:], shell.Options{})
}

// toolCatches reports whether one of the copy's tools exits 0 on the copy, and 1 once the fault's texts are appended to
// their files. It puts the files back.
func (w *workspace) toolCatches(folder string, fault map[string]string) (caught bool) {
	tool := w.program(folder, nil)
	if _, err := tool(); err != nil {
		return false
	}
	for name, addition := range fault {
		text := w.read(name)
		defer func() {
			err := os.WriteFile(w.path(name), []byte(text), 0o644)
			if !slices.Contains(w.files, name) {
				err = os.Remove(w.path(name))
			}
			caught = caught && err == nil
		}()
		if os.WriteFile(w.path(name), []byte(text+addition), 0o644) != nil {
			return false
		}
	}
	_, err := tool()
	exit, exited := errors.AsType[*exec.ExitError](err)
	return exited && exit.ExitCode() == 1
}

func abiParity(w *workspace, r *result) {
	report, err := abi.Check(abi.Weft(w.root))
	if !r.require(err == nil, w.relative(fmt.Sprint("the ABI cannot be checked: ", err)), "restore the header, sources and binding") ||
		!r.require(report.Calls > 0, "no Go file calls the library", "restore the cgo binding") {
		return
	}
	for _, f := range report.Findings {
		if f.Advisory {
			r.advise("%s", f.Message)
		} else {
			r.require(false, w.relative(fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)), "make the three agree; `make cuda-check` tells")
		}
	}
	r.subject = fmt.Sprintf("%d prototypes", len(report.Prototypes))
	r.Detail = r.subject + " agree with their definitions and the cgo calls"
	r.met = max(0, len(report.Prototypes)-len(r.Defects))
}

func cpurefParityCoverage(w *workspace, r *result) {
	list := w.witnesses()
	families, covered := map[string]bool{}, map[string]bool{}
	for _, wit := range list.witnesses {
		if slices.Contains(rig.Families, wit.family) && list.hasOracle(wit) && len(wit.entryPoints) > 0 {
			families[wit.family] = true
			maps.Copy(covered, wit.entryPoints)
		}
	}
	for _, family := range rig.Families {
		r.require(families[family], "the family "+family+" has no witness that holds a kernel to cpuref",
			"register one in "+witnessFolder)
	}
	entryPoints := 0
	for _, f := range cdecl.Parse(w.read(header)).Funcs {
		if strings.HasPrefix(f.Name, computePrefix) {
			entryPoints++
			r.require(covered[f.Name], "no witness reaches "+f.Name, "register one in "+witnessFolder+" that calls its Go method")
		}
	}
	w.requireWitnessesCanFail(r)
	r.Detail = fmt.Sprintf("%d families and %d compute entry points have a witness against cpuref; each fails with its op skipped",
		len(rig.Families), entryPoints)
}

// requireWitnessesCanFail runs the witnesses with ops that do nothing. One that passes then has checked nothing.
func (w *workspace) requireWitnessesCanFail(r *result) {
	const fix = "compare what the op wrote with cpuref's result"
	for _, wit := range w.witnesses().witnesses {
		r.require(wit.selfComparison == "", "the witness "+wit.name+" compares a value with itself, at "+wit.selfComparison, fix)
	}
	cases, err := w.runCases("-backend", "ref", "-idle")
	if !r.require(len(cases) > 0, fmt.Sprint("`witness -backend ref -idle` runs no case: ", err), "mend tools/witness") {
		return
	}
	for _, wit := range w.witnesses().witnesses {
		own := casesOf(cases, wit.name)
		if r.require(len(own) > 0, "the witness "+wit.name+" is never tried with its op skipped", "give it a case") {
			own = slices.DeleteFunc(own, func(c caseResult) bool { return c.status == "FAIL" })
			r.require(len(own) == 0, fmt.Sprintf("the witness %s does not fail with its op skipped, in %s", wit.name, someOf(own)), fix)
		}
	}
}
