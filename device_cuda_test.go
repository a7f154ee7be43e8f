//go:build cuda && cgo

package weft_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/hostmem"
)

func needEmulator(t *testing.T) {
	if !infoOf(t, weft.Options{Backend: "auto"}).Emulated {
		t.Skip("only the emulator can pose as another host: build with tools/cudabuild -emulate")
	}
}

func TestAnOldDriverIsNamedAsTheReason(t *testing.T) {
	needEmulator(t)
	t.Setenv("WEFT_EMULATOR_DRIVER", "12040")
	const want = "supports CUDA 12.4, but this build needs 13.0; update the driver to 580"
	if info := infoOf(t, weft.Options{Backend: "auto"}); info.Backend != "cpu" || !strings.Contains(info.Fallback, want) {
		t.Errorf("got %+v", info)
	}
	refused(t, errorOf(weft.Open(weft.Options{Backend: "cuda"})), weft.ErrUnavailable, want)
}

func TestOnlyHoppersKernelsHaveFP8Products(t *testing.T) {
	needEmulator(t)
	for _, c := range []struct {
		profile, hopper string
		want            bool
	}{{"hopper", "1", true}, {"hopper", "0", false}, {"", "1", false}} {
		t.Setenv("WEFT_EMULATOR_PROFILE", c.profile)
		t.Setenv("WEFT_CUDA_HOPPER", c.hopper)
		if got := infoOf(t, weft.Options{Backend: "cuda"}).FP8Products; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAnIntegratedGPUCountsTheHostsFreeMemory(t *testing.T) {
	needEmulator(t)
	if hostmem.MachineFree() == 0 {
		t.Skip("the system does not say how much memory is free")
	}
	t.Setenv("WEFT_EMULATOR_MEMORY_MIB", "128") // less than any host has free
	for integrated, wantAllFree := range map[string]bool{"0": false, "1": true} {
		t.Setenv("WEFT_EMULATOR_INTEGRATED", integrated)
		b := open(t, "cuda")
		b.zeros(weft.F32, 1024, 1024) // CUDA counts it as used, as it does the page cache
		info, err := b.Info()
		must(t, errors.Join(err, b.Close()))
		if (info.FreeMemory == info.TotalMemory) != wantAllFree {
			t.Errorf("integrated=%s: %d free of %d", integrated, info.FreeMemory, info.TotalMemory)
		}
	}
}
