package mmap

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

func write(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestContentsSurviveRelease(t *testing.T) {
	for _, size := range []int{0, 1, 4095, 4096, 70001} {
		want := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
		path := write(t, want)
		for name, open := range map[string]func() (*File, error){
			"path":   func() (*File, error) { return Open(path) },
			"DirFS":  func() (*File, error) { return OpenFS(os.DirFS(filepath.Dir(path)), "file") },
			"memory": func() (*File, error) { return OpenFS(fstest.MapFS{"file": {Data: want}}, "file") },
		} {
			f, err := open()
			if err != nil {
				t.Fatal(err)
			}
			if f.mapped != (size > 0 && name != "memory") {
				t.Errorf("%s, %d bytes: mapped is %v", name, size, f.mapped)
			}
			data, foreign := f.Bytes(), bytes.Clone(want)
			f.Release(data[size/3:])
			f.Release(foreign) // the same advice would zero heap memory
			if !bytes.Equal(data, want) || !bytes.Equal(foreign, want) {
				t.Errorf("%s, %d bytes: the contents changed", name, size)
			}
			if err := errors.Join(f.Close(), f.Close()); err != nil {
				t.Error(err)
			}
			f.Release(data)
		}
	}
}

func TestRefusals(t *testing.T) {
	if _, err := Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("a folder: %v", err)
	}
	if _, err := Open(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

// residentKB reads the size in memory of the mapping of path.
func residentKB(t *testing.T, path string) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(maps), path)
	_, rest, _ = strings.Cut(rest, "Rss:")
	field, _, _ := strings.Cut(rest, "kB")
	kb, err := strconv.Atoi(strings.TrimSpace(field))
	if err != nil {
		t.Fatal(err)
	}
	return kb
}

func TestReleaseLowersResidentMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("resident memory is read from /proc")
	}
	const size = 16 << 20
	path := write(t, make([]byte, size))
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if bytes.IndexByte(f.Bytes(), 1) >= 0 || residentKB(t, path) < size>>10 {
		t.Fatal("reading the file did not make it resident")
	}
	f.Release(f.Bytes()[size/4+1:])
	if kb := residentKB(t, path); kb > size/4>>10 {
		t.Errorf("%d kB are resident after releasing all but %d", kb, size/4>>10)
	}
	// A touch maps more than its page, on both sides.
	for _, at := range []int{0, largestFolio, size - largestFolio/3} {
		if b := f.Bytes()[at:][:1]; b[0] == 0 {
			f.Release(b)
		}
	}
	if kb := residentKB(t, path); kb > 0 {
		t.Errorf("%d kB are resident after releasing what was touched", kb)
	}
}
