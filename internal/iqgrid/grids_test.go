package iqgrid

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestGeneratedFilesAreFresh(t *testing.T) {
	python := os.Getenv("WEFT_TEST_PYTHON")
	if python == "" {
		t.Skip("WEFT_TEST_PYTHON is not set")
	}
	const script = "tools/fixtures/iq_grids.py"
	folder := t.TempDir()
	if out, err := exec.Command(python, "../../"+script, folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, path := range []string{"internal/iqgrid/grids.go", "cuda/kernels/formats/iq_grids.h"} {
		want, err := os.ReadFile(filepath.Join(folder, path))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile("../../" + path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is not what %s writes (%v)", path, script, err)
		}
	}
}
