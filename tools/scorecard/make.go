package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/shell"
)

// make returns the binding commands of `make args...`.
func (w *workspace) make(args ...string) commands {
	return w.recipeCommands(shell.Command{Args: append([]string{"make"}, args...)}, 0)
}

// recipeLine matches a line of make's dry run, together with the lines that backslashes join to it.
var recipeLine = regexp.MustCompile(`(?:\\\n|[^\n])+`)

// recipeCommands returns the binding commands of a call of make, without running any of them.
//
// A dry run lists the recipes' lines. It does not show their environment, nor whether a "-" prefix, .IGNORE or
// MAKEFLAGS=-i has make ignore their failure. So each line is then probed.
func (w *workspace) recipeCommands(call shell.Command, depth int) commands {
	if slices.ContainsFunc(call.Args, mayWeakenMake) || !w.usesRealShell(call) {
		return nil
	}
	recipes, err := w.makeCommand(call, "--dry-run").Output()
	if err != nil {
		return nil
	}
	var all commands
	for _, line := range recipeLine.FindAllString(string(recipes), -1) {
		if env, binding := w.probe(call, line); binding {
			all = append(all, w.script(line, shell.Options{Env: env}, depth)...)
		}
	}
	return all
}

var harmlessMakeFlag = regexp.MustCompile(`^(-j\d*|-s|-k|--silent|--no-print-directory)$`)

// mayWeakenMake reports whether arg is a flag, such as -n or -i, that is not known to be harmless.
func mayWeakenMake(arg string) bool { return isFlag(arg) && !harmlessMakeFlag.MatchString(arg) }

var (
	shellSetting = regexp.MustCompile(`(?m)^(?:SHELL|\.SHELLFLAGS) :*= (.*)$`)
	// realShell matches a SHELL that is sh or bash, or .SHELLFLAGS such as "-eu -o pipefail -c".
	realShell = regexp.MustCompile(`^(\S*/)?(env )?(ba)?sh(\.exe)?$|^(-[euco]+ ?|pipefail ?)+$`)
)

// usesRealShell reports whether make gives its recipes to a shell that runs them. With SHELL = true, none would run.
func (w *workspace) usesRealShell(call shell.Command) bool {
	if strings.Contains(w.read("Makefile"), "override SHELL") {
		return false // probe could not replace that shell, and would run the recipes for real
	}
	// If this fails, so does the caller's own dry run.
	database, _ := w.makeCommand(call, "--dry-run", "--print-data-base", "--no-builtin-rules").Output()
	for _, setting := range shellSetting.FindAllStringSubmatch(string(database), -1) {
		if !realShell.MatchString(setting[1]) {
			return false
		}
	}
	return true
}

// probeShell stands in for make's shell, and runs nothing. When it is given the line in FAIL_ON, it saves its
// environment and fails. The unquoted echo evens out white space.
const probeShell = `
for line; do :; done # leaves the last argument in $line
if [ "$(echo $line)" = "$(echo $FAIL_ON)" ]; then
    env >"$0.env"
    exit 1
fi
`

// probeVariables are set by make, the shell or the probe itself, and not by the tree.
var probeVariables = []string{"FAIL_ON", "MAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MFLAGS", "SHELL", "PWD", "OLDPWD", "SHLVL", "_"}

// probe makes one line of a recipe fail. The line is binding if make then fails too, and env is its environment.
func (w *workspace) probe(call shell.Command, line string) (env map[string]string, binding bool) {
	script := filepath.Join(w.scratch, "probe.sh")
	envFile := script + ".env"
	if os.WriteFile(script, []byte(probeShell), 0o644) != nil || os.RemoveAll(envFile) != nil {
		return nil, false
	}
	cmd := w.makeCommand(call, "SHELL=sh -f "+filepath.ToSlash(script))
	cmd.Env = append(cmd.Env, "FAIL_ON="+line)
	if cmd.Run() == nil {
		return nil, false
	}
	saved, err := os.ReadFile(envFile)
	if err != nil {
		return nil, false // make failed before it reached the line
	}
	env = map[string]string{}
	for entry := range strings.Lines(string(saved)) {
		name, value, ok := strings.Cut(strings.TrimSpace(entry), "=")
		if ok && !slices.Contains(probeVariables, name) {
			env[name] = value
		}
	}
	return env, true
}

// makeCommand prepares a call of make, with further arguments. It inherits almost no environment, so that the variables
// which a recipe sees are those that the tree set.
func (w *workspace) makeCommand(call shell.Command, extraArgs ...string) *exec.Cmd {
	cmd := w.command("make", "--no-print-directory")
	for _, arg := range call.Args[1:] {
		cmd.Args = append(cmd.Args, hideExpansions.Replace(arg))
	}
	cmd.Args = append(cmd.Args, extraArgs...)
	cmd.Env = inherited("PATH", "HOME", "TMPDIR", "SystemRoot")
	for name, value := range call.Env {
		if name != "PATH" {
			cmd.Env = append(cmd.Env, name+"="+hideExpansions.Replace(value))
		}
	}
	return cmd
}

// hideExpansions turns a shell's $NAME or $(command), whose value is not known, into plain text. Otherwise make would
// expand it to nothing, and FAMILY=$1 would seem not to narrow the run.
var hideExpansions = strings.NewReplacer("$", "unknown-", "`", "unknown-", "(", "", ")", "")
