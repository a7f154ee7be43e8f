package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"regexp"
)

func setupPrefix(h host) (string, error) {
	cache, err := h.cacheDir()
	if err != nil {
		return "", err
	}
	return path.Join(cache, "cuda-"+wantedVersion(h)), nil
}

// setup installs the compiler, the static runtime, cuobjdump, nvdisasm and the cuBLAS headers, or adds what an earlier
// set-up lacks. It needs no root and no driver.
func setup(h host) error {
	prefix, err := setupPrefix(h)
	if err != nil {
		return err
	}
	if kit, err := toolkitAt(h, prefix); err != nil || kit.lacks(h) != "" {
		command, err := setupCommand(h, prefix)
		if err != nil {
			return err
		}
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", command[0], err)
		}
	}
	kit, err := toolkitAt(h, prefix)
	if err != nil {
		return err
	}
	if name := kit.lacks(h); name != "" {
		return fmt.Errorf("%s still has no %s: remove that folder, and run setup again", prefix, name)
	}
	log.Printf("nvcc %s is in %s", kit.version, kit.root)
	return nil
}

var versionSyntax = regexp.MustCompile(`^\d+\.\d+(\.\d+)?$`)

func setupCommand(h host, prefix string) ([]string, error) {
	version := wantedVersion(h)
	if !versionSyntax.MatchString(version) {
		return nil, fmt.Errorf("WEFT_CUDA_VERSION is %q: want a version such as 12.9 or 12.9.86", version)
	}
	if h.goos == "darwin" {
		return nil, errors.New("there is no CUDA toolkit for macOS: use make cuda-emulate")
	}
	verb := "create"
	if _, err := toolkitAt(h, prefix); err == nil {
		verb = "install" // create would first remove a toolkit that builds may be using
	}
	for _, installer := range []string{"micromamba", "mamba", "conda"} {
		if h.lookPath(installer) != "" {
			return []string{
				installer, verb, "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
				"cuda-version=" + release(version), "cuda-nvcc-tools=" + version, "cuda-nvcc-impl=" + version,
				"cuda-cudart-dev", "cuda-cudart-static", "cuda-cuobjdump", "cuda-nvdisasm", "libcublas-dev",
			}, nil
		}
	}
	return nil, fmt.Errorf("setup needs micromamba, mamba or conda on PATH: install one, or install CUDA %s from NVIDIA",
		release(version))
}
