package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// releaseTargets covers every card from Ampere on. The PTX lets the driver compile for cards newer than the list.
const releaseTargets = "sm_80,sm_86,sm_89,sm_90,sm_100,sm_120,compute_80"

// target is machine code (sm_89) or PTX (compute_80), spelled as nvcc spells it.
type target string

func (t target) gencode() string {
	_, number, _ := strings.Cut(string(t), "_")
	if t == "sm_86" { // it has no instruction that sm_80 lacks, and nvcc makes the PTX of both only once
		number = "80"
	}
	return fmt.Sprintf("-gencode=arch=compute_%s,code=%s", number, t)
}

func (t target) isPTX() bool { return strings.HasPrefix(string(t), "compute_") }

// number returns 90 for sm_90a.
func (t target) number() int { return numbersIn(string(t))[0] }

func chooseTargets(h host) ([]target, error) {
	list := strings.TrimSpace(h.getenv("WEFT_CUDA_ARCH"))
	switch list {
	case "", "release":
		list = releaseTargets
	case "native":
		// WSL keeps the Windows driver's tools in a folder that sudo and ssh leave off PATH.
		smi := cmp.Or(h.lookPath("nvidia-smi"), h.firstIn("/usr/lib/wsl/lib", "nvidia-smi"), "nvidia-smi")
		var err error
		if list, err = h.output(smi, "--query-gpu=compute_cap", "--format=csv,noheader"); err != nil {
			return nil, fmt.Errorf("WEFT_CUDA_ARCH=native needs a GPU: %w", err)
		}
	}
	return parseTargets(list)
}

var targetSyntax = regexp.MustCompile(`^(sm_|compute_)?([1-9]\d?)\.?(\d[af]?)$`)

func parseTargets(list string) ([]target, error) {
	var targets []target
	for _, word := range strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",; \t\r\n", r) }) {
		match := targetSyntax.FindStringSubmatch(word)
		if match == nil {
			return nil, fmt.Errorf("WEFT_CUDA_ARCH: %q is no target: want release, native, or names such as sm_90 and compute_80", word)
		}
		if major := match[2]; len(major) == 1 && major < "8" {
			return nil, fmt.Errorf("WEFT_CUDA_ARCH: %s is too old: the kernels need sm_80 or later", word)
		}
		t := target(cmp.Or(match[1], "sm_") + match[2] + match[3])
		if t == "sm_90" {
			t = "sm_90a" // runs on the same cards, and admits wgmma
		}
		if !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("WEFT_CUDA_ARCH: no target in %q", list)
	}
	return targets, nil
}
