// Package sourcehash names a state of the kernel sources. The builder, the binding and the scorecard share it.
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
func Of(tree fs.FS) (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !runsOnGPU(name) {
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
