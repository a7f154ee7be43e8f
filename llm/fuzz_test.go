package llm_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
)

// FuzzOpen opens sketches of models. Its input is a short script of edits, since nearly any change to a file's own bytes
// stops at the file's reader, which has a fuzz target of its own.
//
//	go test ./llm -run '^$' -fuzz FuzzOpen
func FuzzOpen(f *testing.F) {
	for family := range sketchFamilies {
		for _, format := range []byte{0, 1} {
			f.Add([]byte{byte(family), format, 0, 0, 0})
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) { openSketch(t, newSketch(script)) })
}

// openSketch reports whether a sketch loads. If so it must run, and if not its error must be one short line.
func openSketch(t *testing.T, s *sketch) (loaded bool) {
	t.Helper()
	m, err := llm.OpenFS(t.Context(), s.files(), ".", llm.Options{Backend: s.backend, Threads: 1, Context: 8, MaxBatch: 1})
	if err != nil {
		if text := err.Error(); len(text) > 1000 || strings.ContainsAny(text, "\n\x1b") {
			t.Errorf("the error is no short line of text: %.2000q", text)
		}
		return false
	}
	_, err = m.GenerateTokens(t.Context(), []int32{0, 0}, llm.GenerateOptions{MaxTokens: 2}).Collect()
	if err != nil && !strings.Contains(err.Error(), "NaN") { // odd settings may well give that
		t.Errorf("the model loaded, but does not run: %v", err)
	}
	if err := m.Close(); err != nil {
		t.Error(err)
	}
	return true
}

// FuzzOpen is of use only while its seeds load, and while many of its edits leave a model that does.
func TestSketchesReachTheLoader(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for family, f := range sketchFamilies {
		for _, format := range []byte{0, 1} {
			start := []byte{byte(family), format}
			if !openSketch(t, newSketch(start)) {
				t.Errorf("%s does not load in format %d", f.modelType, format)
			}
			const tries = 40
			loaded := 0
			for range tries {
				edit := make([]byte, editBytes)
				must(random.Read(edit))
				if openSketch(t, newSketch(append(start, edit...))) {
					loaded++
				}
			}
			if loaded < tries/4 || loaded == tries {
				t.Errorf("%s in format %d: %d of %d edits leave a model that loads", f.modelType, format, loaded, tries)
			}
		}
	}
}
