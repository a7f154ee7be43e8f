package main

import (
	"path"
	"slices"
	"strings"
)

// flagSet holds a command's flags by name. One with no value holds "".
type flagSet map[string]string

// parseFlags splits off the flags that the words begin with. Those named in valued take the next word as their value.
func parseFlags(words []string, valued ...string) (flags flagSet, rest []string) {
	flags = flagSet{}
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		name, value, hasValue := strings.Cut(strings.TrimLeft(words[0], "-"), "=")
		if !hasValue && len(words) > 1 && slices.Contains(valued, name) {
			words, value = words[1:], words[1]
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
var (
	valuedGoFlags   = []string{"tags", "o", "ldflags", "gcflags", "p", "mod", "count", "timeout", "shuffle"}
	harmlessGoFlags = append([]string{"trimpath", "buildvcs", "v", "race", "json", "cover"}, valuedGoFlags...)
)

func (flags flagSet) harmlessToGo() bool {
	return flags.only(harmlessGoFlags...) && flags["count"] != "0"
}

// goCommand is a call of "go VERB", sorted out.
type goCommand struct {
	tags []string
	args []string // after the flags: packages, or for go run a package and its arguments
	env  map[string]string
}

func (g goCommand) names(pkg string) bool {
	return slices.ContainsFunc(g.args, func(arg string) bool { return path.Clean(arg) == pkg })
}

// goCommands picks out "go VERB", behind the words of a wrapper if there are any. It leaves out a call with a flag that
// could make it do less.
func (all commands) goCommands(verb string, wrapper ...string) []goCommand {
	var found []goCommand
	for _, c := range all.find(slices.Concat(wrapper, []string{"go", verb})...) {
		flags, args := parseFlags(append(strings.Fields(c.Env["GOFLAGS"]), c.Args[len(wrapper)+2:]...), valuedGoFlags...)
		flagFollows := verb != "run" && slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") })
		if flags.harmlessToGo() && !flagFollows {
			tags := strings.FieldsFunc(flags["tags"], func(r rune) bool { return r == ',' || r == ' ' })
			found = append(found, goCommand{tags, args, c.Env})
		}
	}
	return found
}

// toolCalls returns the arguments of each `go run ./tools/NAME`.
func (all commands) toolCalls(name string) [][]string {
	var calls [][]string
	for _, g := range all.goCommands("run") {
		if len(g.args) > 0 && path.Clean(g.args[0]) == "tools/"+name {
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

// linksWithNVCC reports whether the commands build a program with the tag, through the builder.
func (all commands) linksWithNVCC(program string) bool {
	return slices.ContainsFunc(all.goCommands("build", builderWith("exec")...), func(g goCommand) bool {
		return slices.Contains(g.tags, "cuda") && g.names(program)
	})
}
