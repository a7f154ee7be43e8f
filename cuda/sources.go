// Package cuda carries the sources of Weft's C/CUDA kernel library, so that tools/cudabuild can compile them from
// the read-only module cache or from a vendor folder. It holds no cgo: the binding is in the root package.
package cuda

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
)

//go:embed *
var sources embed.FS

// Sources returns the header, kernels, runtime and emulator, laid out as in this package's folder.
func Sources() fs.FS { return sources }

// SourceHash identifies the code that runs on a GPU: the header, the translation units, the kernels and the runtime.
// It does not depend on line ends, the compiler or the target. A library built from these sources returns the same
// string from weft_source_hash.
func SourceHash() string { return sourceHash() }

var sourceHash = sync.OnceValue(func() string { return hashTree(sources) })

func hashTree(tree fs.FS) string {
	sum := sha256.New()
	// Neither the walk nor a read can fail on an embedded tree.
	_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !runsOnGPU(name) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		sum.Write(fmt.Appendf(nil, "%s %d\n", name, len(text)))
		sum.Write(text)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func runsOnGPU(name string) bool {
	switch path.Ext(name) {
	case ".h", ".c", ".cu", ".cuh":
		folder, _, nested := strings.Cut(name, "/")
		return !nested || folder == "kernels" || folder == "runtime"
	}
	return false
}
