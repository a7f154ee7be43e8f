// Package shell finds the commands that a shell script is sure to run, and whose failure is sure to fail it.
// It runs nothing, and where it cannot be sure it leaves a command out.
package shell

import (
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
	Read              func(file string) string // if set, gives the text of a file that the script sources
}

// Binding returns the commands of the script that bind: those outside any branch, loop, function or substitution
// that come before any early exit, and whose status nothing swallows.
func Binding(script string, opts Options) []Command {
	s := state{Options: opts, vars: newVariables(opts.Env), shadowed: map[string]bool{}}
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
	vars     *variables
	shadowed map[string]bool // functions and aliases
	found    []Command
	depth    int // of source and eval
}

// maxDepth ends a file that sources itself.
const maxDepth = 4

// include takes in the variables and functions that sourced or evaluated text sets. Its commands do not bind.
func (s *state) include(text string) {
	if s.depth == maxDepth {
		return
	}
	inner := state{Options: s.Options, vars: s.vars, shadowed: s.shadowed, depth: s.depth + 1}
	for _, list := range topLevel(scan(text)) {
		inner.list(list, false)
	}
	s.Errexit, s.Pipefail = inner.Errexit, inner.Pipefail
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
	s.vars.noteArrays(tokens)
	commands, joints := cut(tokens)
	certain := len(joints) == 0 && s.depth == 0
	has := func(joint string) bool { return slices.Contains(joints, joint) }
	// errexit ignores a failure before &&, and the commands after it are then not run.
	binds := (last || s.Errexit && !has("&&")) && (s.Pipefail || !has("|")) && !opensCompound(tokens[0]) &&
		!slices.ContainsFunc(joints, func(joint string) bool { return joint != "&&" && joint != "|" })
	for _, words := range commands {
		c := s.command(words)
		if len(c.Args) == 0 {
			for _, word := range words {
				s.vars.assign(word, certain)
			}
			continue
		}
		if c.Args[0] == "exec" && len(c.Args) > 1 && len(commands) == 1 {
			s.found = append(s.found, Command{c.Args[1:], c.Env})
		}
		if !s.builtin(c.Args, certain) {
			return false
		}
		if binds && !s.shadowed[c.Args[0]] && commands[0][0] != "!" {
			s.found = append(s.found, c)
		}
	}
	return true
}

var failingExit = regexp.MustCompile(`^[1-9]\d?$`)

func (s *state) command(words []string) Command {
	c := Command{Env: s.vars.environment()}
	for words = s.vars.expand(words); len(words) > 0; words = words[1:] {
		if match := assignment.FindStringSubmatch(words[0]); match != nil {
			c.Env[match[1]] = match[3]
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
	case "export", "declare", "typeset", "readonly", "local":
		s.vars.declare(args, certain)
	case "unset":
		s.vars.unset(args[1:], certain)
	case "eval":
		s.include(strings.Join(args[1:], " "))
	case "source", ".":
		if len(args) > 1 && s.Read != nil {
			s.include(s.Read(args[1]))
		}
	case "set":
		on := false
		for _, arg := range args[1:] {
			letters := ""
			if strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+") {
				on, letters = arg[0] == '-', arg[1:]
			}
			if on && (strings.Contains(letters, "a") || arg == "allexport") {
				s.vars.exportAll = true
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
