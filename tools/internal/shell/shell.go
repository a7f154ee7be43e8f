// Package shell finds the commands that a shell script is sure to run, and whose failure is sure to fail it.
// It runs nothing, and where it cannot be sure it leaves a command out.
package shell

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Command is a simple command with its quotes removed. Substitutions stay as they were written.
type Command struct {
	Args []string
	Env  map[string]string // what the script has exported by then, and the command's own assignments
}

// Options is the state in which the shell starts.
type Options struct {
	Errexit, Pipefail bool
	Env               map[string]string
}

// Binding returns the commands of the script that bind: those outside any branch, loop, function or substitution
// that come before any early exit, and whose status nothing swallows.
func Binding(script string, opts Options) []Command {
	s := state{Options: opts, shadowed: map[string]bool{}}
	s.Env = map[string]string{}
	maps.Copy(s.Env, opts.Env)
	lists := topLevel(scan(script))
	for i, list := range lists {
		if !s.list(list, i == len(lists)-1) {
			break
		}
	}
	return s.found
}

type state struct {
	Options
	shadowed map[string]bool // functions and aliases
	found    []Command
}

// list takes in one top-level list, and reports whether the script is sure to go on past it, or else to fail.
func (s *state) list(tokens []token, last bool) bool {
	if len(tokens) > 1 && (tokens[1].is("(") || tokens[0].text == "function" || tokens[0].text == "alias") {
		name, _, _ := strings.Cut(tokens[1].text, "=")
		s.shadowed[tokens[0].text], s.shadowed[name] = true, true
	}
	if tokens[0].text == "trap" && slices.ContainsFunc(tokens, func(t token) bool { return strings.Contains(t.text, "exit") }) {
		return false
	}
	commands, joints := cut(tokens)
	has := func(joint string) bool { return slices.Contains(joints, joint) }
	// errexit ignores a failure before &&, and the commands after it are then not run.
	binds := (last || s.Errexit && !has("&&")) && (s.Pipefail || !has("|")) && !opensCompound(tokens[0]) &&
		!slices.ContainsFunc(joints, func(joint string) bool { return joint != "&&" && joint != "|" })
	for _, words := range commands {
		c := s.command(words)
		if len(c.Args) == 0 {
			continue
		}
		if c.Args[0] == "exec" && len(c.Args) > 1 && len(commands) == 1 {
			s.found = append(s.found, Command{c.Args[1:], c.Env})
		}
		if !s.builtin(c.Args, len(joints) == 0) {
			return false
		}
		if binds && !s.shadowed[c.Args[0]] && commands[0][0] != "!" {
			s.found = append(s.found, c)
		}
	}
	return true
}

var (
	assignment  = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	failingExit = regexp.MustCompile(`^[1-9]\d?$`)
)

func (s *state) command(words []string) Command {
	c := Command{Env: maps.Clone(s.Env)}
	for ; len(words) > 0; words = words[1:] {
		if name, value, _ := strings.Cut(words[0], "="); assignment.MatchString(words[0]) {
			c.Env[name] = value
		} else if !slices.Contains([]string{"env", "time", "if", "then", "elif", "else", "while", "until", "do", "{"}, words[0]) {
			break
		}
	}
	c.Args = words
	return c
}

// builtin applies a command that changes the shell, and reports whether the script is sure to go on or else to fail.
// A command that is not certain to run can only make the shell laxer.
func (s *state) builtin(args []string, certain bool) bool {
	switch args[0] {
	case "exit", "return":
		return !certain && len(args) > 1 && failingExit.MatchString(args[1])
	case "exec":
		return len(args) == 1
	case "cd", "pushd":
		// Later commands would mean other files, unless the script is finding its own root.
		return strings.Contains(strings.Join(args, " "), "$0")
	case "export":
		for _, arg := range args[1:] {
			if name, value, ok := strings.Cut(arg, "="); ok {
				s.Env[name] = value
			}
		}
	case "set":
		on := false
		for _, arg := range args[1:] {
			letters := ""
			if strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+") {
				on, letters = arg[0] == '-', arg[1:]
			}
			switch {
			case on && (strings.Contains(letters, "n") || arg == "noexec"):
				return false
			case strings.Contains(letters, "e") || arg == "errexit":
				s.Errexit = on && (certain || s.Errexit)
			case arg == "pipefail":
				s.Pipefail = on && (certain || s.Pipefail)
			}
		}
	}
	return true
}

// cut splits a list into its simple commands and the operators between them.
func cut(tokens []token) (commands [][]string, joints []string) {
	var words []string
	for _, t := range append(tokens[:len(tokens):len(tokens)], token{operator: true}) {
		if !t.operator {
			words = append(words, t.text)
			continue
		}
		if words != nil {
			commands, words = append(commands, words), nil
		}
		joints = append(joints, t.text)
	}
	return commands, joints[:len(joints)-1]
}

var closers = map[string]string{"if": "fi", "case": "esac", "for": "done", "while": "done", "until": "done", "{": "}", "(": ")"}

func opensCompound(t token) bool { return !t.quoted && closers[t.text] != "" }

// topLevel splits at the line ends and semicolons that lie outside every compound command.
func topLevel(tokens []token) [][]token {
	var lists [][]token
	var list []token
	var open []string
	for _, t := range append(tokens, token{text: ";", operator: true}) {
		previous := token{operator: true}
		if len(list) > 0 {
			previous = list[len(list)-1]
		}
		starts := t.operator || previous.operator || len(list) == 2 && list[0].text == "function" ||
			slices.Contains([]string{"then", "else", "do", "{", "!"}, previous.text)
		switch {
		case t.is(";") && (previous.is("&&") || previous.is("||") || previous.is("|")):
			continue
		case t.is(";") && len(open) == 0:
			if list != nil {
				lists, list = append(lists, list), nil
			}
			continue
		case starts && opensCompound(t):
			open = append(open, closers[t.text])
		case starts && !t.quoted && len(open) > 0 && t.text == open[len(open)-1]:
			open = open[:len(open)-1]
		}
		list = append(list, t)
	}
	return lists
}
