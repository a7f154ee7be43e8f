package sniff

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// IsLocalName reports whether a slash-separated file name taken from a file or
// a server stays inside its folder. Backslashes and colons are refused on every
// system, so that a model which loads on one loads on Windows too.
func IsLocalName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\\' || r == ':' })
}

var splitPattern = regexp.MustCompile(`(?is)^(.*)-(\d{5})-of-(\d{5})\.gguf$`)

// SplitName takes apart the name of a split GGUF's part, "stem-00001-of-00002.gguf".
// For any other name, part and count are zero.
func SplitName(name string) (stem string, part, count int) {
	match := splitPattern.FindStringSubmatch(name)
	if match == nil {
		return name, 0, 0
	}
	part, _ = strconv.Atoi(match[2]) // five digits always convert
	count, _ = strconv.Atoi(match[3])
	return match[1], part, count
}

// SplitParts returns the names of all parts of the GGUF model that name belongs to.
func SplitParts(name string) []string {
	stem, _, count := SplitName(name)
	if count <= 1 {
		return []string{name}
	}
	names := make([]string, count)
	for i := range names {
		// The tail is kept as it is spelt.
		names[i] = fmt.Sprintf("%s-%05d%s", stem, i+1, name[len(stem)+len("-00001"):])
	}
	return names
}
