// Package modeltest builds small GGUF and safetensors files for tests.
// It checks nothing, so that tests can build damaged files too.
package modeltest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Float32s returns values as the data of an F32 tensor.
func Float32s(values ...float32) []byte { return appendFixed(nil, values) }

// WriteFile writes data to dir/name, making folders as needed, and returns the path.
func WriteFile(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func appendFixed(b []byte, v any) []byte {
	b, err := binary.Append(b, binary.LittleEndian, v)
	if err != nil {
		panic(fmt.Sprintf("modeltest: cannot encode %T: %v", v, err))
	}
	return b
}
