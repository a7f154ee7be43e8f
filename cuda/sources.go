// Package cuda carries the sources of Weft's C/CUDA kernel library, so that tools/cudabuild can compile them from
// the read-only module cache or from a vendor folder. It holds no cgo: the binding is in the root package.
package cuda

import (
	"io/fs"
	"sync"

	"github.com/weft/weft/internal/sourcehash"
)

// Sources returns the header, kernels, runtime, emulator and spill budget, laid out as in this package's folder.
func Sources() fs.FS { return sources }

// SourceHash identifies the code that runs on a GPU: the header, the translation units, the kernels and the runtime.
// It does not depend on line ends, the compiler or the target. A library built from these sources returns the same
// string from weft_source_hash.
func SourceHash() string { return sourceHash() }

var sourceHash = sync.OnceValue(func() string {
	hash, _ := sourcehash.Of(sources) // a tree that cannot be read gets a hash that no library has
	return hash
})
