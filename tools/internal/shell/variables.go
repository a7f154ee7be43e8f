package shell

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// variables is what a script has set. Where a change may or may not happen, a variable is taken to have a value: a
// caller looks in the environment for settings that weaken a command, and must miss none.
type variables struct {
	values    map[string]string
	exported  map[string]bool
	arrays    map[string][]string
	exportAll bool // set -a
}

func newVariables(env map[string]string) *variables {
	v := &variables{values: map[string]string{}, exported: map[string]bool{}, arrays: map[string][]string{}}
	for name, value := range env {
		v.values[name], v.exported[name] = value, true
	}
	return v
}

func (v *variables) environment() map[string]string {
	env := maps.Clone(v.values)
	maps.DeleteFunc(env, func(name, _ string) bool { return !v.exported[name] })
	return env
}

var assignment = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)(\+?)=(.*)$`)

// assign applies NAME=value or NAME+=value, and ignores any other word.
func (v *variables) assign(word string, certain bool) {
	match := assignment.FindStringSubmatch(word)
	if match == nil {
		return
	}
	name, appends, value := match[1], match[2] == "+", match[3]
	if appends {
		value = v.values[name] + value
	}
	if certain || value != "" {
		v.values[name] = value
	}
	v.exported[name] = v.exported[name] || v.exportAll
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

// noteArrays takes in each NAME=(words) among the tokens. An array is known only if it is set once, by a list that does
// nothing else.
func (v *variables) noteArrays(tokens []token) {
	for i, t := range tokens {
		match := assignment.FindStringSubmatch(t.text)
		if match == nil {
			continue
		}
		name := match[1]
		_, seen := v.arrays[name]
		v.arrays[name] = nil
		words, joints := cut(tokens[i+1:])
		if !seen && i == 0 && slices.Equal(joints, []string{"(", ")"}) && len(words) == 1 {
			v.arrays[name] = words[0]
		}
	}
}

var wholeArray = regexp.MustCompile(`^\$\{(\w+)\[@\]\}$`)

// expand replaces each "${name[@]}" of a known array with its words.
func (v *variables) expand(words []string) []string {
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
