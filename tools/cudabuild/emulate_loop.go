package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// loopFolder holds the witness runner and, beside it, the emulated library.
const loopFolder = "build/emulator"

// runWitnesses is the kernel loop of a checkout. The runner links the library dynamically and reads the sources at run
// time, so after a kernel edit only the units that see it are compiled, and Go has nothing to do.
func runWitnesses(h host, lib *library, args []string, out io.Writer) error {
	folder, err := filepath.Abs(loopFolder)
	if err != nil {
		return err
	}
	shared, err := linkShared(lib, folder)
	if err != nil {
		return err
	}
	build := exec.Command(cmp.Or(h.getenv("GO"), "go"), "build", "-tags", "cuda,netgo,osusergo,weft_checkout",
		"-buildvcs=false", "-o", folder, "./tools/witness")
	flags := joinFlags([]string{"-L" + folder, "-lweft", "-Wl,-rpath," + folder})
	build.Env = append(os.Environ(), "CGO_ENABLED=1", "CGO_LDFLAGS="+strings.TrimSpace(flags+" "+h.getenv("CGO_LDFLAGS")))
	if err := runAttached(build); err != nil {
		return err
	}

	runner := exec.Command(filepath.Join(folder, "witness"), with([]string{"-backend", "cuda"}, args...)...)
	if len(args) > 0 {
		return runAttached(runner)
	}
	notes, err := os.CreateTemp(folder, "coverage-")
	if err != nil {
		return err
	}
	defer func() { _, _ = notes.Close(), os.Remove(notes.Name()) }() // the folder is scratch
	runner.Env = append(os.Environ(), "WEFT_EMULATOR_COVERAGE="+notes.Name())
	if err := runAttached(runner); err != nil {
		return err
	}
	return checkCoverage(h, shared, notes.Name(), out)
}

// kernelTag follows a kernel's name in its symbol. cuda/emulator/language.h puts it there, but gcc 12 leaves it off
// templates. Those are known by their one parameter, for whose type there is an emu_invoke.
const kernelTag = "[abi:kernel]"

// checkCoverage fails unless every kernel instantiation in a shared library is among the offsets that the emulator
// noted in a file. A kernel in a header is compiled once for each unit, and one of its copies must have run.
func checkCoverage(h host, shared, notes string, out io.Writer) error {
	symbols, err := h.output(cmp.Or(h.getenv("NM"), "nm"), "--demangle", "--defined-only", shared)
	if err != nil {
		return err
	}
	noted, err := os.ReadFile(notes)
	if err != nil {
		return err
	}
	offsets, ran := strings.Fields(string(noted)), map[string]bool{}
	for _, match := range functionSymbol.FindAllStringSubmatch(symbols, -1) {
		offset, name, parameter := match[1], strings.Replace(match[2], kernelTag, "", 1), match[3]
		if name != match[2] || strings.Contains(symbols, "emu_invoke<"+parameter+">") {
			ran[name] = ran[name] || slices.Contains(offsets, offset)
		}
	}
	var idle []string
	for name := range ran {
		if !ran[name] {
			idle = append(idle, name)
		}
	}
	slices.Sort(idle)
	switch {
	case len(ran) == 0:
		return errors.New("nm finds no kernel in " + shared)
	case len(idle) > 0:
		return fmt.Errorf("no witness runs %d of the %d kernel instantiations: %s", len(idle), len(ran), strings.Join(idle, ", "))
	}
	return printLine(out, fmt.Sprintf("All %d kernel instantiations ran.", len(ran)))
}

// functionSymbol matches a line of nm's such as "00a0 t void finish_sums<true, 1>(FinishParams)".
var functionSymbol = regexp.MustCompile(`(?m)^0*([0-9a-f]+) [tT] (?:void )?([^(\n]+)\((\w+)\)$`)
