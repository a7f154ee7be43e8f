package main

import (
	"slices"
	"strings"
)

// flagSet maps the names of a command's flags to their values, or to "" for a flag that has none.
type flagSet map[string]string

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

// parseFlags splits off the flags that the words begin with. Those named in valued take the next word as their value.
func parseFlags(words []string, valued ...string) (flags flagSet, rest []string) {
	flags = flagSet{}
	for len(words) > 0 && isFlag(words[0]) {
		name, value, hasValue := strings.Cut(strings.TrimLeft(words[0], "-"), "=")
		words = words[1:]
		if !hasValue && len(words) > 0 && slices.Contains(valued, name) {
			value = words[0]
			words = words[1:]
		}
		flags[name] = value
	}
	return flags, words
}

// only reports whether no flag but the named ones is given.
func (flags flagSet) only(names ...string) bool {
	for name := range flags {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return true
}

// The go command's flags that cannot make it do less. Any other may: -n, -run, -short, -exec, -vettool and more.
// The -vet of go test is among them because it leaves no test out, and vetting has gates of its own.
var (
	valuedGoFlags   = []string{"tags", "o", "ldflags", "gcflags", "p", "mod", "count", "timeout", "shuffle"}
	harmlessGoFlags = append([]string{"trimpath", "buildvcs", "v", "race", "json", "cover", "vet"}, valuedGoFlags...)
)

func (flags flagSet) harmlessToGo() bool {
	return flags.only(harmlessGoFlags...) && flags["count"] != "0"
}

// goCommand is a parsed call of the go command, such as go build or go test.
type goCommand struct {
	tags []string
	args []string // after the flags: packages, or for go run a package and its arguments
	env  map[string]string
}

func (g goCommand) hasPackage(pkg string) bool {
	return slices.ContainsFunc(g.args, func(arg string) bool { return samePath(arg, pkg) })
}

// goCommands returns the calls of "go VERB", or of "WRAPPER... go VERB". It leaves out a call with a flag that could make
// it do less.
func (all commands) goCommands(verb string, wrapper ...string) []goCommand {
	prefix := slices.Concat(wrapper, []string{"go", verb})
	var found []goCommand
	for _, c := range all.find(prefix...) {
		words := slices.Concat(strings.Fields(c.Env["GOFLAGS"]), c.Args[len(prefix):])
		flags, args := parseFlags(words, valuedGoFlags...)
		// go test takes flags after its packages too. After the package of go run, flags are the program's own.
		hasLateFlag := verb != "run" && slices.ContainsFunc(args, isFlag)
		if !flags.harmlessToGo() || hasLateFlag {
			continue
		}
		tags := strings.Fields(strings.ReplaceAll(flags["tags"], ",", " "))
		found = append(found, goCommand{tags: tags, args: args, env: c.Env})
	}
	return found
}

// toolCalls returns the arguments of each `go run ./tools/NAME`.
func (all commands) toolCalls(name string) [][]string {
	var calls [][]string
	for _, g := range all.goCommands("run") {
		if len(g.args) > 0 && samePath(g.args[0], "tools/"+name) {
			calls = append(calls, g.args[1:])
		}
	}
	return calls
}

// runsTool reports whether `go run ./tools/NAME` is called with just these arguments.
func (all commands) runsTool(name string, args ...string) bool {
	return slices.ContainsFunc(all.toolCalls(name), func(call []string) bool { return slices.Equal(call, args) })
}

var builder = []string{"go", "run", "./tools/cudabuild"}

func builderWith(args ...string) []string { return slices.Concat(builder, args) }

// linksWithNVCC reports whether the commands build a program with -tags cuda, through `cudabuild exec`.
func (all commands) linksWithNVCC(program string) bool {
	return slices.ContainsFunc(all.goCommands("build", builderWith("exec")...), func(g goCommand) bool {
		return slices.Contains(g.tags, "cuda") && g.hasPackage(program)
	})
}
