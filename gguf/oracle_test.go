package gguf_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/modeltest"
)

func TestPublishedFiles(t *testing.T) {
	dir := modeltest.Getenv(t, "WEFT_TESTDATA")
	for name, want := range map[string]int{
		"stories260K.gguf": 512, "vocab/ggml-vocab-gpt-2.gguf": 50257, "vocab/ggml-vocab-llama-spm.gguf": 32000,
	} {
		tokens, err := opened(t)(gguf.Open(filepath.Join(dir, name))).Strings("tokenizer.ggml.tokens")
		if len(tokens) != want {
			t.Errorf("%s has %d tokens, %v; want %d", name, len(tokens), err, want)
		}
	}
}

// The Python package writes a split model with one tensor of every type that it knows.
func TestAgainstPython(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command(modeltest.Getenv(t, "WEFT_TEST_PYTHON"), "../tools/fixtures/model_files.py", "gguf", dir)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	var want map[string]string
	if err == nil {
		err = json.Unmarshal(out, &want)
	}
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, tensor := range opened(t)(gguf.Open(filepath.Join(dir, "m-00001-of-00002.gguf"))).Tensors() {
		got[tensor.Name] = fmt.Sprint(tensor.Type, tensor.Shape, crc32.ChecksumIEEE(tensor.Data))
	}
	if len(want) < 30 || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
