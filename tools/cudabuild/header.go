package main

import (
	"bytes"
	"maps"
	"regexp"
)

// Every unit includes the public header, but uses few of its functions. Each is therefore compiled, and cached, with a
// copy that lacks the others. Adding an op or changing its prototype then recompiles only the units that name it.
const headerName = "cuda/cuda_backend.h"

const (
	blockComment = `/\*(?:[^*]|\*+[^*/])*\*+/`
	// exportedFunction captures the name in "WEFT_API type name(parameters);".
	exportedFunction = `WEFT_API [\w *]*\b(\w+)\([\w\s,*\[\]]*\);`
)

var (
	prototype  = regexp.MustCompile(`(?m)^(?:` + blockComment + `\n)?` + exportedFunction + `$`)
	blankLines = regexp.MustCompile(`\n\n+`)
)

// withoutUnusedPrototypes returns a unit's inputs with those prototypes of the header blanked that nothing else in them
// names. The lines keep their numbers, for the compiler's messages.
func (src tree) withoutUnusedPrototypes() tree {
	header, included := src[headerName]
	if !included {
		return src
	}
	users := maps.Clone(src)
	users[headerName] = prototype.ReplaceAll(header, nil)

	pruned := maps.Clone(src)
	pruned[headerName] = prototype.ReplaceAllFunc(header, func(text []byte) []byte {
		name := prototype.FindSubmatch(text)[1]
		if users.mentions(string(name)) {
			return text
		}
		newline := []byte("\n")
		return bytes.Repeat(newline, bytes.Count(text, newline))
	})
	return pruned
}

// keyText returns what a file adds to the cache key of an object. The header holds no code, so its blank lines, and with
// them its line numbers, cannot reach the object.
func (src tree) keyText(name string) string {
	if name == headerName {
		return blankLines.ReplaceAllString(string(src[name]), "\n")
	}
	return string(src[name])
}
