package main

import (
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestTemplateFlagRefusesWhatIsNoTemplate(t *testing.T) {
	m := tinyFolder(t)
	for content, want := range map[string]string{
		"":                            "t.jinja: the file is empty",
		"\ufeff \r\n":                 "t.jinja: the file is empty",
		"<html>404</html>":            "t.jinja: the file is an HTML page",
		"version https://git-lfs.com": "t.jinja: the file is a Git LFS pointer",
		`{"error": "Not found"}`:      "the text is JSON",
		"Entry not found":             "no chat template",
	} {
		file := modeltest.WriteFile(t, t.TempDir(), "t.jinja", []byte(content))
		status, out, log := invoke(t, "", "run", "-m", m, "-n", "1", "-template", file, "Hi")
		if status != 1 || out != "" || !strings.Contains(log, want) {
			t.Errorf("%q: exited %d with %q and %q, want %q", content, status, out, log, want)
		}
	}
}
