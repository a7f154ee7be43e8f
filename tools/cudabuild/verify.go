package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// verify checks what the compiler made: its targets, its spills, and a known fault of ptxas. It reports all that is wrong.
func verify(h host, lib *library, out io.Writer) error {
	if len(lib.plan.targets) == 0 {
		return errors.New("the emulator has no targets to verify")
	}
	if name := lib.plan.kit.lacks(h); name != "" {
		return fmt.Errorf("%s has no %s: add it, or run `cudabuild setup` (make cuda-setup)", lib.plan.kit.root, name)
	}
	var problems []error
	for _, check := range []func(host, *library) (string, error){verifyTargets, verifySpills, verifyCopies} {
		report, err := check(h, lib)
		if err == nil {
			err = printLine(out, report)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// verifyTargets trusts no flag: it asks cuobjdump what the finished library holds.
func verifyTargets(h host, lib *library) (string, error) {
	listing, err := h.output(lib.plan.kit.program(h, "cuobjdump"), "--list-elf", "--list-ptx", lib.path)
	if err != nil {
		return "", err
	}
	held := listedTargets(listing)
	for _, t := range lib.plan.targets {
		if !slices.Contains(held, t) {
			return "", fmt.Errorf("%s lacks %s: cuobjdump lists %v", lib.path, t, held)
		}
	}
	return fmt.Sprintf("cuobjdump lists %v", held), nil
}

var listedFile = regexp.MustCompile(`\.(?:sm|compute)_(\d+[af]?)\.(cubin|ptx)\b`)

func listedTargets(listing string) []target {
	var held []target
	for _, match := range listedFile.FindAllStringSubmatch(listing, -1) {
		t := target("sm_" + match[1])
		if match[2] == "ptx" {
			t = target("compute_" + match[1])
		}
		if !slices.Contains(held, t) {
			held = append(held, t)
		}
	}
	return held
}
