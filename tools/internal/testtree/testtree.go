// Package testtree lays out files for the tools' tests.
package testtree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Write puts files, by their slash-separated names, under root and returns root. A file that begins with #! can be run.
func Write(t testing.TB, root string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// Read returns a file's text.
func Read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Replace is strings.ReplaceAll, but fails the test if there is nothing to replace: a defect that was never planted
// proves nothing.
func Replace(t testing.TB, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("no %q to replace", old)
	}
	return strings.ReplaceAll(text, old, replacement)
}

// Need skips the test unless every program is on PATH. Under WEFT_TEST_TOOLS=1 a missing one fails it.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			if os.Getenv("WEFT_TEST_TOOLS") != "" {
				t.Fatal(err)
			}
			t.Skip(err)
		}
	}
}
