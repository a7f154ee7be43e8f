package llm_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
)

// FuzzOpen opens sketches of models, with three edits each. Nearly any change to a file's own bytes would stop at the
// file's reader, which has a fuzz target of its own. The input is no []byte, which the fuzzer would spend its time minimising.
//
//	go test ./llm -run '^$' -fuzz FuzzOpen
func FuzzOpen(f *testing.F) {
	const z = byte(0)
	for family := range byte(len(sketchFamilies)) {
		for variant := range byte(sketchVariants) {
			f.Add(family, variant, z, z, z, z, z, z, z, z, z)
		}
	}
	f.Fuzz(func(t *testing.T, family, variant, kind1, target1, value1, kind2, target2, value2, kind3, target3, value3 byte) {
		openSketch(t, newSketch(family, variant, edit{kind1, target1, value1}, edit{kind2, target2, value2}, edit{kind3, target3, value3}))
	})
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
	const tries = 20
	random := rand.New(rand.NewPCG(1, 1))
	randomByte := func() byte { return byte(random.Uint32()) }
	for variant := range byte(sketchVariants) {
		loaded := 0
		for family := range byte(len(sketchFamilies)) {
			if !openSketch(t, newSketch(family, variant)) {
				t.Errorf("variant %d of %s does not load", variant, sketchFamilies[family].modelType)
			}
			for range tries {
				if openSketch(t, newSketch(family, variant, edit{randomByte(), randomByte(), randomByte()})) {
					loaded++
				}
			}
		}
		if share := float64(loaded) / float64(tries*len(sketchFamilies)); share < 0.5 || share > 0.9 {
			t.Errorf("variant %d: %.0f%% of the edits leave a model that loads; want 50%% to 90%%", variant, 100*share)
		}
	}
}
