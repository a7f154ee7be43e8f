package main

import (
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
	opts.Read = w.read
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

var (
	outlastsTheShell = regexp.MustCompile(`GITHUB_ENV|go env -w`)
	setting          = regexp.MustCompile(`([A-Za-z_]\w*)=["']?([^\s"']+)`)
)

// lastingSettings returns what a script may set for every later command, through GitHub's file of variables or Go's.
func lastingSettings(script string) map[string]string {
	settings := map[string]string{}
	if outlastsTheShell.MatchString(script) {
		for _, match := range setting.FindAllStringSubmatch(script, -1) {
			settings[match[1]] = match[2]
		}
	}
	return settings
}

func (w *workspace) make(args ...string) commands {
	return w.dryRun(shell.Command{Args: append([]string{"make"}, args...)}, 0)
}

var (
	harmlessMakeFlag = regexp.MustCompile(`^(-j\d*|-s|-k|--silent|--no-print-directory)$`)
	shellSetting     = regexp.MustCompile(`(?m)^(?:SHELL|\.SHELLFLAGS) :*= (.*)$`)
	realShell        = regexp.MustCompile(`^(\S*/)?(env )?(ba)?sh(\.exe)?$|^(-[euco]+ ?|pipefail ?)+$`)
)

// A dry run hides a "-" prefix, .IGNORE, MAKEFLAGS=-i and what the Makefile exports. So make is also run for real, with
// this for its shell. It runs nothing, and at one line it saves its environment and fails. That line binds only if make
// then fails too.
const probeShell = `for line; do :; done; [ "$(echo $line)" != "$(echo $FAIL_ON)" ] || { env >"$0.env"; exit 1; }`

// The variables that make and the probe add for their own use.
var probeVariables = []string{"FAIL_ON", "MAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MFLAGS", "SHELL", "PWD", "OLDPWD", "SHLVL", "_"}

// opaque keeps make from reading the shell's $NAME as a variable of its own, which would be empty.
var opaque = strings.NewReplacer("$", "unknown-", "`", "unknown-", "(", "", ")", "").Replace

// dryRun asks make what a call would run.
func (w *workspace) dryRun(call shell.Command, depth int) commands {
	if slices.ContainsFunc(call.Args, func(arg string) bool { return strings.HasPrefix(arg, "-") && !harmlessMakeFlag.MatchString(arg) }) {
		return nil
	}
	runMake := func(failOn string, args ...string) (string, error) {
		cmd := w.command("make", "--no-print-directory")
		cmd.Env = inherited("PATH", "HOME", "TMPDIR", "SystemRoot") // so that the rest of a recipe's is the tree's doing
		for _, arg := range call.Args[1:] {
			cmd.Args = append(cmd.Args, opaque(arg))
		}
		for name, value := range call.Env {
			if name != "PATH" {
				cmd.Env = append(cmd.Env, name+"="+opaque(value))
			}
		}
		cmd.Args, cmd.Env = append(cmd.Args, args...), append(cmd.Env, "FAIL_ON="+failOn)
		output, err := cmd.Output()
		return string(output), err
	}
	recipes, err := runMake("", "--dry-run")
	database, _ := runMake("", "--dry-run", "--print-data-base", "--no-builtin-rules") // fails as the line above does
	for _, setting := range shellSetting.FindAllStringSubmatch(database, -1) {
		if !realShell.MatchString(setting[1]) {
			return nil
		}
	}
	probe := filepath.Join(w.scratch, "probe.sh")
	if err != nil || strings.Contains(w.read("Makefile"), "override SHELL") || os.WriteFile(probe, []byte(probeShell), 0o644) != nil {
		return nil
	}

	var all commands
	for _, line := range recipeLine.FindAllString(recipes, -1) {
		if _, err := runMake(line, "SHELL=sh -f "+filepath.ToSlash(probe)); err == nil {
			continue
		}
		saved, err := os.ReadFile(probe + ".env")
		if err != nil || os.Remove(probe+".env") != nil { // make failed, but not at this line
			continue
		}
		env := map[string]string{}
		for entry := range strings.Lines(string(saved)) {
			if name, value, ok := strings.Cut(strings.TrimSpace(entry), "="); ok && !slices.Contains(probeVariables, name) {
				env[name] = value
			}
		}
		all = append(all, w.script(line, shell.Options{Env: env}, depth)...)
	}
	return all
}

var recipeLine = regexp.MustCompile(`(?:\\\n|[^\n])+`)
