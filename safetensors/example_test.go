package safetensors_test

import (
	"fmt"
	"log"

	"github.com/weft/weft/safetensors"
)

func Example() {
	f, err := safetensors.Open("testdata") // a model's folder, or one file
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()

	for _, t := range f.Tensors() {
		fmt.Println(t.Name, t.Type, t.Shape, len(t.Data), "bytes")
	}
	// Output:
	// model.embed_tokens.weight F16 [4 8] 64 bytes
}
