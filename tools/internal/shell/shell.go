// Package shell finds the binding commands of a bash script: those that it is sure to run, and whose failure is sure to
// fail it. It runs nothing, and where it cannot be sure it leaves a command out.
package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Command is a simple command with its quotes removed. Variables and substitutions are not expanded.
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

// Binding returns the commands of the script that lie outside any branch, loop, function or substitution, that come
// before any early exit, and whose status nothing swallows. The error is a syntax error.
func Binding(script string, opts Options) ([]Command, error) {
	statements, err := parse(script)
	if err != nil {
		return nil, err
	}
	s := state{Options: opts, vars: newVariables(opts.Env), redefined: map[string]bool{}}
	for i, statement := range statements {
		isLast := i == len(statements)-1
		if goesOn := s.statement(statement, isLast); !goesOn {
			break
		}
	}
	return s.found, nil
}

func parse(script string) ([]*syntax.Stmt, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	return file.Stmts, nil
}

// state is what is known of the shell after the statements so far.
type state struct {
	Options
	vars         *variables
	redefined    map[string]bool // names of functions and aliases, which hide the programs of those names
	includeDepth int             // how many calls of source and eval are under way
	found        []Command
}

// statement follows one top-level statement. It returns false if the script may end there without failing, or move to
// another folder: no later command is binding then.
//
// Commands in branches, loops and functions are followed too, as ones that may or may not run.
func (s *state) statement(statement *syntax.Stmt, isLast bool) (goesOn bool) {
	binding, _ := s.bindingParts(statement, isLast)
	goesOn = true
	syntax.Walk(statement, func(node syntax.Node) bool {
		if !goesOn {
			return false
		}
		switch node := node.(type) {
		case *syntax.Word:
			return false // a substitution runs in a subshell, and cannot change this shell
		case *syntax.FuncDecl:
			if node.Name != nil {
				s.redefined[node.Name.Value] = true
			}
		case *syntax.CallExpr, *syntax.DeclClause:
			certain := node == statement.Cmd && !statement.Background && s.includeDepth == 0
			goesOn = s.simpleCommand(node, certain, slices.Contains(binding, node))
		}
		return true
	})
	return goesOn
}

// bindingParts returns the commands of a statement whose failure fails the script. It looks into chains of && and |,
// and returns false if any operator of the chain can swallow a failure.
func (s *state) bindingParts(statement *syntax.Stmt, isLast bool) ([]syntax.Node, bool) {
	// Without errexit, only the last statement's status becomes the script's.
	if statement.Negated || statement.Background || !s.Errexit && !isLast {
		return nil, false
	}
	switch command := statement.Cmd.(type) {
	case *syntax.TimeClause:
		if command.Stmt != nil {
			return s.bindingParts(command.Stmt, isLast)
		}
	case *syntax.BinaryCmd:
		left, leftBinds := s.bindingParts(command.X, isLast)
		right, rightBinds := s.bindingParts(command.Y, isLast)
		if !leftBinds || !rightBinds || !s.passesOnFailure(command.Op, isLast) {
			return nil, false
		}
		return append(left, right...), true
	}
	return []syntax.Node{statement.Cmd}, true
}

// passesOnFailure reports whether a failure on the left of an operator fails the script.
func (s *state) passesOnFailure(operator syntax.BinCmdOperator, isLast bool) bool {
	switch operator {
	case syntax.AndStmt:
		return isLast // errexit ignores a failure before &&
	case syntax.Pipe, syntax.PipeAll:
		return s.Pipefail
	}
	return false
}

// simpleCommand follows one command, which is certain if it is sure to run in this shell. The result is as statement's.
func (s *state) simpleCommand(node syntax.Node, certain, binding bool) (goesOn bool) {
	s.vars.noteArrays(assignmentsOf(node), certain)
	words := s.vars.expandArrays(wordsOf(node))
	command := s.splitEnvironment(words)
	if len(command.Args) == 0 {
		for _, word := range words {
			s.vars.assign(word, certain)
		}
		return true
	}
	if command.Args[0] == "exec" && len(command.Args) > 1 {
		// The program replaces the shell, so its status is the script's.
		if certain {
			s.found = append(s.found, Command{Args: command.Args[1:], Env: command.Env})
		}
		return false
	}
	if !s.builtin(command.Args, certain) {
		return false
	}
	if binding && !s.redefined[command.Args[0]] {
		s.found = append(s.found, command)
	}
	return true
}

// splitEnvironment moves the leading assignments of "A=1 env B=2 program" into the command's environment.
func (s *state) splitEnvironment(words []string) Command {
	env := s.vars.environment()
	for i, word := range words {
		if assigned, ok := parseAssignment(word); ok {
			env[assigned.name] = assigned.value
		} else if word != "env" && word != "time" {
			return Command{Args: words[i:], Env: env}
		}
	}
	return Command{Env: env}
}
