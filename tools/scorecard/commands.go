package main

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
)

// commands are sure to be run, and to fail what runs them if they fail.
type commands []shell.Command

// find returns the commands that begin with the words. "./x" and "x" are the same word.
func (all commands) find(words ...string) commands {
	return slices.DeleteFunc(slices.Clone(all), func(c shell.Command) bool {
		asksForHelp := slices.ContainsFunc(c.Args, func(arg string) bool { return slices.Contains([]string{"-h", "-help", "--help"}, arg) })
		return asksForHelp || len(c.Args) < len(words) ||
			!slices.EqualFunc(c.Args[:len(words)], words, func(a, b string) bool { return path.Clean(a) == path.Clean(b) })
	})
}

func (all commands) runs(words ...string) bool { return len(all.find(words...)) > 0 }

// maxDepth ends scripts and makefiles that call themselves.
const maxDepth = 4

// script returns a script's binding commands, and those of the make targets and scripts that they run.
func (w *workspace) script(text string, opts shell.Options, depth int) commands {
	var all commands
	for _, c := range shell.Binding(text, opts) {
		name := path.Clean(c.Args[0])
		if (name == "bash" || name == "sh") && len(c.Args) > 1 && !strings.HasPrefix(c.Args[1], "-") {
			c.Args, name = c.Args[1:], path.Clean(c.Args[1])
		} else if info, err := os.Stat(w.path(name)); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 == 0 {
			continue // a script that nobody can start
		}
		all = append(all, c)
		switch {
		case depth == maxDepth:
		case name == "make":
			all = append(all, w.dryRun(c, depth+1)...)
		case slices.Contains(w.files, name):
			all = append(all, w.script(w.read(name), shell.Options{Env: c.Env}, depth+1)...)
		}
	}
	return all
}

func (w *workspace) make(args ...string) commands {
	return w.dryRun(shell.Command{Args: append([]string{"make"}, args...)}, 0)
}

var (
	harmlessMakeFlag = regexp.MustCompile(`^(-j\d*|-s|-k|--silent|--no-print-directory)$`)
	shellSetting     = regexp.MustCompile(`(?m)^(?:SHELL|\.SHELLFLAGS) :*= (.*)$`)
	realShell        = regexp.MustCompile(`^(\S*/)?(env )?(ba)?sh(\.exe)?$|^(-[euco]+ ?|pipefail ?)+$`)
)

// dryRun asks make what a call would run.
func (w *workspace) dryRun(call shell.Command, depth int) commands {
	if slices.ContainsFunc(call.Args, func(arg string) bool { return strings.HasPrefix(arg, "-") && !harmlessMakeFlag.MatchString(arg) }) {
		return nil
	}
	env := map[string]string{}
	maps.Copy(env, call.Env)
	for _, arg := range call.Args {
		if name, value, ok := strings.Cut(arg, "="); ok {
			env[name] = value
		}
	}
	runMake := func(failOn string, args ...string) (string, error) {
		cmd := w.command(slices.Concat(call.Args, []string{"--no-print-directory"}, args)...)
		for name, value := range call.Env {
			if name != "PATH" {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
		}
		cmd.Env = append(cmd.Env, "FAIL_ON="+failOn)
		output, err := cmd.Output()
		return string(output), err
	}
	recipes, err := runMake("", "--dry-run")
	database, _ := runMake("", "--dry-run", "--print-data-base") // fails as the line above does
	for _, setting := range shellSetting.FindAllStringSubmatch(database, -1) {
		if !realShell.MatchString(setting[1]) {
			return nil
		}
	}
	if err != nil || strings.Contains(w.read("Makefile"), "override SHELL") {
		return nil
	}

	// A dry run hides a "-" prefix, .IGNORE and MAKEFLAGS=-i. So make is also run for real, with a shell that runs nothing
	// and fails at one line: the line binds only if make then fails.
	probe := filepath.Join(w.scratch, "probe.sh")
	if os.WriteFile(probe, []byte(`for line; do :; done; [ "$(echo $line)" != "$(echo $FAIL_ON)" ]`), 0o644) != nil {
		return nil
	}
	var all commands
	for _, line := range recipeLine.FindAllString(recipes, -1) {
		if _, err := runMake(line, "SHELL=sh -f "+filepath.ToSlash(probe)); err != nil {
			all = append(all, w.script(line, shell.Options{Env: env}, depth)...)
		}
	}
	return all
}

var recipeLine = regexp.MustCompile(`(?:\\\n|[^\n])+`)

// goCommand is the arguments of "go VERB", sorted out.
type goCommand struct {
	tags, packages []string
	env            map[string]string
}

// goCommands picks out "go VERB", behind the words of a wrapper if there are any. It leaves out a call that only prints
// what it would do or that swaps the tool.
func (all commands) goCommands(verb string, wrapper ...string) []goCommand {
	var found []goCommand
	for _, c := range all.find(slices.Concat(wrapper, []string{"go", verb})...) {
		g, real := goCommand{env: c.Env}, true
		args := append(strings.Fields(c.Env["GOFLAGS"]), c.Args[len(wrapper)+2:]...)
		for i := 0; i < len(args); i++ {
			name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
			if !hasValue && i+1 < len(args) && slices.Contains([]string{"tags", "o", "ldflags", "gcflags"}, name) {
				i++
				value = args[i]
			} else if !strings.HasPrefix(args[i], "-") {
				g.packages, name = append(g.packages, path.Clean(args[i])), ""
			}
			switch name {
			case "tags":
				g.tags = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
			case "n", "toolexec", "vettool":
				real = false
			}
		}
		if real {
			found = append(found, g)
		}
	}
	return found
}

var builder = []string{"go", "run", "./tools/cudabuild"}

func builderWith(args ...string) []string { return slices.Concat(builder, args) }

// linksWithNVCC reports whether the commands build a program with the tag, through the builder.
func (all commands) linksWithNVCC(program string) bool {
	return slices.ContainsFunc(all.goCommands("build", builderWith("exec")...), func(g goCommand) bool {
		return slices.Contains(g.tags, "cuda") && slices.Contains(g.packages, program)
	})
}
