//go:build unix

package llm_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
)

// tripwire is a context that calls trip the nth time that it is checked. The loader checks its context at every tensor.
type tripwire struct {
	context.Context
	checks atomic.Int64
	nth    int64
	trip   func()
}

func (w *tripwire) Err() error {
	if w.checks.Add(1) == w.nth {
		w.trip()
	}
	return w.Context.Err()
}

// copyOfCase writes a toy case's config.json and one of its files to a new folder, and returns that file's path.
func copyOfCase(t *testing.T, name, file string) string {
	t.Helper()
	return filepath.Join(modeltest.WriteFiles(t, map[string][]byte{"config.json": caseFile(name, "config.json"), file: caseFile(name, file)}), file)
}

func TestAFileCutShortWhileItLoads(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, c := range []struct{ name, file string }{{"mistral", "model.gguf"}, {"llama3", "model.safetensors"}, {"awq-32", "model.safetensors"}} {
			counter := &tripwire{Context: t.Context()}
			m, err := llm.Open(counter, copyOfCase(t, c.name, c.file), llm.Options{Backend: backend})
			opened(t, m, err)
			checks, size := counter.checks.Load(), int64(len(caseFile(c.name, c.file)))
			// The first half of the checks are the survey's. A cut within the last page gives zeros, and no fault.
			for _, nth := range []int64{1, checks * 2 / 3, checks} {
				for _, left := range []int64{0, size / 2, size - 40} {
					path := copyOfCase(t, c.name, c.file)
					cut := &tripwire{Context: t.Context(), nth: nth, trip: func() { must(0, os.Truncate(path, left)) }}
					_, err := llm.Open(cut, path, llm.Options{Backend: backend})
					if wantError(t, err, c.file+" was cut short"); !errors.Is(err, io.ErrUnexpectedEOF) {
						t.Errorf("%s cut to %d bytes at check %d: got %v, want io.ErrUnexpectedEOF", c.name, left, nth, err)
					}
				}
			}
		}
	})
}

// Only the ref backend goes on reading the file.
func TestAFileCutShortOnceItIsLoaded(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		path := copyOfCase(t, "llama3", "model.gguf")
		m := openPath(t, path, llm.Options{Backend: backend})
		must(0, os.Truncate(path, 0))
		if backend != "ref" {
			checkCase(t, "llama3", m)
			return
		}
		_, err := m.GenerateTokens(t.Context(), []int32{1}, llm.GenerateOptions{MaxTokens: 1}).Collect()
		wantError(t, err, "model.gguf was cut short")
	})
}
