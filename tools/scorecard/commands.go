package main

import (
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/weft/weft/tools/internal/shell"
)

// commands holds the binding commands of a script, a make target or a CI job. A command is binding if it is sure to run,
// and its failure is sure to fail the whole. The scorecard gives credit for no other.
type commands []shell.Command

// find returns the commands that begin with the words, except those that only ask for help.
func (all commands) find(words ...string) commands {
	return filter(all, func(c shell.Command) bool {
		return beginsWith(c.Args, words) && !slices.ContainsFunc(c.Args, isHelpFlag)
	})
}

func (all commands) runs(words ...string) bool { return len(all.find(words...)) > 0 }

func beginsWith(args, words []string) bool {
	return len(args) >= len(words) && slices.EqualFunc(args[:len(words)], words, samePath)
}

// samePath takes "./x" and "x" to be equal.
func samePath(a, b string) bool { return path.Clean(a) == path.Clean(b) }

func isHelpFlag(arg string) bool { return arg == "-h" || arg == "-help" || arg == "--help" }

// maxDepth limits how far calls are followed, since a script or a makefile may call itself.
const maxDepth = 4

// script returns a script's binding commands, and those of the make targets and scripts that they run.
func (w *workspace) script(text string, opts shell.Options, depth int) commands {
	opts.Read = w.read
	binding, _ := shell.Binding(text, opts) // a script with a syntax error gets credit for nothing
	var all commands
	for _, c := range binding {
		if runsScriptWithShell(c) {
			c.Args = c.Args[1:] // `bash x.sh` counts as `x.sh`, and needs no permission to execute
		} else if w.isNotExecutable(c.Args[0]) {
			continue
		}
		all = append(all, c)
		if depth < maxDepth {
			all = append(all, w.calledBy(c, depth+1)...)
		}
	}
	return all
}

// calledBy returns the binding commands that c runs in turn, if it is make or one of the tree's scripts.
func (w *workspace) calledBy(c shell.Command, depth int) commands {
	program := path.Clean(c.Args[0])
	switch {
	case program == "make":
		return w.recipeCommands(c, depth)
	case slices.Contains(w.files, program):
		return w.script(w.read(program), shell.Options{Env: c.Env}, depth)
	}
	return nil
}

func runsScriptWithShell(c shell.Command) bool {
	isShell := samePath(c.Args[0], "bash") || samePath(c.Args[0], "sh")
	return isShell && len(c.Args) > 1 && !isFlag(c.Args[1])
}

// isNotExecutable reports whether name is a file of the tree that lacks the permission to be run.
func (w *workspace) isNotExecutable(name string) bool {
	const ownerMayExecute = 0o100
	info, err := os.Stat(w.path(name))
	return err == nil && info.Mode().IsRegular() && info.Mode()&ownerMayExecute == 0
}

var (
	writesLastingSettings = regexp.MustCompile(`GITHUB_ENV|go env -w`)
	nameAndValue          = regexp.MustCompile(`([A-Za-z_]\w*)=["']?([^\s"']+)`)
)

// lastingSettings returns the variables that a script may set beyond its own shell, by writing to GITHUB_ENV or with
// `go env -w`. If it does either, every NAME=value in it is taken to be one of them.
func lastingSettings(script string) map[string]string {
	settings := map[string]string{}
	if writesLastingSettings.MatchString(script) {
		for _, match := range nameAndValue.FindAllStringSubmatch(script, -1) {
			settings[match[1]] = match[2]
		}
	}
	return settings
}
