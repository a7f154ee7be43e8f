package main

import (
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

func TestCheck(t *testing.T) {
	const cgo = "package m\n\nimport \"C\"\n"
	for name, c := range map[string]struct {
		file, text, want string
	}{
		"behind the tag": {"cuda.go", "//go:build cuda\n\n" + cgo, ""},
		"untagged":       {"cuda.go", cgo, "example.com/m [cuda.go]"},
		"one platform":   {"gpu_darwin.go", cgo, "darwin/amd64"},
		"a dependency":   {"dep/c.go", cgo, "example.com/dep [c.go]"},
	} {
		err := check(testtree.Write(t, t.TempDir(), map[string]string{
			"go.mod":     "module example.com/m\n\ngo 1.26\n\nrequire example.com/dep v0.0.0\n\nreplace example.com/dep => ./dep\n",
			"m.go":       "package m\n\nimport _ \"example.com/dep\"\n",
			"dep/go.mod": "module example.com/dep\n\ngo 1.26\n",
			"dep/dep.go": "package m\n",
			c.file:       c.text,
		}))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
