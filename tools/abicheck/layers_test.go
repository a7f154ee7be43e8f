package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/cuda"
	"github.com/weft/weft/tools/internal/testtree"
)

// copyWeft returns the root of a copy of all that abicheck reads in this repository.
func copyWeft(t *testing.T) string {
	root := t.TempDir()
	if err := os.CopyFS(filepath.Join(root, "cuda"), cuda.Sources()); err != nil {
		t.Fatal(err)
	}
	bindings, err := filepath.Glob("../../*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range bindings {
		testtree.Write(t, root, map[string]string{filepath.Base(path): testtree.Read(t, path)})
	}
	return root
}

func TestRuntimeCallsOneWay(t *testing.T) {
	t.Chdir(copyWeft(t))
	var out strings.Builder
	if status := run(nil, &out); status != 0 {
		t.Fatalf("exit %d with no fault planted:\n%s", status, &out)
	}

	faults := []struct{ file, added, want string }{
		{"memory.c", `#include "graph.h"`, `"graph.h" is in the layer graph, which runtime.h does not list before memory`},
		{"error.c", `void planted(wrt_call *call) { wrt_end(call); }`, `wrt_end is in the layer call`},
		{"upload.c", `#define SYNC(device) weft_device_sync(device)`, `weft_device_sync is in the layer device`},
		{"scratch.c", `static void *planted = wrt_batch_tiles;`, `wrt_batch_tiles is in the layer batch`},
		{"object.c", `void wrt_launch_nothing(wrt_call *, const char *);`, `wrt_launch_nothing is in the layer probe`},
		{"readback.c", `static void *planted = weft_device_sync;`, `weft_device_sync is in the layer device`},
		{"platform.h", `#include "numbers.h"`, `does not list before platform`},
		{"tensor.c", `#include "runtime.h"`, `"runtime.h" is in the layer runtime`},
		{"../cuda_kernels.cu", `static void *planted = wrt_mark;`, `wrt_mark is in the layer graph`},
	}
	for _, fault := range faults {
		path := "cuda/runtime/" + fault.file
		testtree.Write(t, ".", map[string]string{path: testtree.Read(t, path) + fault.added + "\n"})
	}
	out.Reset()
	if status := run(nil, &out); status != 1 {
		t.Errorf("exit %d with the faults planted", status)
	}
	for _, fault := range faults {
		finding := regexp.QuoteMeta(filepath.Base(fault.file)) + `:\d+: error: .*` + regexp.QuoteMeta(fault.want)
		if !regexp.MustCompile(finding).MatchString(out.String()) {
			t.Errorf("%s in %s went unnoticed:\n%s", fault.added, fault.file, &out)
		}
	}
}
