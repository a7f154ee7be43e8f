package main

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
)

// verify trusts no flag: it asks cuobjdump what the finished library holds.
func verify(h host, lib *library, out io.Writer) error {
	if len(lib.plan.targets) == 0 {
		return errors.New("the emulator has no targets to verify")
	}
	cuobjdump := path.Join(path.Dir(lib.plan.kit.nvcc), h.exe("cuobjdump"))
	listing, err := h.output(cuobjdump, "--list-elf", "--list-ptx", lib.path)
	if err != nil {
		return err
	}
	held := listedTargets(listing)
	for _, t := range lib.plan.targets {
		if !slices.Contains(held, t) {
			return fmt.Errorf("%s lacks %s: cuobjdump lists %v", lib.path, t, held)
		}
	}
	return printLine(out, fmt.Sprintf("cuobjdump lists %v", held))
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
