// Package sourcehash names a state of the kernel sources, and of the witnesses that check them. The builder, the
// binding, the witness runner and the scorecard share it.
package sourcehash

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Of hashes the header, the translation units, the kernels and the runtime in a tree laid out as cuda/ is.
func Of(tree fs.FS) (string, error) { return ofFiles(tree, runsOnGPU) }

// OfWitnesses hashes the cases, floors and fixtures in a tree laid out as tools/internal/witness is.
func OfWitnesses(tree fs.FS) (string, error) { return ofFiles(tree, makesWitnesses) }

// ForReceipt joins the results of Of and OfWitnesses. A receipt speaks for those kernels under those checks only.
func ForReceipt(kernels, witnesses string) string {
	sum := sha256.Sum256([]byte(kernels + " " + witnesses))
	return hex.EncodeToString(sum[:16])
}

func ofFiles(tree fs.FS, counts func(name string) bool) (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !counts(name) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		sum.Write(fmt.Appendf(nil, "%s %d\n", name, len(text)))
		sum.Write(text)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)[:16]), err
}

func runsOnGPU(name string) bool {
	switch path.Ext(name) {
	case ".h", ".c", ".cu", ".cuh":
		folder, _, nested := strings.Cut(name, "/")
		return !nested || folder == "kernels" || folder == "runtime"
	}
	return false
}

// makesWitnesses leaves out the package's own tests, and the hidden files that go:embed leaves out too.
func makesWitnesses(name string) bool {
	if strings.Contains("/"+name, "/.") || strings.Contains("/"+name, "/_") {
		return false
	}
	return strings.HasPrefix(name, "testdata/") || path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go")
}
