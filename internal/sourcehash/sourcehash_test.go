package sourcehash

import (
	"testing"
	"testing/fstest"
)

func TestWhatTheHashCovers(t *testing.T) {
	hashWith := func(name, text string) string {
		tree := fstest.MapFS{"cuda_backend.h": {Data: []byte("a\nb\n")}}
		tree[name] = &fstest.MapFile{Data: []byte(text)}
		hash, err := Of(tree)
		if err != nil {
			t.Fatal(err)
		}
		return hash
	}
	base := hashWith("cuda_backend.h", "a\r\nb\r\n")
	for name, covered := range map[string]bool{
		"cuda_backend.h": true, "cuda_kernels.cu": true, "kernels/deep/x.cuh": true, "runtime/pool.c": true,
		"emulator/x.h": false, "examples/x.c": false, "receipt.json": false, "sources.go": false, "kernels/x.cuh.orig": false,
	} {
		if changed := hashWith(name, "x") != base; changed != covered {
			t.Errorf("%s changes the hash: %v", name, changed)
		}
	}
}
