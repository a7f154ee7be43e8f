package gguf_test

import (
	"fmt"
	"log"

	"github.com/weft/weft/gguf"
)

func Example() {
	f, err := gguf.Open("testdata/tiny.gguf")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()

	architecture, err := f.String("general.architecture")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(architecture)
	for _, t := range f.Tensors() {
		fmt.Println(t.Name, t.Type, t.Shape, len(t.Data), "bytes")
	}
	// Output:
	// llama
	// token_embd.weight Q8_0 [4 32] 136 bytes
}
