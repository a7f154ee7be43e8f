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

	"github.com/weft/weft/tools/internal/goflags"
	"github.com/weft/weft/tools/internal/rig"
	"github.com/weft/weft/tools/internal/shell"
)

// workspace is a private copy of a checkout's tracked files, so that no untracked file, time stamp or line-end setting
// can change a score.
type workspace struct {
	scratch string   // a temporary folder that holds root, and the programs that are built from it
	root    string   // the copy
	files   []string // slash-separated paths from root

	// The copy's own witness runner and builder: tools/witness and tools/cudabuild.
	runWitness, runBuilder runner

	// Results that several KPIs need. Each is worked out at its first call.
	jobs         func() []commands
	ciCommands   func() commands
	witnesses    func() *witnessList
	builderTests func() map[string]bool
	acceptance   func() rig.Outcome
}

func newWorkspace() (*workspace, error) {
	scratch, err := os.MkdirTemp("", "scorecard")
	if err != nil {
		return nil, err
	}
	w := &workspace{scratch: scratch, root: filepath.Join(scratch, "tree")}
	w.runWitness = w.program("tools/witness", nil)
	w.runBuilder = w.program("tools/cudabuild", toolkitEnvironment())
	w.jobs = sync.OnceValue(w.gatingJobs)
	w.ciCommands = sync.OnceValue(func() commands {
		script := w.read(ciScript)
		return w.script(script, shell.Options{Env: lastingSettings(script)}, 0)
	})
	w.witnesses = sync.OnceValue(w.readWitnesses)
	w.builderTests = sync.OnceValue(w.testBuilder)
	w.acceptance = sync.OnceValue(func() rig.Outcome { return w.accept(nil, false) })
	return w, nil
}

// The modes that git's index gives to files. Links and submodules have others.
const (
	plainMode      = "100644"
	executableMode = "100755"
)

// snapshot copies the tracked files of the checkout that holds dir, as they are in its working tree.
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
		details, name, _ := strings.Cut(entry, "\t") // details is "MODE HASH STAGE"
		mode, _, _ := strings.Cut(details, " ")
		if mode != plainMode && mode != executableMode {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted, but still in the index
		}
		if err == nil {
			if isBinary := bytes.IndexByte(text, 0) >= 0; !isBinary {
				text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
			}
			err = w.add(name, text, mode == executableMode)
		}
		if err != nil {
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

func (w *workspace) remove() { _ = os.RemoveAll(w.scratch) } // a failure only leaves temporary files behind

func (w *workspace) path(name string) string { return filepath.Join(w.root, name) }

// read returns a file's text, or "" if it is not tracked.
func (w *workspace) read(name string) string {
	text, _ := os.ReadFile(w.path(name))
	return string(text)
}

// match returns the files that any of the patterns matches, or that lie in a folder that one matches.
func (w *workspace) match(patterns ...string) []string {
	return filter(w.files, func(name string) bool {
		for ; name != "."; name = path.Dir(name) {
			for _, pattern := range patterns {
				if matched, _ := path.Match(path.Clean(pattern), name); matched {
					return true
				}
			}
		}
		return false
	})
}

// isTracked reports whether a path or pattern names any tracked file or folder.
func (w *workspace) isTracked(pattern string) bool { return len(w.match(pattern)) > 0 }

// relative removes the copy's temporary path from a message, so that the report is the same at every run.
func (w *workspace) relative(message string) string {
	return strings.ReplaceAll(filepath.ToSlash(message), filepath.ToSlash(w.root)+"/", "")
}

// machineVariables say where this machine keeps its programs and caches, and how it reaches Go's module proxy.
var machineVariables = []string{
	"PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
	"GOCACHE", "GOMODCACHE", "GOPATH", "GOROOT", "GOTOOLCHAIN",
	"GOPROXY", "GOSUMDB", "GONOSUMDB", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE",
	"SystemRoot", "LocalAppData", "USERPROFILE", "TEMP", "TMP", // Windows
}

// command prepares a command to run in the copy. It inherits only machineVariables, since the caller's other variables
// could change what make and the tools do, and thus the score.
func (w *workspace) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = w.root
	cmd.Env = append(inherited(machineVariables...), "LC_ALL=C", "GOWORK=off", "CGO_ENABLED=0")
	cmd.Env = append(cmd.Env, "GOFLAGS=-buildvcs=false "+goflags.Throwaway)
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

// A runner runs a program and returns its standard output. Its error wraps errNoProgram or an *exec.ExitError, and ends
// with the last lines of the standard error.
type runner func(args ...string) (string, error)

// program returns a runner for the Go program in one of the copy's folders. It builds the program at its first call, and
// runs it in the copy's root with env added to the environment.
func (w *workspace) program(folder string, env []string) runner {
	file := filepath.Join(w.scratch, path.Base(folder)+".exe") // Windows needs the extension, and other systems allow it
	build := sync.OnceValue(func() error {
		output, err := w.command("go", "build", "-ldflags=-s -w", "-o", file, "./"+folder).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", errNoProgram, w.summary(output))
		}
		return nil
	})
	return func(args ...string) (string, error) {
		if err := build(); err != nil {
			return "", err
		}
		var stderr bytes.Buffer
		cmd := w.command(file, args...)
		cmd.Env = append(cmd.Env, env...)
		cmd.Stderr = &stderr
		output, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, w.summary(stderr.Bytes()))
		}
		return string(output), err
	}
}

// summary returns the last few lines of a program's output, as one line.
func (w *workspace) summary(output []byte) string {
	const linesKept = 4
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	if len(lines) > linesKept {
		lines = lines[len(lines)-linesKept:]
	}
	return w.relative(oneLine(strings.Join(lines, " ")))
}

// oneLine replaces each run of white space with a single space.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// distinct sorts the words, and drops repeats.
func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// filter returns a new slice of the items for which keep is true.
func filter[S ~[]E, E any](items S, keep func(E) bool) S {
	var kept S
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
