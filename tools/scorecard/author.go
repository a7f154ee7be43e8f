package main

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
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
	checks := func(all commands) bool {
		return slices.ContainsFunc(all.find("go", "run", "./tools/abicheck"), func(c shell.Command) bool {
			return slices.Equal(c.Args[3:], []string{"-c11"})
		})
	}
	recipe := w.make("cuda-check")
	r.require(checks(recipe), "`make cuda-check` does not run `go run ./tools/abicheck -c11`", "make that its recipe")
	r.require(len(recipe.find("go")) == len(recipe) && !recipe.runs(builder...),
		"`make cuda-check` needs more than Go", "move the other commands to another target")
	r.require(checks(powerShellCommands(w.read("tools/ci.ps1"))), "tools/ci.ps1 does not pass on the status of abicheck",
		"have it run `go run ./tools/abicheck -c11`, then `exit $LASTEXITCODE`")
	r.require(w.toolTellsApart("tools/abicheck", []string{"-header", "f.h", "-src", "f.c", "-go", "f.go", "-prefix", "f_"},
		map[string]string{"f.h": "int f_x(int);", "f.c": "int f_x(int a) { return a; }", "f.go": "package f"},
		map[string]string{"f.c": "int f_x(long a) { return a; }"}),
		"tools/abicheck does not tell a wrong parameter type from a right one", "make it exit 1 on a mismatch, and 0 otherwise")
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

// toolTellsApart builds one of the workspace's tools, and reports whether it exits 0 in a folder of good files and 1
// once the bad ones are written over them.
func (w *workspace) toolTellsApart(tool string, args []string, good, bad map[string]string) bool {
	dir := filepath.Join(w.scratch, path.Base(tool))
	program := dir + ".exe" // Windows needs the ending, and nothing else minds it
	if os.MkdirAll(dir, 0o755) != nil || w.command("go", "build", "-ldflags=-s -w", "-o", program, "./"+tool).Run() != nil {
		return false
	}
	for want, files := range []map[string]string{good, bad} {
		for name, text := range files {
			if os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644) != nil {
				return false
			}
		}
		cmd := w.command(append([]string{program}, args...)...)
		cmd.Dir = dir
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != want {
			return false
		}
	}
	return true
}

func abiParity(w *workspace, r *result) {
	r.Detail = "the header, its definitions and the cgo calls agree"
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
	r.Detail = fmt.Sprintf("%d families and %d compute entry points have a witness against cpuref", len(rig.Families), entryPoints)
}
