package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// fate is what became of a mutant.
type fate int

const (
	died fate = iota
	survived
	uncompilable
)

// outcome is a fate, and for a death the case that brought it about.
type outcome struct {
	fate   fate
	killer string
}

// loop is the tools of `make cuda-emulate`, built for the checkout as it is.
type loop struct {
	builder, runner string
	timeLimit       time.Duration // for one case; a mutant's kernel may never end
}

const loopFolder = "build/emulator"

func newLoop(goTool string, timeLimit time.Duration) (*loop, error) {
	folder, err := filepath.Abs(loopFolder)
	if err != nil {
		return nil, err
	}
	l := &loop{filepath.Join(folder, "cudabuild"), filepath.Join(folder, "witness"), timeLimit}
	for _, command := range [][]string{
		{goTool, "build", "-tags", "weft_checkout", "-buildvcs=false", "-o", l.builder, "./tools/cudabuild"},
		{l.builder, "emulate", "-list"},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
		}
	}
	return l, nil
}

// passes runs cases on the kernels as they are. If one failed there, every mutant would seem to die.
func (l *loop) passes(ctx context.Context, pattern string) error {
	output, err := exec.CommandContext(ctx, l.runner, "-backend", "cuda", "-failfast", "-run", pattern).CombinedOutput()
	if err != nil {
		return fmt.Errorf("with no fault planted, the cases %q do not pass: %w\n%s", pattern, err, output)
	}
	return nil
}

// try plants a fault in a copy of the sources, builds the emulated library from it and runs the cases on that.
func (l *loop) try(ctx context.Context, m mutant) (outcome, error) {
	folder, err := os.MkdirTemp("", "weft-mutant-")
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = os.RemoveAll(folder) }() // it is in the folder for temporary files
	sources := filepath.Join(folder, "cuda")
	if err := plant(m, sources); err != nil {
		return outcome{}, err
	}
	env := append(os.Environ(), "WEFT_SOURCES="+sources, "LD_LIBRARY_PATH="+folder, "DYLD_LIBRARY_PATH="+folder)

	build := exec.CommandContext(ctx, l.builder, "-emulate", "shared", folder)
	build.Env = env
	if output, err := build.CombinedOutput(); ctx.Err() != nil {
		return outcome{}, ctx.Err()
	} else if err != nil {
		if strings.Contains(string(output), " error: ") {
			return outcome{fate: uncompilable}, nil
		}
		return outcome{}, fmt.Errorf("building %v: %w\n%s", m, err, output)
	}

	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	report := &watchedReport{limit: l.timeLimit, watchdog: time.AfterFunc(l.timeLimit, cancel)}
	defer report.watchdog.Stop()
	run := exec.CommandContext(limited, l.runner, "-backend", "cuda", "-jobs", "1", "-failfast", "-tsv", "-run", subjects[m.file].witnesses)
	run.Env, run.Stdout, run.Stderr = env, report, report
	if err = run.Run(); ctx.Err() != nil {
		return outcome{}, ctx.Err()
	}
	return judge(report.text.String(), err, limited.Err() != nil)
}

// watchedReport collects the runner's output, a line a case, and puts its watchdog back with each.
type watchedReport struct {
	text     strings.Builder
	limit    time.Duration
	watchdog *time.Timer
}

func (r *watchedReport) Write(p []byte) (int, error) {
	r.watchdog.Reset(r.limit)
	return r.text.Write(p)
}

func plant(m mutant, sources string) error {
	if err := os.CopyFS(sources, os.DirFS(sourceFolder)); err != nil {
		return err
	}
	name := filepath.Join(sources, m.file)
	source, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return os.WriteFile(name, []byte(m.apply(string(source))), 0o644)
}

// judge reads the runner's report. A runner that could not test the mutant is an error, and not a death.
func judge(report string, exit error, timedOut bool) (outcome, error) {
	var unusual strings.Builder
	for line := range strings.Lines(report) {
		if fields := strings.Split(line, "\t"); len(fields) > 2 && fields[0] == "FAIL" {
			return outcome{died, fields[2]}, nil
		} else if fields[0] != "PASS" {
			unusual.WriteString(line)
		}
	}
	var status *exec.ExitError
	switch {
	case exit == nil:
		return outcome{fate: survived}, nil
	case strings.Contains(report, "undefined symbol"): // a changed signature is an overload, which only the loader misses
		return outcome{fate: uncompilable}, nil
	case timedOut:
		return outcome{died, "the time limit"}, nil
	case strings.Contains(report, "signal arrived during cgo execution"), strings.Contains(report, "SIGABRT"):
		return outcome{died, "a crash in the library"}, nil
	case strings.HasPrefix(report, "FAIL:") && strings.Contains(report, "kernel probe"):
		return outcome{died, "opening the device"}, nil
	case errors.As(exit, &status) && strings.Contains(report, "SKIP\t") && strings.Contains(report, "out of memory"):
		return outcome{died, "running out of memory"}, nil
	}
	return outcome{}, fmt.Errorf("the runner gave no verdict: %w\n%s", exit, &unusual)
}
