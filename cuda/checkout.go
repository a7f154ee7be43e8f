//go:build weft_checkout

package cuda

import (
	"cmp"
	"os"
)

// With this tag the sources are read at run time, from a checkout's root or from the folder in WEFT_SOURCES. The tools
// of the kernel loop are built so, and a kernel edit then rebuilds no Go.
var sources = os.DirFS(cmp.Or(os.Getenv("WEFT_SOURCES"), "cuda"))
