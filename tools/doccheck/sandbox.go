package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/tools/internal/goflags"
)

const commandLimit = 15 * time.Minute

// A sandbox is a temporary folder in which the commands run. They share the user's caches, so that no toolkit, kernel or
// standard library is built again.
type sandbox struct {
	origin string // a repository with one commit, of the working tree
	clone  string
	module string // the reader's own module

	env, moduleEnv []string
}

// fakeSSH takes the place of ssh, so that every node is this machine. The scripts' own tests use a real sshd.
const fakeSSH = `#!/bin/sh
shift
cd && exec sh -c "$*"
`

const consumer = `package main

import "github.com/weft/weft/llm"

func main() { println(llm.DefaultModel) }
`

// callersSettings would narrow or redirect the commands. make docs-check itself exports the first three.
var callersSettings = []string{
	"MAKEFLAGS", "MAKELEVEL", "ARGS", "MFLAGS", "FAMILY", "PATHS", "SEED", "COUNT", "PREFIX", "EMULATE",
	"WEFT_SSH", "WEFT_BUNDLE", "WEFT_BACKEND", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE",
}

func newSandbox(root, dir string) (*sandbox, error) {
	s := &sandbox{origin: filepath.Join(dir, "origin"), clone: filepath.Join(dir, "weft"), module: filepath.Join(dir, "module")}
	home := filepath.Join(dir, "home")
	s.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(callersSettings, name)
	})
	s.env = append(s.env,
		"PATH="+filepath.Join(dir, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"GIT_CONFIG_GLOBAL="+filepath.Join(home, ".gitconfig"), "GIT_ALLOW_PROTOCOL=file",
		"CUDA_VISIBLE_DEVICES=-1", // a machine with a GPU gives the same endings
		"LANGUAGE=en",             // make's messages are read
		// The caller's targets, whose objects are likely to be cached, or else the quickest one.
		"WEFT_CUDA_ARCH="+cmp.Or(os.Getenv("WEFT_CUDA_ARCH"), "80"),
	)
	err := errors.Join(
		writeFile(filepath.Join(dir, "bin", "ssh"), []byte(fakeSSH), 0o755),
		writeFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = doccheck\nemail = doccheck@example.com\n"), 0o644),
		writeFile(filepath.Join(s.module, "main.go"), []byte(consumer), 0o644),
	)
	if err != nil {
		return nil, err
	}
	if err := s.makeClone(root); err != nil {
		return nil, err
	}
	return s, s.makeModule(root, home)
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}

// output runs a program that must succeed, and returns what it printed.
func output(dir string, env []string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}

// makeClone commits what `git add --all` would in root, and clones that. So a change is checked before it is committed,
// and nothing that git ignores can help a command.
func (s *sandbox) makeClone(root string) error {
	names, err := output(root, nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(names, "\x00") {
		info, err := os.Stat(filepath.Join(root, name))
		if err != nil || !info.Mode().IsRegular() {
			continue // deleted, but not yet from the index
		}
		data, err := os.ReadFile(filepath.Join(root, name))
		if err := errors.Join(err, writeFile(filepath.Join(s.origin, name), data, info.Mode())); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"init", "--quiet"}, {"add", "--all", "--force"}, {"commit", "--quiet", "--message=The working tree"},
		{"clone", "--quiet", ".", s.clone},
	} {
		if _, err := output(s.origin, s.env, append([]string{"git"}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

// makeModule gives the reader's module a home and a module cache of its own, where this copy of Weft cannot be taken for
// a real version later. Weft's dependencies come from the user's module cache.
func (s *sandbox) makeModule(root, home string) error {
	if _, err := output(root, s.env, "go", "mod", "download"); err != nil {
		return err
	}
	settings, err := output(root, s.env, "go", "env", "GOCACHE", "GOMODCACHE")
	if err != nil {
		return err
	}
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(settings), "\n")
	userCache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	s.moduleEnv = append(slices.Clone(s.env),
		"HOME="+home, "XDG_CACHE_HOME="+userCache, "GOCACHE="+buildCache, "GOTOOLCHAIN=local", "GOENV=off", "GOWORK=off",
		"GOMODCACHE="+filepath.Join(home, "modules"), "GOSUMDB=off",
		"GOFLAGS=-modcacherw "+goflags.Throwaway,
		"GOPROXY=file://"+filepath.ToSlash(moduleCache)+"/cache/download",
	)
	_, err = output(s.module, s.moduleEnv, "go", "mod", "init", "example.com/reader")
	return err
}

// resetClone undoes what the commands so far have done to the clone.
func (s *sandbox) resetClone() error {
	_, err := output(s.clone, s.env, "sh", "-c", "git reset --hard && git clean -d -x --force")
	return err
}

// run runs a task's script, and returns its status and all that it printed.
func (s *sandbox) run(ctx context.Context, t task) (status int, printed string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandLimit, fmt.Errorf("it did not end within %v", commandLimit))
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", strings.ReplaceAll(t.script, "%origin%", s.origin))
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.clone, s.env, 10*time.Second
	if t.inModule {
		cmd.Dir, cmd.Env = s.module, s.moduleEnv
	}
	log := &watchedLog{stopAt: t.stopAt, cmd: cmd}
	cmd.Stdout, cmd.Stderr = log, log
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = context.Cause(ctx)
	}
	if err == nil && log.stopAt != "" {
		err = fmt.Errorf("it ended before it printed %q", t.stopAt)
	}
	if err == nil && t.report != "" {
		var report []byte
		report, err = os.ReadFile(filepath.Join(cmd.Dir, t.report))
		log.text.Write(report)
	}
	return cmd.ProcessState.ExitCode(), log.text.String(), err
}

// watchedLog keeps a command's output, and interrupts the command when stopAt appears there.
type watchedLog struct {
	text   bytes.Buffer
	stopAt string // empty once it has appeared
	cmd    *exec.Cmd
}

func (l *watchedLog) Write(p []byte) (int, error) {
	l.text.Write(p)
	if l.stopAt == "" || !bytes.Contains(l.text.Bytes(), []byte(l.stopAt)) {
		return len(p), nil
	}
	l.stopAt = ""
	return len(p), l.cmd.Process.Signal(os.Interrupt)
}
