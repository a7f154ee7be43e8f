package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/tools/internal/rig"
	"github.com/weft/weft/tools/internal/shell"
)

// workspace is a private copy of a checkout's tracked files, so that no untracked file, time stamp or line-end setting
// can change a score.
type workspace struct {
	scratch string // holds root, and what the inspections build
	root    string
	files   []string

	// The copy's own witness runner and builder. Each returns what the program printed, and an error unless it exited 0.
	runWitness, runBuilder func(args ...string) (string, error)

	// What several KPIs need is worked out once.
	jobs         func() []commands
	ciCommands   func() commands
	witnesses    func() *witnessList
	builderTests func() map[string]bool
	acceptance   func() rig.Outcome
}

func newWorkspace() (*workspace, error) {
	scratch, err := os.MkdirTemp("", "scorecard")
	w := &workspace{scratch: scratch, root: filepath.Join(scratch, "tree")}
	// With -trimpath, Go's cache serves the runner's many packages wherever the copy lies.
	w.runWitness = w.program("tools/witness", nil, "-trimpath")
	w.runBuilder = w.program("tools/cudabuild", toolkitEnvironment())
	w.jobs = sync.OnceValue(w.gatingJobs)
	w.ciCommands = sync.OnceValue(func() commands {
		return w.script(w.read(ciScript), shell.Options{Env: lastingSettings(w.read(ciScript))}, 0)
	})
	w.witnesses = sync.OnceValue(w.readWitnesses)
	w.builderTests = sync.OnceValue(w.testBuilder)
	w.acceptance = sync.OnceValue(func() rig.Outcome { return w.accept(nil) })
	return w, err
}

func snapshot(dir string) (*workspace, error) {
	for _, program := range []string{"git", "make", "bash"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, err
		}
	}
	top, err := exec.Command("git", "-C", dir, "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return nil, fmt.Errorf("%s is not in a git checkout", dir)
	}
	dir = strings.TrimSpace(string(top))
	index, err := exec.Command("git", "-C", dir, "ls-files", "--stage", "-z").Output()
	if err != nil {
		return nil, fmt.Errorf("git ls-files: %w", err)
	}
	w, err := newWorkspace()
	if err != nil {
		return nil, err
	}
	for entry := range strings.SplitSeq(string(index), "\x00") {
		details, name, _ := strings.Cut(entry, "\t")
		if !strings.HasPrefix(details, "100") { // a link or a submodule
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = w.add(name, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), strings.HasPrefix(details, "100755"))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			w.remove()
			return nil, err
		}
	}
	return w, nil
}

func (w *workspace) add(name string, text []byte, executable bool) error {
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(w.path(name)), 0o755); err != nil {
		return err
	}
	w.files = append(w.files, name)
	return os.WriteFile(w.path(name), text, mode)
}

func (w *workspace) remove() { _ = os.RemoveAll(w.scratch) } // the system clears what this cannot

func (w *workspace) path(name string) string { return filepath.Join(w.root, name) }

// read returns "" for a file that is not tracked.
func (w *workspace) read(name string) string {
	text, _ := os.ReadFile(w.path(name))
	return string(text)
}

// match returns the files that any of the patterns matches, or that lie in a folder that one matches.
func (w *workspace) match(patterns ...string) []string {
	return slices.DeleteFunc(slices.Clone(w.files), func(name string) bool {
		for ; name != "."; name = path.Dir(name) {
			for _, pattern := range patterns {
				if matched, _ := path.Match(path.Clean(pattern), name); matched {
					return false
				}
			}
		}
		return true
	})
}

// relative strips the copy's random location from a message.
func (w *workspace) relative(message string) string {
	return strings.ReplaceAll(filepath.ToSlash(message), filepath.ToSlash(w.root)+"/", "")
}

// command runs in the copy, with nothing of the caller's environment that could steer make or the tools.
func (w *workspace) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = w.root
	cmd.Env = append(inherited("PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "GOCACHE", "GOMODCACHE", "GOPATH",
		"GOROOT", "GOTOOLCHAIN", "GOPROXY", "GOSUMDB", "GONOSUMDB", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE",
		"SystemRoot", "LocalAppData", "USERPROFILE", "TEMP", "TMP"),
		"LC_ALL=C", "GOWORK=off", "GOFLAGS=-buildvcs=false", "CGO_ENABLED=0")
	return cmd
}

// inherited returns those of the named variables that the caller has set, as NAME=value.
func inherited(names ...string) []string {
	var env []string
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

var errNoProgram = errors.New("it does not build")

// program returns a function that runs one of the copy's Go programs in the copy's root, building it at the first call.
// That returns the standard output. Its error wraps errNoProgram or an *exec.ExitError, and ends with the standard error.
func (w *workspace) program(folder string, env []string, buildFlags ...string) func(args ...string) (string, error) {
	file := filepath.Join(w.scratch, path.Base(folder)+".exe") // Windows needs the ending, and nothing else minds it
	build := sync.OnceValue(func() error {
		output, err := w.command(slices.Concat([]string{"go", "build", "-ldflags=-s -w", "-o", file}, buildFlags, []string{"./" + folder})...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", errNoProgram, w.summary(output))
		}
		return nil
	})
	return func(args ...string) (string, error) {
		if err := build(); err != nil {
			return "", err
		}
		var complaints bytes.Buffer
		cmd := w.command(append([]string{file}, args...)...)
		cmd.Env, cmd.Stderr = append(cmd.Env, env...), &complaints
		output, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, w.summary(complaints.Bytes()))
		}
		return string(output), err
	}
}

// summary returns the last lines of a program's complaints, as one line.
func (w *workspace) summary(output []byte) string {
	const most = 4
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return w.relative(strings.Join(strings.Fields(strings.Join(lines[max(0, len(lines)-most):], " ")), " "))
}

// distinct sorts the words, and drops repeats.
func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }
