//go:build unix

package safetensors

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/mmap"
)

func TestAFileCutBeforeItsHeaderIsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x")
	writeErr := os.WriteFile(path, []byte("never to be read"), 0o644)
	source, openErr := mmap.Open(path)
	if err := errors.Join(writeErr, openErr, os.Truncate(path, 0)); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = source.Close() }()
	_, asWeights := parseMapped(source)
	_, asIndex := parseMappedIndex(source)
	if !errors.Is(asWeights, io.ErrUnexpectedEOF) || !errors.Is(asIndex, io.ErrUnexpectedEOF) {
		t.Errorf("got %v and %v, want io.ErrUnexpectedEOF", asWeights, asIndex)
	}
}
