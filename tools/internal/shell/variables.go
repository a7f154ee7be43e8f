package shell

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// variables is what a script has set. Where a change may or may not happen, a variable is taken to have a value: a
// caller looks in the environment for settings that weaken a command, and must miss none.
type variables struct {
	values    map[string]string
	exported  map[string]bool
	arrays    map[string][]string // nil for an array whose words are not known
	exportAll bool                // set -a
}

func newVariables(env map[string]string) *variables {
	v := &variables{values: map[string]string{}, exported: map[string]bool{}, arrays: map[string][]string{}}
	for name, value := range env {
		v.values[name] = value
		v.exported[name] = true
	}
	return v
}

func (v *variables) environment() map[string]string {
	env := maps.Clone(v.values)
	maps.DeleteFunc(env, func(name, _ string) bool { return !v.exported[name] })
	return env
}

// assignment is NAME=value or NAME+=value.
type assignment struct {
	name, value string
	appends     bool
}

var assignmentWord = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)(\+?)=(.*)$`)

func parseAssignment(word string) (assignment, bool) {
	match := assignmentWord.FindStringSubmatch(word)
	if match == nil {
		return assignment{}, false
	}
	return assignment{name: match[1], appends: match[2] == "+", value: match[3]}, true
}

// assign applies a word that is an assignment, and ignores any other.
func (v *variables) assign(word string, certain bool) {
	assigned, ok := parseAssignment(word)
	if !ok {
		return
	}
	if assigned.appends {
		assigned.value = v.values[assigned.name] + assigned.value
	}
	if certain || assigned.value != "" {
		v.values[assigned.name] = assigned.value
	}
	if v.exportAll {
		v.exported[assigned.name] = true
	}
}

// declare applies export, declare, typeset, readonly or local.
func (v *variables) declare(args []string, certain bool) {
	exports := args[0] == "export"
	for _, arg := range args[1:] {
		if strings.HasPrefix(arg, "-") {
			exports = exports || strings.Contains(arg, "x")
			continue
		}
		v.assign(arg, certain)
		name, _, _ := strings.Cut(arg, "=")
		name = strings.TrimSuffix(name, "+")
		v.exported[name] = v.exported[name] || exports
	}
}

func (v *variables) unset(args []string, certain bool) {
	if !certain || slices.Contains(args, "-f") {
		return
	}
	for _, name := range args {
		delete(v.values, name)
		delete(v.exported, name)
	}
}

// noteArrays records each NAME=(words). An array's words are known only if it is assigned once, and that is certain.
func (v *variables) noteArrays(assigns []*syntax.Assign, certain bool) {
	for _, assign := range assigns {
		if assign.Name == nil || assign.Naked {
			continue
		}
		name := assign.Name.Value
		_, assignedBefore := v.arrays[name]
		v.arrays[name] = nil
		if assignedBefore || !certain || assign.Array == nil {
			continue
		}
		for _, element := range assign.Array.Elems {
			v.arrays[name] = append(v.arrays[name], unquote(element.Value))
		}
	}
}

var wholeArray = regexp.MustCompile(`^\$\{(\w+)\[@\]\}$`)

// expandArrays replaces each "${name[@]}" of a known array with its words.
func (v *variables) expandArrays(words []string) []string {
	var expanded []string
	for _, word := range words {
		if match := wholeArray.FindStringSubmatch(word); match != nil && v.arrays[match[1]] != nil {
			expanded = append(expanded, v.arrays[match[1]]...)
		} else {
			expanded = append(expanded, word)
		}
	}
	return expanded
}
