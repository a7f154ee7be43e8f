package main

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// cache is a folder of entries, each a folder named by a hash of all that went into it. An entry appears by a rename,
// so it is whole or absent whatever is killed and however many builders run.
type cache string

// keepUnused bounds the cache, which gains an entry or two with every kernel edit.
const keepUnused = 7 * 24 * time.Hour

func keyOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}

// entry returns the folder for key, first calling fill on an empty folder if there is none.
func (c cache) entry(key string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(string(c), key)
	if touch(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(string(c), 0o755); err != nil {
		return "", fmt.Errorf("%w: set WEFT_CACHE to a writable folder", err)
	}
	defer lock(dir + ".lock")()
	if touch(dir) {
		return dir, nil
	}
	scratch, err := os.MkdirTemp(string(c), "partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // trim takes what this leaves
	if err := fill(scratch); err != nil {
		return "", err
	}
	if err := os.Rename(scratch, dir); err != nil && !touch(dir) {
		return "", err
	}
	return dir, nil
}

// touch reports whether an entry exists, and marks it as used.
func touch(dir string) bool {
	if _, err := os.Stat(dir); err != nil {
		return false
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // a read-only cache still serves
	return true
}

// trim removes what has not been used lately. A failure costs only disk space.
func (c cache) trim() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepUnused {
			// Renamed first, so that an interrupted removal cannot leave half an entry under a valid key.
			doomed := filepath.Join(string(c), "partial-"+keyOf(entry.Name()))
			if os.Rename(filepath.Join(string(c), entry.Name()), doomed) == nil {
				_ = os.RemoveAll(doomed)
			}
		}
	}
}
