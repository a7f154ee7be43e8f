package shell

import (
	"regexp"
	"slices"
	"strings"
)

var failingStatus = regexp.MustCompile(`^[1-9]\d?$`)

// builtin applies a command that changes the shell, and ignores any other. It returns false if no later command can be
// binding.
func (s *state) builtin(args []string, certain bool) (goesOn bool) {
	name, operands := args[0], args[1:]
	switch name {
	case "exit", "return":
		// After `test || exit 1`, the script has either gone on or failed.
		return !certain && len(operands) > 0 && failingStatus.MatchString(operands[0])
	case "trap":
		// A handler that exits can replace a failing status.
		return !anyContains(operands, "exit")
	case "cd", "pushd":
		// Later commands would mean other files, unless the script is moving to its own root, which it finds by $0.
		return anyContains(operands, "$0")
	case "set":
		return s.set(operands, certain)
	case "eval":
		return s.include(strings.Join(operands, " "))
	case "source", ".":
		if len(operands) > 0 && s.Read != nil {
			return s.include(s.Read(operands[0]))
		}
	case "alias":
		for _, definition := range operands {
			alias, _, _ := strings.Cut(definition, "=")
			s.redefined[alias] = true
		}
	case "export", "declare", "typeset", "readonly", "local":
		s.vars.declare(args, certain)
	case "unset":
		s.vars.unset(operands, certain)
	}
	return true
}

func anyContains(words []string, part string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, part) })
}

var optionOfLetter = map[rune]string{'a': "allexport", 'e': "errexit", 'n': "noexec"}

// set applies the arguments of the set builtin, such as -eu or +o pipefail.
func (s *state) set(args []string, certain bool) (goesOn bool) {
	turnOn := false
	for _, arg := range args {
		options := []string{arg} // a long name, after -o or +o
		if strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+") {
			turnOn = arg[0] == '-'
			options = nil
			for _, letter := range arg[1:] {
				options = append(options, optionOfLetter[letter])
			}
		}
		for _, option := range options {
			if option == "noexec" && turnOn {
				return false
			}
			s.setOption(option, turnOn, certain)
		}
	}
	return true
}

// setOption assumes the worst of a set that may not run: it can turn a safeguard off, but not on.
func (s *state) setOption(option string, turnOn, certain bool) {
	if option == "allexport" && turnOn {
		s.vars.exportAll = true
	}
	if turnOn && !certain {
		return
	}
	switch option {
	case "errexit":
		s.Errexit = turnOn
	case "pipefail":
		s.Pipefail = turnOn
	}
}

// maxIncludeDepth ends a file that sources itself.
const maxIncludeDepth = 4

// include follows sourced or evaluated text for the variables, functions and options that it sets. Its own commands are
// not binding. It returns false for text that cannot be parsed, which might set anything.
func (s *state) include(text string) (goesOn bool) {
	if s.includeDepth == maxIncludeDepth {
		return true
	}
	statements, err := parse(text)
	if err != nil {
		return false
	}
	inner := state{Options: s.Options, vars: s.vars, redefined: s.redefined, includeDepth: s.includeDepth + 1}
	for _, statement := range statements {
		inner.statement(statement, false)
	}
	s.Errexit = inner.Errexit
	s.Pipefail = inner.Pipefail
	return true
}
