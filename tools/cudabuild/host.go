package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// host is all that planning may ask of a machine, so that tests can describe machines that they do not run on.
// Paths use forward slashes, which Windows accepts too.
type host struct {
	goos, goarch string
	userCache    string
	getenv       func(name string) string
	glob         func(pattern string) []string
	exists       func(name string) bool
	lookPath     func(program string) string // "" if absent; symbolic links are resolved
	output       func(command ...string) (string, error)
}

func localHost() host {
	userCache, _ := os.UserCacheDir() // cacheDir reports a missing one
	return host{
		goos:      runtime.GOOS,
		goarch:    runtime.GOARCH,
		userCache: filepath.ToSlash(userCache),
		getenv:    os.Getenv,
		glob: func(pattern string) []string {
			matches, _ := filepath.Glob(pattern) // the patterns are constants
			return matches
		},
		exists: func(name string) bool {
			_, err := os.Stat(name)
			return err == nil
		},
		lookPath: func(program string) string {
			found, err := exec.LookPath(program)
			if err != nil {
				return ""
			}
			resolved, _ := filepath.EvalSymlinks(found)
			return filepath.ToSlash(cmp.Or(resolved, found))
		},
		output: func(command ...string) (string, error) {
			out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%s: %w %s", command[0], err, strings.TrimSpace(string(out)))
			}
			return string(out), err
		},
	}
}

func (h host) slashed(name string) string {
	if h.goos == "windows" {
		return strings.ReplaceAll(name, `\`, "/")
	}
	return name
}

// folder reads a variable that names a folder. Compilers run elsewhere, so a relative name is made absolute.
func (h host) folder(variable string) string {
	name := h.slashed(h.getenv(variable))
	if name == "" || path.IsAbs(name) || strings.Contains(name, ":/") {
		return name
	}
	absolute, _ := filepath.Abs(name)
	return filepath.ToSlash(cmp.Or(absolute, name))
}

func (h host) exe(program string) string {
	if h.goos == "windows" {
		return program + ".exe"
	}
	return program
}

func (h host) cacheDir() (string, error) {
	if dir := h.folder("WEFT_CACHE"); dir != "" {
		return dir, nil
	}
	if h.userCache == "" {
		return "", errors.New("this user has no cache folder: set WEFT_CACHE")
	}
	return path.Join(h.userCache, "weft"), nil
}

// firstIn returns the first of the names that exists under root, or "".
func (h host) firstIn(root string, names ...string) string {
	for _, name := range names {
		if full := path.Join(root, name); h.exists(full) {
			return full
		}
	}
	return ""
}

// compiler returns the command in a variable such as CC, which may hold arguments, or else the first program found.
func (h host) compiler(variable string, programs ...string) ([]string, error) {
	if command := strings.Fields(h.getenv(variable)); len(command) > 0 {
		return command, nil
	}
	for _, program := range programs {
		if h.lookPath(program) != "" {
			return []string{program}, nil
		}
	}
	return nil, fmt.Errorf("no %s on PATH: install one, or set %s", strings.Join(programs, " or "), variable)
}

// compilers returns the host's C and C++ compilers, and their versions for the cache key.
func (h host) compilers() (cc, cxx []string, versions string, err error) {
	if cc, err = h.compiler("CC", "gcc", "clang"); err != nil {
		return nil, nil, "", err
	}
	if cxx, err = h.compiler("CXX", "g++", "clang++"); err != nil {
		return nil, nil, "", err
	}
	for _, command := range [][]string{cc, cxx} {
		version, err := h.output(with(command, "--version")...)
		if err != nil {
			return nil, nil, "", err
		}
		versions += version
	}
	return cc, cxx, versions, nil
}

// with returns a new command, so that two commands never share a tail.
func with(command []string, args ...string) []string {
	return append(command[:len(command):len(command)], args...)
}
