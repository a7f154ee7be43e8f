package cuda_test

import (
	"fmt"
	"io/fs"

	"github.com/weft/weft/cuda"
)

func ExampleSources() {
	headers, err := fs.Glob(cuda.Sources(), "*_backend.h")
	fmt.Println(headers, err)
	// Output: [cuda_backend.h] <nil>
}
