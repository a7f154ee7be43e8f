package sniff

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// IsLocalName reports whether a slash-separated file name taken from a file or
// a server stays inside its folder. Backslashes and colons are refused on every
// system, so that a model which loads on one loads on Windows too.
func IsLocalName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\\' || r == ':' })
}
