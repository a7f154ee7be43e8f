// Package modeltest builds small GGUF and safetensors files for tests.
// It checks nothing, so that tests can build damaged files too.
package modeltest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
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

// Getenv returns a variable that turns a group of tests on, and skips the test if it is not set.
func Getenv(t testing.TB, key string) string {
	t.Helper()
	value := os.Getenv(key)
	if value == "" {
		t.Skipf("%s is not set", key)
	}
	return value
}

// WriteFiles writes files, by name, to a new temporary folder and returns it.
// The folder's name has a space and an accent, as users' folders do.
func WriteFiles(t testing.TB, files map[string][]byte) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "mes modèles")
	for name, data := range files {
		WriteFile(t, dir, name, data)
	}
	return dir
}

// WantError fails the test unless err is one line that holds every one of words.
func WantError(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	if strings.Contains(err.Error(), "\n") {
		t.Errorf("error %q is more than one line", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q lacks %q", err, word)
		}
	}
}

// Allocated returns how many bytes the process allocates while f runs.
func Allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Impostors are what users have in place of a model file, each under the words
// with which an error must name it.
var Impostors = map[string]string{
	"empty":           "",
	"Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:5af571cb\nsize 269060552\n",
	"HTML page":       "\ufeff\n<!DOCTYPE html>\n<html><title>401</title></html>",
	"error message":   `{"error":"Invalid username or password."}`,
	"PyTorch pickle":  "PK\x03\x04\x00\x00\x08\x08\x00\x00archive/data.pkl",
	"Python pickle":   "\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.",
	"gzip":            "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03",
	"GGML format":     "tjgg\x03\x00\x00\x00\x00\x7d\x00\x00",
	"zeros":           strings.Repeat("\x00", 4096),
}
