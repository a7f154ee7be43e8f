package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

// healthy is a module whose library uses a listed module, and one of whose tools uses an unlisted one.
var healthy = map[string]string{
	"go.mod": `module example.com/m

go 1.26

require golang.org/x/term v0.0.0
require example.com/yaml v0.0.0

replace golang.org/x/term => ./term
replace example.com/yaml => ./yaml
`,
	"m.go":               importing("golang.org/x/term"),
	"tools/lint/lint.go": importing("example.com/yaml"),
	"term/go.mod":        "module golang.org/x/term\n\ngo 1.26\n",
	"term/term.go":       "package m\n",
	"yaml/go.mod":        "module example.com/yaml\n\ngo 1.26\n",
	"yaml/yaml.go":       "package m\n",
}

func importing(path string) string { return "package m\n\nimport _ \"" + path + "\"\n" }

func TestCheck(t *testing.T) {
	const (
		cgo      = "package m\n\nimport \"C\"\n"
		withTag  = "//go:build cuda\n\n"
		unlisted = "example.com/m may not depend on example.com/yaml"
	)
	for name, c := range map[string]struct {
		file, text, want string
	}{
		"cgo behind the tag":  {"cuda.go", withTag + cgo, ""},
		"cgo with no tag":     {"cuda.go", cgo, "example.com/m [cuda.go]"},
		"cgo on one platform": {"gpu_darwin.go", cgo, "darwin/amd64"},
		"cgo in a dependency": {"term/c.go", cgo, "golang.org/x/term [c.go]"},

		"an unlisted module":        {"config.go", importing("example.com/yaml"), unlisted},
		"one on one platform":       {"config_windows.go", importing("example.com/yaml"), "windows/amd64: " + unlisted},
		"one behind the tag":        {"cuda.go", withTag + importing("example.com/yaml"), unlisted},
		"one through a tool":        {"config.go", importing("example.com/m/tools/lint"), unlisted},
		"one through a dependency":  {"term/config.go", importing("example.com/yaml"), unlisted},
		"one in a test":             {"m_test.go", importing("example.com/yaml"), ""},
		"any module in the builder": {"tools/cudabuild/main.go", importing("golang.org/x/term"), "cudabuild may not depend"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := maps.Clone(healthy)
			files[c.file] = c.text
			err := check(testtree.Write(t, t.TempDir(), files))
			switch {
			case c.want == "" && err != nil:
				t.Errorf("got %v, want no error", err)
			case c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)):
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
