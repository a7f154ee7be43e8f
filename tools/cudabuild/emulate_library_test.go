package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/cuda"
	"github.com/weft/weft/tools/internal/testtree"
)

// needEmulatedLibrary guards the tests that compile every kernel. They use the user's cache, which `make cuda-emulate`
// has usually filled.
func needEmulatedLibrary(t *testing.T) (tree, *plan) {
	if os.Getenv("WEFT_TEST_EMULATOR") == "" {
		t.Skip("compiles all the kernels: set WEFT_TEST_EMULATOR=1")
	}
	t.Setenv("WEFT_TEST_TOOLS", "1")
	src := needEmulator(t)
	return src, must(emulatorPlan(localHost(), src))(t)
}

// runCProgram builds a C11 program from the sources that match, and returns what it prints.
func runCProgram(t *testing.T, pattern string, flags ...string) string {
	program := filepath.Join(t.TempDir(), "program")
	sources := must(filepath.Glob("../../" + pattern))(t)
	cc := must(localHost().compiler("CC", "gcc", "clang"))(t)
	strict := []string{"-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-g", "-o", program}
	outputOf(t, slices.Concat(cc, strict, sources, flags)...)
	return outputOf(t, program)
}

func TestCExampleOnTheInstalledLibrary(t *testing.T) {
	src, p := needEmulatedLibrary(t)
	testtree.Need(t, "pkg-config")
	prefix := t.TempDir()
	t.Setenv("DESTDIR", "")
	if err := install(must(build(localHost(), p, src, cuda.SourceHash()))(t), prefix); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PKG_CONFIG_PATH", filepath.Join(prefix, "lib/pkgconfig"))
	shared := outputOf(t, "pkg-config", "--cflags", "--libs", "weft") + " -lm -Wl,-rpath," + filepath.Join(prefix, "lib")
	static := strings.Replace(outputOf(t, "pkg-config", "--cflags", "--libs", "--static", "weft"),
		"-lweft", filepath.Join(prefix, "lib", archiveName), 1)
	for _, flags := range []string{shared, static} {
		output := runCProgram(t, "cuda/examples/attention.c", strings.Fields(flags)...)
		if !strings.HasPrefix(output, "Emulated") || strings.Count(output, "PASS") != 2 {
			t.Errorf("linked with %s:\n%s", flags, output)
		}
	}
}

var sanitize = []string{"-fsanitize=address,undefined", "-fno-sanitize-recover=all"}

// needSanitizedLibrary is needEmulatedLibrary with the runtime under the sanitizers.
func needSanitizedLibrary(t *testing.T) (tree, *plan) {
	src, p := needEmulatedLibrary(t)
	for i, u := range p.units {
		if strings.HasPrefix(u.source, "cuda/runtime/") {
			p.units[i].command = with(u.command, sanitize...)
		}
	}
	return src, p
}

func TestCLibraryRefusesBadCalls(t *testing.T) {
	src, p := needSanitizedLibrary(t)
	lib := must(build(localHost(), p, src, cuda.SourceHash()))(t)
	output := runCProgram(t, "cuda/emulator/tests/abi/*.c", slices.Concat(sanitize, []string{"-I../../cuda"}, lib.linkFlags())...)
	if !strings.HasPrefix(output, "PASS") {
		t.Error(output)
	}
	t.Log(output)
}

// A Go program brings its own debug information, and under -race a real sanitizer runtime. Neither may get in the way.
func TestCLibraryReportsLinesInsideGo(t *testing.T) {
	src, _ := needEmulatedLibrary(t)
	if runtime.GOOS != "linux" {
		t.Skip("reports have source lines on Linux only")
	}
	lib := emulateSource(t, src, `#define main run_named
#include "emulator/tests/mistakes.cu"
extern "C" void plant() {
    char name[] = "read_past_end", *args[] = {name, name};
    run_named(2, args);
    fflush(stdout);
}`)
	dir := t.TempDir()
	program := tree{"main.go": []byte("package main\n// void plant(void);\nimport \"C\"\nfunc main() { C.plant() }")}
	if err := program.write(dir); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CGO_ENABLED", "1")
	t.Setenv("CGO_LDFLAGS", strings.Join(lib.linkFlags(), " "))
	must(runIn(dir, []string{"go", "build", "-race", "-o", "program", "main.go"}))(t)
	report := outputOf(t, filepath.Join(dir, "program"))
	if !citesLine(report, "read_past_end", strings.Split(string(src["cuda/emulator/tests/mistakes.cu"]), "\n")) {
		t.Errorf("the report does not cite the faulty line: %s", report)
	}
}
