package main

import (
	_ "embed"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// pinnedVersion is the one place that says which nvcc Weft is built and accepted with.
//
//go:embed cuda-version.txt
var pinnedVersion string

func wantedVersion(h host) string {
	if override := h.getenv("WEFT_CUDA_VERSION"); override != "" {
		return override
	}
	return strings.TrimSpace(pinnedVersion)
}

// release cuts a version such as 13.0.88 to 13.0.
func release(version string) string {
	parts := strings.Split(version, ".")
	return strings.Join(parts[:min(2, len(parts))], ".")
}

type toolkit struct {
	root    string
	nvcc    string
	version string
	include string // the folder of cuda_runtime_api.h
	cudart  string // the static CUDA runtime
}

// program returns the path of one of the tools that lie beside nvcc.
func (kit toolkit) program(h host, name string) string {
	return path.Join(path.Dir(kit.nvcc), h.exe(name))
}

// lacks returns a tool that verify needs and the toolkit does not have, or "". A build needs none of them.
func (kit toolkit) lacks(h host) string {
	for _, name := range []string{"cuobjdump", "nvdisasm"} {
		if !h.exists(kit.program(h, name)) {
			return name
		}
	}
	return ""
}

func findToolkit(h host) (toolkit, error) {
	if root := h.folder("WEFT_CUDA_HOME"); root != "" {
		kit, err := toolkitAt(h, root)
		if err != nil {
			return kit, fmt.Errorf("WEFT_CUDA_HOME: %w", err)
		}
		return kit, nil
	}
	if h.goos == "darwin" {
		return toolkit{}, errors.New("there is no CUDA toolkit for macOS: use -emulate (make cuda-emulate)")
	}
	incomplete := ""
	for _, root := range candidateRoots(h) {
		kit, err := toolkitAt(h, root)
		if err == nil {
			return kit, nil
		}
		if kit.nvcc != "" && incomplete == "" {
			incomplete = fmt.Sprintf(" (%v)", err)
		}
	}
	return toolkit{}, fmt.Errorf("no CUDA toolkit found%s: run `cudabuild setup` (make cuda-setup) or set WEFT_CUDA_HOME",
		incomplete)
}

// candidateRoots lists where toolkits live, most deliberate choice first.
func candidateRoots(h host) []string {
	setupRoot, _ := setupPrefix(h) // with no cache folder, setup has never run
	roots := []string{setupRoot, h.folder("CUDA_HOME"), h.folder("CUDA_PATH"), h.folder("CONDA_PREFIX")}
	if nvcc := h.lookPath("nvcc"); nvcc != "" {
		roots = append(roots, path.Dir(path.Dir(nvcc)))
	}
	wanted := release(wantedVersion(h))
	if h.goos == "windows" {
		base := path.Join(h.folder("ProgramFiles"), "NVIDIA GPU Computing Toolkit/CUDA/v")
		roots = append(append(roots, base+wanted), newestFirst(h, base+"*")...)
	} else {
		roots = append(roots, "/usr/local/cuda-"+wanted, "/usr/local/cuda")
		roots = append(append(roots, newestFirst(h, "/usr/local/cuda-*")...), "/opt/cuda")
	}
	return slices.DeleteFunc(roots, func(root string) bool { return root == "" })
}

var digits = regexp.MustCompile(`\d+`)

func numbersIn(name string) (numbers []int) {
	for _, text := range digits.FindAllString(name, -1) {
		n, _ := strconv.Atoi(text) // saturates
		numbers = append(numbers, n)
	}
	return numbers
}

func newestFirst(h host, pattern string) []string {
	matches := h.glob(pattern)
	for i, match := range matches {
		matches[i] = h.slashed(match)
	}
	slices.SortFunc(matches, func(a, b string) int { return slices.Compare(numbersIn(b), numbersIn(a)) })
	return matches
}

var nvccVersion = regexp.MustCompile(`, V(\d+\.\d+\.\d+)`)

// toolkitAt recognises NVIDIA's layout, conda's on Linux and Windows, and a distribution's under /usr.
func toolkitAt(h host, root string) (toolkit, error) {
	kit := toolkit{root: root, nvcc: h.firstIn(root, h.exe("bin/nvcc"), h.exe("Library/bin/nvcc"))}
	if kit.nvcc == "" {
		return kit, fmt.Errorf("%s has no bin/%s", root, h.exe("nvcc"))
	}
	base := path.Dir(path.Dir(kit.nvcc))
	target, multiarch := "targets/x86_64-linux", "x86_64-linux-gnu"
	if h.goarch == "arm64" {
		target, multiarch = "targets/sbsa-linux", "aarch64-linux-gnu"
	}
	const header = "include/cuda_runtime_api.h"
	found := h.firstIn(base, path.Join(target, header), header)
	if found == "" {
		return kit, fmt.Errorf("%s has nvcc but no %s", root, header)
	}
	kit.include = path.Dir(found)

	archive := "libcudart_static.a"
	if h.goos == "windows" {
		archive = "cudart_static.lib"
	}
	kit.cudart = h.firstIn(base, path.Join(target, "lib", archive), "lib64/"+archive, "lib/x64/"+archive,
		path.Join("lib", multiarch, archive), "lib/"+archive)
	if kit.cudart == "" {
		return kit, fmt.Errorf("%s has nvcc but no %s", root, archive)
	}

	banner, err := h.output(kit.nvcc, "--version")
	if err != nil {
		return kit, err
	}
	match := nvccVersion.FindStringSubmatch(banner)
	if match == nil {
		return kit, fmt.Errorf("%s --version names no version", kit.nvcc)
	}
	kit.version = match[1]
	return kit, nil
}
