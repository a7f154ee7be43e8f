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

func TestWhatAReceiptsHashCovers(t *testing.T) {
	hashWith := func(kernels, name string) string {
		tree := fstest.MapFS{"floors.go": {Data: []byte("a")}}
		if name != "" {
			tree[name] = &fstest.MapFile{Data: []byte("b")}
		}
		witnesses, err := OfWitnesses(tree)
		if err != nil {
			t.Fatal(err)
		}
		return ForReceipt(kernels, witnesses)
	}
	base := hashWith("kernels", "")
	if hashWith("other kernels", "") == base {
		t.Error("the kernels do not change the hash")
	}
	for name, covered := range map[string]bool{
		"floors.go": true, "new.go": true, "testdata/model/config.json": true,
		"judge_test.go": false, "floors.go.orig": false, ".#floors.go": false, "testdata/.DS_Store": false,
	} {
		if changed := hashWith("kernels", name) != base; changed != covered {
			t.Errorf("%s changes the hash: %v", name, changed)
		}
	}
}
