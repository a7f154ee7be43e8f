//go:build unix

package gguf

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/mmap"
)

func TestAFileCutBeforeItsHeaderIsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.gguf")
	if err := os.WriteFile(path, []byte("not read"), 0o644); err != nil {
		t.Fatal(err)
	}
	mapAndCut := func(name string) (*mmap.File, error) {
		source, err := mmap.Open(name)
		return source, errors.Join(err, os.Truncate(name, 0))
	}
	if _, err := open(mapAndCut, path); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want io.ErrUnexpectedEOF", err)
	}
}
